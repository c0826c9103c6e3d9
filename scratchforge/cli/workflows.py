"""The `auto`, `study`, `demo` and `doctor` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from scratchforge.cli.app import app
from scratchforge.cli.options import BitDepth, Classes, Cluster, Device, Json, Out, Seed, collect_options, print_result

if TYPE_CHECKING:
    from scratchforge.workflows.studies.runner import StudyResult


@app.command("auto")
def run_auto(
    photos: Annotated[Path, Argument(help="Labelled photographs.")],
    out: Out,
    minutes: Annotated[float, Option(help="Budget in minutes for all stages together.")] = 30,
    clean: Annotated[Path | None, Option(help="Defect-free photographs.", metavar="DIR")] = None,
    part: Annotated[str | None, Option(help="blade, plate, facet, or a mesh file.", metavar="NAME|FILE")] = None,
    part_size_mm: Annotated[float | None, Option(help="The part's longest side.  [default: inferred]")] = None,
    recipe: Annotated[Path | None, Option(help="The known part, camera and rig.", metavar="START.toml")] = None,
    synthetic_only: Annotated[bool, Option("--synthetic-only", help="Never train on the labelled scratches.")] = False,
    seed: Seed = None,
    device: Device = "auto",
    classes: Classes = None,
    bit_depth: BitDepth = None,
    as_json: Json = False,
) -> None:
    """Train a segmenter on a few labelled photographs and on matching synthetic images."""
    options = collect_options(locals(), "photos")
    from scratchforge.workflows import auto

    result = auto(**options)
    print_result(result, as_json, f"{result.finding}\nModel: {result.model}\nReport: {result.report}")


@app.command("doctor")
def run_doctor(as_json: Json = False) -> None:
    """Check Python, Blender, devices and extras, and print the fix for each failure."""
    from scratchforge.workflows import doctor

    checks = doctor()
    is_ok = all(check.status != "broken" for check in checks)
    lines = [f"{check.status:<8}{check.name:<18}{check.detail}" for check in checks]
    print_result({"ok": is_ok, "checks": checks}, as_json, "\n".join(lines))
    raise Exit(0 if is_ok else 1)


@app.command("demo")
def run_demo(out: Out, seed: Seed = None, device: Device = "auto", as_json: Json = False) -> None:
    """Run every stage on built-in parts, and write a report."""
    options = collect_options(locals())
    from scratchforge.workflows import demo

    _print_study_result(demo(**options), as_json)


@app.command("study")
def run_study(
    file: Annotated[Path, Argument(help="A TOML file of datasets, arms and seeds.")],
    out: Out,
    photos: Annotated[Path | None, Option(help="Training photographs; overrides the file.")] = None,
    clean: Annotated[Path | None, Option(help="Defect-free photographs; overrides the file.")] = None,
    test: Annotated[Path | None, Option(help="Test photographs; overrides the file.")] = None,
    seed: Annotated[int | None, Option(help="Run only this seed.")] = None,
    device: Device = "auto",
    cluster: Cluster = None,
    classes: Classes = None,
    bit_depth: BitDepth = None,
    as_json: Json = False,
) -> None:
    """Train and evaluate every arm of a study, and write its report."""
    options = collect_options(locals())
    from scratchforge.workflows import study

    _print_study_result(study(**options), as_json)


def _print_study_result(result: "StudyResult", as_json: bool) -> None:
    iou_lines = [f"  {iou:.3f}  {name}" for name, iou in result.iou.items()]
    lines = [result.finding, *iou_lines, f"Report: {result.report}"]
    print_result(result, as_json, "\n".join(lines))
