"""Pixel confusion counts. Counts are summed over images before any division, so the scores are pooled."""

from dataclasses import dataclass
from typing import Self

import numpy as np


def divide_or_none(numerator: float, denominator: float) -> float | None:
    """Return the quotient, or None if `denominator` is zero, so that an empty image has no score."""
    return numerator / denominator if denominator else None


@dataclass(frozen=True)
class ConfusionCounts:
    """Pixel counts of a prediction against its ground truth. A score is None if its denominator is zero."""

    true_positives: int = 0
    false_positives: int = 0
    false_negatives: int = 0

    @classmethod
    def from_masks(cls, predicted: np.ndarray, truth: np.ndarray, ignore: np.ndarray | None = None) -> Self:
        """Count the pixels of one image.

        Args:
            predicted: H×W bool predicted mask.
            truth: H×W bool ground-truth mask.
            ignore: H×W bool mask of the pixels to exclude from every count.

        Returns:
            The numbers of true positive, false positive and false negative pixels.
        """
        if ignore is not None:
            predicted = predicted & ~ignore
            truth = truth & ~ignore
        true_positives = int(np.count_nonzero(predicted & truth))
        false_positives = int(np.count_nonzero(predicted)) - true_positives
        false_negatives = int(np.count_nonzero(truth)) - true_positives
        return cls(true_positives, false_positives, false_negatives)

    def __add__(self, other: "ConfusionCounts") -> "ConfusionCounts":
        return ConfusionCounts(
            self.true_positives + other.true_positives,
            self.false_positives + other.false_positives,
            self.false_negatives + other.false_negatives,
        )

    @property
    def iou(self) -> float | None:
        return divide_or_none(self.true_positives, self.true_positives + self.false_positives + self.false_negatives)

    @property
    def dice(self) -> float | None:
        total_area = 2 * self.true_positives + self.false_positives + self.false_negatives
        return divide_or_none(2 * self.true_positives, total_area)

    @property
    def precision(self) -> float | None:
        return divide_or_none(self.true_positives, self.true_positives + self.false_positives)

    @property
    def recall(self) -> float | None:
        return divide_or_none(self.true_positives, self.true_positives + self.false_negatives)
