"""Tables of the suite's results, and a sheet of its worst errors."""

import json
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from benchmarks.suite.methods import Trial
from scratchforge.data import open_dataset
from scratchforge.data.images import encode_image
from scratchforge.data.visualization import (
    GROUND_TRUTH_COLOUR,
    SCRATCH_COLOUR,
    draw_contours,
    find_densest_window,
    make_image_grid,
    resize_to_fit,
)
from scratchforge.measure.bootstrap import bootstrap_mean_difference
from scratchforge.runtime.files import write_bytes

_REFERENCE_METHOD = "base"
_ERRORS_PER_SURFACE = 6
_TILE_PX = 300


def read_results(path: Path) -> dict[Trial, float]:
    """Return the IoU of each finished trial."""
    records = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    return {Trial(*(record[name] for name in Trial._fields)): record["iou"] for record in records}


def format_report(ious: dict[Trial, float]) -> str:
    """Return a Markdown table of mean IoU by surface, with the paired difference of `base` from each other method.

    The difference uses the trials that both methods have. Its 95% interval resamples surfaces, so it describes
    another set of surfaces rather than another draw on these.
    """
    surfaces = sorted({trial.surface for trial in ious})
    header = ["Labels", "Method", "Trials", *surfaces, "Mean", f"`{_REFERENCE_METHOD}` minus it"]
    rows = [header, ["---"] * len(header)]
    for label_count, method in sorted({(trial.labels, trial.method) for trial in ious}):
        method_ious = {
            trial: iou for trial, iou in ious.items() if (trial.labels, trial.method) == (label_count, method)
        }
        means = _average_by_surface(method_ious)
        differences = _average_by_surface(
            {
                trial: ious[reference] - iou
                for trial, iou in method_ious.items()
                if (reference := trial._replace(method=_REFERENCE_METHOD)) in ious and reference != trial
            }
        )
        interval = ""
        if differences:
            interval = "{:+.3f} ({:+.3f} to {:+.3f})".format(
                *bootstrap_mean_difference(np.array([*differences.values()]))
            )
        cells = [f"{means[surface]:.2f}" if surface in means else "" for surface in surfaces]
        rows.append(
            [str(label_count), method, str(len(method_ious)), *cells, f"{np.mean([*means.values()]):.3f}", interval]
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _average_by_surface(values: dict[Trial, float]) -> dict[str, float]:
    groups = defaultdict(list)
    for trial, value in values.items():
        groups[trial.surface].append(value)
    return {surface: float(np.mean(groups[surface])) for surface in sorted(groups)}


def write_error_sheet(path: Path, trials: list[Trial], suite_directory: Path, work_directory: Path) -> None:
    """Write a row for each trial: the test images with the most misclassified pixels.

    Labels are outlined in green, and predictions in red.
    """
    tiles = []
    for trial in trials:
        candidates = []
        for item in open_dataset(suite_directory / trial.surface / "test").items:
            image, mask, _ = item.load()
            mask_path = trial.get_directory(work_directory) / f"predictions/masks/{item.stem}.png"
            predicted = cv2.imread(str(mask_path), cv2.IMREAD_GRAYSCALE) > 0
            outlined = draw_contours(image, (mask, GROUND_TRUTH_COLOUR), (predicted, SCRATCH_COLOUR))
            tile = resize_to_fit(outlined[find_densest_window(mask ^ predicted)], _TILE_PX)
            caption = f"{trial.surface}/{item.stem}"
            cv2.putText(tile, caption, (4, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 255, 0))
            candidates.append((np.count_nonzero(mask ^ predicted), tile))
        candidates.sort(key=lambda candidate: -candidate[0])
        tiles += [tile for _, tile in candidates[:_ERRORS_PER_SURFACE]]
    write_bytes(path, encode_image(make_image_grid(tiles, _ERRORS_PER_SURFACE), path.suffix))
