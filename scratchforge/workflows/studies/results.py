"""The training runs of a study, and the statistics that compare its arms."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Literal

import numpy as np

from scratchforge.data import Dataset
from scratchforge.evaluate import Grades, Scores
from scratchforge.measure.bootstrap import Interval, bootstrap_iou
from scratchforge.workflows.scores import stack_pixel_counts
from scratchforge.workflows.studies.config import Arm

type _MetricKey = Literal["psnr", "ssim", "texture_db"]
# The key, the display name and whether higher is better, for each image quality metric of a grading.
_QUALITY_METRICS: tuple[tuple[_MetricKey, str, bool], ...] = (
    ("psnr", "PSNR", True),
    ("ssim", "SSIM", True),
    ("texture_db", "Texture distance", False),
)


@dataclass(frozen=True)
class TrainingRun:
    """One arm trained with one seed, and its scores on the test set."""

    seed: int
    model_directory: Path
    steps: int
    seconds: float
    scores: Scores


@dataclass(frozen=True)
class ArmResult:
    """An arm, its synthetic datasets by name, and its run for each seed."""

    arm: Arm
    datasets: dict[str, Dataset]
    runs: list[TrainingRun]

    @cached_property
    def pixel_counts(self) -> np.ndarray:
        """The intersections and unions in pixels, with shape (seeds, test images, 2)."""
        return stack_pixel_counts(run.scores for run in self.runs)

    @cached_property
    def iou(self) -> Interval:
        """The mean over seeds of the pooled IoU."""
        return bootstrap_iou(self.pixel_counts)

    @property
    def iou_by_seed(self) -> list[float]:
        return [run.scores.iou or 0.0 for run in self.runs]

    @property
    def mean_dice(self) -> float:
        return fmean(run.scores.dice or 0.0 for run in self.runs)

    def compute_depth_iou(self, depth: Literal["deep", "shallow"]) -> float | None:
        """Return the mean IoU on the scratches of class `depth`, or None if the test set has no such scratch."""
        depth_scores = [getattr(run.scores, depth) for run in self.runs]
        if not all(scores["scratches"] for scores in depth_scores):
            return None
        return fmean(scores["iou"] for scores in depth_scores)

    def compute_iou_difference(self, other: "ArmResult") -> Interval:
        """Return this arm's IoU minus that of `other`, with a paired confidence interval."""
        return bootstrap_iou(self.pixel_counts, other.pixel_counts)


def select_baseline(results: list[ArmResult]) -> ArmResult:
    """Return the last real-only arm if `results` also has an arm with synthetic data, and otherwise the first arm."""
    real_only_results = [result for result in results if not result.arm.data]
    if 0 < len(real_only_results) < len(results):
        return real_only_results[-1]
    return results[0]


def format_finding(results: list[ArmResult], *, is_simulated: bool) -> str:
    """Describe the arm with the highest IoU, and compare it with the second-ranked arm and the baseline.

    Args:
        results: The result of every arm.
        is_simulated: Whether the test images are synthetic.

    Returns:
        A sentence with the highest IoU and the confidence intervals of the differences.
    """
    top_result, *remaining_results = _sort_by_iou(results)
    reference_by_name = {
        result.arm.name: result
        for result in (*remaining_results[:1], select_baseline(results))
        if result is not top_result
    }
    comparisons = []
    for name, reference_result in reference_by_name.items():
        difference = top_result.compute_iou_difference(reference_result)
        relation = "significantly above" if difference.excludes_zero else "not significantly different from"
        interval_text = f"{difference.value:+.3f}, 95% interval {difference.low:+.3f} to {difference.high:+.3f}"
        comparisons.append(f"{relation} “{name}” ({interval_text})")
    test_description = "simulated test images" if is_simulated else "the test photographs"
    summary = f"On {test_description}, “{top_result.arm.name}” has the highest IoU, {top_result.iou.value:.3f}"
    if not comparisons:
        return f"{summary}."
    return f"{summary}, {', and '.join(comparisons)}."


def format_tier_comparison(tier_results: list[ArmResult], grades: Grades) -> str:
    """State whether each image quality metric ranks the tiers in the same order as IoU.

    Args:
        tier_results: The results of the arms that each render one tier of `grades`.
        grades: The grades of the dataset's finishes.

    Returns:
        One sentence for IoU and one for each available metric. The text is empty unless there are at least two arms
        and their tiers are distinct.
    """
    iou_order = [str(result.arm.tier) for result in _sort_by_iou(tier_results)]
    if len(iou_order) < 2 or len(set(iou_order)) < len(iou_order):
        return ""
    differences = [
        first_result.compute_iou_difference(second_result)
        for first_result, second_result in combinations(tier_results, 2)
    ]
    is_significant = any(difference.excludes_zero for difference in differences)
    significance = "" if is_significant else ", with no significant difference between any two"
    sentences = [f"By IoU the order is {', '.join(iou_order)}{significance}."]
    for key, metric_name, higher_is_better in _QUALITY_METRICS:
        if grades.finishes[0][key] is None:
            continue
        tier_means = {tier: _compute_tier_mean(grades, tier, key) for tier in iou_order}
        metric_order = sorted(iou_order, key=tier_means.__getitem__, reverse=higher_is_better)
        order_text = "the same order" if metric_order == iou_order else f"the order {', '.join(metric_order)}"
        sentences.append(f"{metric_name} gives {order_text}.")
    return " ".join(sentences)


def _compute_tier_mean(grades: Grades, tier: str, key: _MetricKey) -> float:
    return fmean(grade[key] or 0.0 for grade in grades.finishes if grade["tier"] == tier)


def _sort_by_iou(results: list[ArmResult]) -> list[ArmResult]:
    """Return `results` stably sorted by descending IoU."""
    return sorted(results, key=lambda result: result.iou.value, reverse=True)
