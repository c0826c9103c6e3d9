"""The `evaluate`, `grade`, `calibrate` and `view` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from scratchforge.cli.app import app
from scratchforge.cli.options import (
    BitDepth,
    Classes,
    Device,
    Json,
    Prune,
    Seed,
    collect_options,
    format_number,
    print_result,
)

if TYPE_CHECKING:
    from scratchforge.evaluate import Grades, Scores


@app.command("evaluate")
def run_evaluate(
    model_or_predictions: Annotated[
        Path, Argument(help="A model directory, base, or a directory of predicted masks or score maps.")
    ],
    photos: Annotated[Path, Argument(help="Labelled test photographs.")],
    prune: Prune = None,
    device: Device = "auto",
    classes: Classes = None,
    bit_depth: BitDepth = None,
    as_json: Json = False,
) -> None:
    """Evaluate a model, or a directory of predicted masks, on labelled photographs."""
    options = collect_options(locals(), "photos")
    from scratchforge.evaluate import evaluate

    scores = evaluate(**options)
    print_result(scores, as_json, _format_scores(scores))


@app.command("grade")
def run_grade(
    dataset: Annotated[Path, Argument(help="A rendered dataset.")],
    reference: Annotated[Path, Option(help="Labelled photographs of the part.", metavar="PHOTOS")],
    most: Annotated[int, Option(help="Maximum number of photographs to use.")] = 8,
    classes: Classes = None,
    bit_depth: BitDepth = None,
    as_json: Json = False,
) -> None:
    """Rank the finishes against photographs, in three tiers."""
    options = collect_options(locals(), "reference")
    from scratchforge.evaluate import grade

    grades = grade(**options)
    print_result(grades, as_json, _format_grades(grades))


@app.command("calibrate")
def run_calibrate(
    photos: Annotated[Path, Argument(help="Labelled photographs of the part.")],
    out: Annotated[Path, Option(help="Output recipe.", metavar="RECIPE.toml")],
    recipe: Annotated[
        Path | None, Option(help="Start recipe with the known part, view and rig.", metavar="START.toml")
    ] = None,
    minutes: Annotated[float, Option(help="Budget in minutes.")] = 2,
    seed: Seed = None,
    classes: Classes = None,
    bit_depth: BitDepth = None,
    as_json: Json = False,
) -> None:
    """Find the recipe whose renders best match the photographs."""
    options = collect_options(locals(), "photos")
    from scratchforge.evaluate import calibrate

    result = calibrate(**options)
    finish_text = f"{result.pattern} at roughness {result.roughness:.2f}"
    metrics_text = f"PSNR {format_number(result.psnr, 1)} dB, texture distance {result.texture_db:.1f} dB"
    print_result(result, as_json, f"{out}: {finish_text}; {metrics_text}; see {result.sheet}")


@app.command("view")
def run_view(
    dataset: Annotated[Path, Argument(help="Any labelled dataset.")],
    out: Annotated[Path | None, Option(help="Output page.  [default: DATASET/gallery.html]", metavar="FILE")] = None,
    classes: Classes = None,
    bit_depth: BitDepth = None,
    as_json: Json = False,
) -> None:
    """Write a gallery page with mask overlays, filters and statistics."""
    options = collect_options(locals(), "dataset")
    from scratchforge.evaluate import view

    result = view(**options)
    print_result(result, as_json, f"Open {result.out}: {result.images} images, {result.scratches} scratches")


def _format_scores(scores: "Scores") -> str:
    image_kind = "simulated images" if scores.simulated else "images"
    lines = [
        f"IoU {format_number(scores.iou)}, Dice {format_number(scores.dice)}, pooled over {scores.images} {image_kind}",
        f"precision {format_number(scores.precision)}, recall {format_number(scores.recall)}, "
        f"F1 within 2 px {format_number(scores.tolerant_f1)}",
    ]
    for name, distribution in (("IoU", scores.image_iou), ("Dice", scores.image_dice)):
        mean, standard_deviation = format_number(distribution["mean"]), format_number(distribution["deviation"])
        lines.append(f"{name} per scratched image {mean} ± {standard_deviation}")
    for name, depth_scores in (("deep", scores.deep), ("shallow", scores.shallow)):
        detections = f"{depth_scores['found']} of {depth_scores['scratches']} detected"
        lines.append(f"{name} scratches: IoU {format_number(depth_scores['iou'])}, {detections}")
    false_alarms = format_number(scores.false_alarms_per_clean_image, 2)
    lines.append(f"false alarms per clean image {false_alarms}, over {scores.clean_images} images")
    return "\n".join(lines)


def _format_grades(grades: "Grades") -> str:
    lines = ["tier     PSNR   SSIM  scratch PSNR  scratch SSIM  texture  finish"]
    for row in grades.finishes:
        lines.append(
            f"{row['tier']:<7}{format_number(row['psnr'], 1):>6}{format_number(row['ssim']):>7}"
            f"{format_number(row['scratch_psnr'], 1):>14}{format_number(row['scratch_ssim']):>14}"
            f"{format_number(row['texture_db'], 1):>9}  {row['finish']}"
        )
    lines.append(grades.method)
    for upper_tier, lower_tier in grades.indistinct:
        lines.append(f"The {upper_tier} and {lower_tier} tiers do not differ significantly on these references.")
    if grades.simulated:
        lines.append("The references are simulated.")
    return "\n".join(lines)
