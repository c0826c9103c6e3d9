"""Compare `auto` with training on the photographs alone, and `auto` with a CAD file with `auto` without one.

    python -m benchmarks.auto_gain photos PHOTOS TEST OUT [--clean DIR] [--count N] [--seeds 0 1 2] [--minutes 30]
    python -m benchmarks.auto_gain many FEW MORE TEST OUT [--minutes 30]
    python -m benchmarks.auto_gain hairlines OUT [--seeds 0 1 2] [--minutes 30]
    python -m benchmarks.auto_gain cad MESH OUT [--minutes 30]

Training on a few photographs overfits with time, so the baseline is the maximum over several budgets. That budget is
selected on TEST, which favours the baseline. Finished runs in OUT are reused.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np

from scratchforge.data import open_dataset
from scratchforge.evaluate import evaluate
from scratchforge.measure.bootstrap import bootstrap_iou
from scratchforge.render import render
from scratchforge.segment import train
from scratchforge.textures.defects.fitting import fit_statistics
from scratchforge.workflows import auto
from scratchforge.workflows.automatic.policy import DEFAULT_MINUTES, choose_training_settings
from scratchforge.workflows.common_stages import copy_subset
from scratchforge.workflows.scores import stack_pixel_counts
from scratchforge.workflows.stage_cache import StageCache

CAD_RECIPE = {
    "size": 256,
    "finishes": [{"name": "hidden", "pattern": "brushed", "colour": (0.5, 0.45, 0.38), "roughness": 0.4}],
    "lights": {"rigs": ["ring"]},
    "scratches": {"width_px": (2, 5), "contrast": (20, 60), "edge_level": 0.22},
}
HAIRLINE_RECIPE = {
    "part": "plate",
    "size": (1920, 1080),
    "quality": "draft",
    "finishes": [{"name": "coated", "roughness": 0.15}],
    "lights": {"rigs": ["bar"]},
    "view": {"whole_share": 1},
    "scratches": {
        "width_px": (1, 2.5),
        "contrast": (15, 50),
        "count": (2, 5),
        "bright_share": 1,
        "length_share": (0.1, 0.4),
    },
}


def evaluate_models(models, test_directory):
    """Return the intersections and unions in pixels, with shape (models, test images, 2)."""
    return stack_pixel_counts(evaluate(model, test_directory) for model in models)


def print_iou(label, pixel_counts, baseline_counts=None):
    intersections, unions = pixel_counts.sum(axis=1).T
    ious = intersections / unions
    line = f"{label}: IoU {ious.mean():.3f} {ious.round(3)}"
    if baseline_counts is not None:
        difference = bootstrap_iou(pixel_counts, baseline_counts)
        line += f", {difference.value:+.3f} ({difference.low:+.3f} to {difference.high:+.3f})"
    print(line, flush=True)


def train_real_only(photo_directories, output_directory, *, auto_minutes, training_minutes, seed=0):
    """Train the ensemble that `auto` chooses for `auto_minutes`, on the photographs alone, for `training_minutes`."""
    items = [item for directory in photo_directories for item in open_dataset(directory).items]
    thin_scratches = fit_statistics(items).is_thin
    settings = choose_training_settings(auto_minutes, mix="real only", thin_scratches=thin_scratches, seed=seed)
    options = settings.to_dict(exclude_unset=True) | {"minutes": training_minutes}
    model_directory = output_directory / f"real-{training_minutes:g}-{seed}"
    return train(real=photo_directories, out=model_directory, init="imagenet", **options).out


def render_simulated_photos(output_directory, recipe, *, train_count, test_count):
    """Return a directory of renders without their recipe and poses, and a test directory with different views."""

    def render_dataset(count):
        return render(count=count, seed=count, clean_share=0, out=output_directory / f"hidden-{count}", **recipe).out

    train_directory = render_dataset(train_count)
    photos_directory = output_directory / "photos"
    for name in ("images", "masks"):
        shutil.copytree(train_directory / name, photos_directory / name, dirs_exist_ok=True)
    return photos_directory, render_dataset(test_count)


def compare_with_real_only(arguments):
    dataset = open_dataset(arguments.photos)
    permutation = np.random.default_rng(0).permutation(len(dataset.items))
    items = [dataset.items[index] for index in sorted(permutation[: arguments.count])]
    photo_directory = copy_subset(StageCache(arguments.out), dataset, items).directory

    options = {"minutes": arguments.minutes, "clean": arguments.clean, "synthetic_only": arguments.synthetic_only}
    results = [
        auto(photo_directory, out=arguments.out / f"auto-{seed}", seed=seed, **options) for seed in arguments.seeds
    ]
    auto_counts = evaluate_models([result.model for result in results], arguments.test)
    run_summaries = [(result.trained_on, result.seconds) for result in results]
    print_iou(f"auto, {run_summaries}", auto_counts)

    counts_by_budget = []
    for minutes in arguments.baseline_minutes:
        models = [
            train_real_only(
                [photo_directory], arguments.out, auto_minutes=arguments.minutes, training_minutes=minutes, seed=seed
            )
            for seed in arguments.seeds
        ]
        baseline_counts = evaluate_models(models, arguments.test)
        print_iou(f"photographs alone, {minutes} min", baseline_counts)
        counts_by_budget.append(baseline_counts)
    if counts_by_budget:
        max_iou_counts = max(counts_by_budget, key=lambda pixel_counts: bootstrap_iou(pixel_counts).value)
        print_iou("auto against the best baseline", auto_counts, max_iou_counts)


def evaluate_large_training_set(arguments):
    minutes = arguments.minutes
    model = train_real_only(
        [arguments.few, arguments.more], arguments.out, auto_minutes=minutes, training_minutes=minutes
    )
    print_iou("photographs alone", evaluate_models([model], arguments.test))


def compare_on_hairlines(arguments):
    arguments.photos, arguments.test = render_simulated_photos(
        arguments.out, HAIRLINE_RECIPE, train_count=6, test_count=20
    )
    compare_with_real_only(arguments)


def compare_with_unknown_part(arguments):
    recipe = CAD_RECIPE | {"part": arguments.mesh}
    photo_directory, test_directory = render_simulated_photos(arguments.out, recipe, train_count=10, test_count=150)
    plate_result = auto(photo_directory, minutes=arguments.minutes, out=arguments.out / "without")
    mesh_result = auto(photo_directory, part=arguments.mesh, minutes=arguments.minutes, out=arguments.out / "with")
    plate_counts = evaluate_models([plate_result.model], test_directory)
    mesh_counts = evaluate_models([mesh_result.model], test_directory)
    print_iou("without the part", plate_counts)
    print_iou("with the part", mesh_counts, plate_counts)


def parse_arguments():
    parser = argparse.ArgumentParser()
    subparsers = parser.add_subparsers(required=True)
    for command_name, benchmark_function, path_names in (
        ("photos", compare_with_real_only, ("photos", "test", "out")),
        ("many", evaluate_large_training_set, ("few", "more", "test", "out")),
        ("hairlines", compare_on_hairlines, ("out",)),
        ("cad", compare_with_unknown_part, ("mesh", "out")),
    ):
        subparser = subparsers.add_parser(command_name)
        subparser.set_defaults(function=benchmark_function)
        for path_name in path_names:
            subparser.add_argument(path_name, type=Path)
        subparser.add_argument("--minutes", type=float, default=DEFAULT_MINUTES)
        if command_name in ("photos", "hairlines"):
            subparser.add_argument("--clean", type=Path)
            subparser.add_argument("--count", type=int)
            subparser.add_argument("--synthetic-only", action="store_true")
            subparser.add_argument("--seeds", type=int, nargs="+", default=[0])
            subparser.add_argument("--baseline-minutes", type=float, nargs="*", default=[4, 30])
    return parser.parse_args()


if __name__ == "__main__":
    arguments = parse_arguments()
    arguments.function(arguments)
