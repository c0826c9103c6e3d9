"""Views of `evaluate`'s scores that the reports of `auto` and `study` share."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scratchforge.data import Dataset
from scratchforge.data.visualization import (
    GROUND_TRUTH_COLOUR,
    SCRATCH_COLOUR,
    draw_contours,
    find_densest_window,
)
from scratchforge.evaluate import Scores
from scratchforge.measure.bootstrap import get_pixel_counts
from scratchforge.reports.html import THUMBNAILS_PER_ROW, encode_thumbnail
from scratchforge.segment import Segmenter


class PredictionThumbnail(NamedTuple):
    """A test image with the contours of its label and its prediction."""

    caption: str
    data_url: str


def stack_pixel_counts(scores_by_seed: Iterable[Scores]) -> np.ndarray:
    """Return each image's intersection and union in pixels, with shape (seeds, images, 2), for `bootstrap_iou`."""
    return np.array([get_pixel_counts(vars(scores)) for scores in scores_by_seed])


def draw_worst_predictions(
    model_directory: Path, scores: Scores, test_set: Dataset, device: str
) -> list[PredictionThumbnail]:
    """Draw the test images with the most misclassified pixels, each cropped to its highest error density.

    Args:
        model_directory: The directory of the segmenter.
        scores: The segmenter's scores on `test_set`.
        test_set: The labelled test images.
        device: "auto", "cpu" or "gpu".

    Returns:
        At most `THUMBNAILS_PER_ROW` thumbnails, sorted by descending error count.
    """
    segmenter = Segmenter.load(model_directory, device)
    error_counts = [union - intersection for intersection, union in get_pixel_counts(vars(scores))]
    ranked_indices = sorted(range(len(error_counts)), key=error_counts.__getitem__, reverse=True)
    thumbnails = []
    for index in ranked_indices[:THUMBNAILS_PER_ROW]:
        item = test_set.items[index]
        labelled = item.load()
        predicted_mask = segmenter.predict_mask(labelled.image)
        overlay = draw_contours(labelled.image, (labelled.mask, GROUND_TRUTH_COLOUR), (predicted_mask, SCRATCH_COLOUR))
        window = find_densest_window(predicted_mask ^ labelled.mask)
        iou = scores.per_image[index]["iou"]
        score_text = "clean" if iou is None else f"IoU {iou:.2f}"
        thumbnails.append(PredictionThumbnail(f"{item.name}: {score_text}", encode_thumbnail(overlay[window])))
    return thumbnails
