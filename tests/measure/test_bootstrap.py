import numpy as np
import pytest
from scipy import stats

from scratchforge.measure.bootstrap import bootstrap_iou, bootstrap_mean_difference


def test_mean_difference_interval_matches_scipy():
    differences = np.random.default_rng(0).normal(1, 2, 60)
    expected_interval = stats.bootstrap([differences], np.mean, method="percentile", rng=0).confidence_interval
    assert bootstrap_mean_difference(differences) == pytest.approx((differences.mean(), *expected_interval), abs=0.04)


def test_interval_of_two_pairs_is_unbounded():
    assert bootstrap_mean_difference(np.array([1.0, 3.0])) == (2, -np.inf, np.inf)


def test_iou_difference_is_paired():
    # The per-image IoU ranges from 0.1 to 0.8, but the IoU difference is exactly 0.1 for each image.
    baseline_counts = np.array([[(10, 100), (50, 100), (80, 100)]])
    interval = bootstrap_iou(baseline_counts + np.array([10, 0]), baseline_counts)
    assert interval == pytest.approx((0.1, 0.1, 0.1))
    assert interval.excludes_zero
