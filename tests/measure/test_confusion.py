import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from scratchforge.measure import ConfusionCounts

REFERENCE_METRICS = (metrics.jaccard_score, metrics.f1_score, metrics.precision_score, metrics.recall_score)


@given(st.integers(0, 1000))
def test_scores_match_scikit_learn(seed):
    predicted, truth, ignore = np.random.default_rng(seed).random((3, 12, 15)) < 0.4
    counts = ConfusionCounts.from_masks(predicted, truth, ignore)
    expected_scores = [metric(truth[~ignore], predicted[~ignore]) for metric in REFERENCE_METRICS]
    assert [counts.iou, counts.dice, counts.precision, counts.recall] == pytest.approx(expected_scores)


@given(st.integers(0, 1000))
def test_sum_of_counts_equals_counts_of_concatenated_masks(seed):
    predicted, truth = np.random.default_rng(seed).random((2, 12, 15)) < 0.4
    upper_counts = ConfusionCounts.from_masks(predicted[:5], truth[:5])
    lower_counts = ConfusionCounts.from_masks(predicted[5:], truth[5:])
    assert upper_counts + lower_counts == ConfusionCounts.from_masks(predicted, truth)


def test_empty_masks_have_no_iou():
    empty_mask = np.zeros((4, 4), bool)
    assert ConfusionCounts.from_masks(empty_mask, empty_mask).iou is None
