"""Paired 95% confidence intervals, by the percentile bootstrap."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

_RESAMPLE_COUNT = 4000
_INTERVAL_QUANTILES = (0.025, 0.975)
_MIN_SAMPLE_SIZE = 3


class Interval(NamedTuple):
    """An estimate and the bounds of its 95% confidence interval."""

    value: float
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


def bootstrap_mean_difference(differences: np.ndarray) -> Interval:
    """Estimate the mean of paired differences.

    Args:
        differences: One value for each pair.

    Returns:
        The mean and its interval, which is unbounded for fewer than three pairs.
    """
    pair_count = len(differences)
    if pair_count < _MIN_SAMPLE_SIZE:
        return Interval(float(differences.mean()), -np.inf, np.inf)
    weights = _sample_bootstrap_weights(pair_count, seed=0)
    return _compute_interval(weights @ differences / pair_count)


def get_pixel_counts(scores: Mapping[str, Any]) -> list[tuple[int, int]]:
    """Return the intersection and the union, in pixels, of each image in the stored `scores` of `evaluate`."""
    return [(image["hit"], image["hit"] + image["invented"] + image["missed"]) for image in scores["per_image"]]


def bootstrap_iou(pixel_counts: np.ndarray, baseline_counts: np.ndarray | None = None) -> Interval:
    """Estimate the mean over seeds of the pooled IoU, resampling both the test images and the seeds.

    Args:
        pixel_counts: An array of shape seeds × images × 2, with the result of `get_pixel_counts` for each seed.
        baseline_counts: The pixel counts of a baseline, with the shape of `pixel_counts`.

    Returns:
        The IoU and its interval or, if `baseline_counts` is set, the paired IoU difference and its interval.
    """
    seed_count, image_count = pixel_counts.shape[:2]
    image_weights = _sample_bootstrap_weights(image_count, seed=0)
    seed_weights = _sample_bootstrap_weights(seed_count, seed=1) / seed_count

    def compute_mean_ious(counts: np.ndarray) -> np.ndarray:
        intersections = image_weights @ counts[..., 0].T
        unions = np.maximum(image_weights @ counts[..., 1].T, 1)
        return (seed_weights * intersections / unions).sum(axis=1)

    estimates = compute_mean_ious(pixel_counts)
    if baseline_counts is not None:
        estimates = estimates - compute_mean_ious(baseline_counts)
    return _compute_interval(estimates)


def _sample_bootstrap_weights(item_count: int, seed: int) -> np.ndarray:
    """Return the multiplicity of each item in each resample. Row 0 is all ones, which gives the point estimate."""
    probabilities = np.full(item_count, 1 / item_count)
    multiplicities = np.random.default_rng(seed).multinomial(item_count, probabilities, _RESAMPLE_COUNT)
    return np.vstack([np.ones(item_count), multiplicities])


def _compute_interval(estimates: np.ndarray) -> Interval:
    """Return the point estimate `estimates[0]` with the percentile interval of the resampled `estimates[1:]`."""
    low, high = np.quantile(estimates[1:], _INTERVAL_QUANTILES).tolist()
    return Interval(float(estimates[0]), low, high)
