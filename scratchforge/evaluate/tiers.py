"""Ranking of finishes by their image metrics, and the split of that ranking into quality tiers."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TypedDict

import numpy as np
from scipy.stats import rankdata

from scratchforge.data.dataset import TIERS
from scratchforge.evaluate.calibration.image_metrics import ImageMetrics
from scratchforge.measure.bootstrap import bootstrap_mean_difference

_PSNR_INDEX, _SSIM_INDEX, _TEXTURE_INDEX = map(ImageMetrics._fields.index, ("psnr", "ssim", "texture_db"))
_METRIC_DECIMALS = 4


class FinishGrade(TypedDict):
    """One finish's tier, and its `ImageMetrics` averaged over the references. An undefined metric is None."""

    finish: str
    tier: str
    rank: float  # 1 is the highest rank. Ties and averaging over two metrics can make it fractional.
    psnr: float | None
    ssim: float | None
    scratch_psnr: float | None
    scratch_ssim: float | None
    texture_db: float | None


class FinishRanking:
    """Orders finishes by their mean rank on PSNR and SSIM or, without camera poses, by texture distance.

    Attributes:
        is_pixelwise: Whether PSNR and SSIM are used.
        order: The indices of the finishes, in rank order.
    """

    def __init__(self, metrics: Sequence[Sequence[ImageMetrics]]) -> None:
        """Rank the finishes from `metrics`, which is indexed by reference and then by finish."""
        metric_array = np.array(metrics)
        self._means = np.ma.masked_invalid(metric_array).mean(axis=0).filled(np.nan)
        self.is_pixelwise = bool(np.isfinite(self._means[:, _PSNR_INDEX]).all())
        self._criteria = self._select_criteria(metric_array)
        self._ranks = rankdata(-self._select_criteria(self._means), axis=0).mean(axis=1)
        self.order = np.lexsort((-self._means[:, _PSNR_INDEX], self._ranks))  # PSNR breaks ties.
        self._indices_by_tier = dict(zip(TIERS, np.array_split(self.order, len(TIERS)), strict=True))

    def list_grades(self, finish_names: Sequence[str]) -> list[FinishGrade]:
        """Return a grade for each finish in `finish_names`, in rank order."""
        return [
            self._build_grade(index, finish_names[index], tier)
            for tier, indices in self._indices_by_tier.items()
            for index in indices
        ]

    def list_indistinct_tiers(self) -> list[list[str]]:
        """Return the pairs of adjacent tiers whose difference is not statistically significant."""
        return [
            [upper_tier, lower_tier]
            for upper_tier, lower_tier in pairwise(TIERS)
            if not self._is_significantly_better(upper_tier, lower_tier)
        ]

    def _select_criteria(self, metric_array: np.ndarray) -> np.ndarray:
        """Return the ranking metrics on the last axis of `metric_array`, signed so that larger values rank higher."""
        return (
            metric_array[..., [_PSNR_INDEX, _SSIM_INDEX]] if self.is_pixelwise else -metric_array[..., [_TEXTURE_INDEX]]
        )

    def _is_significantly_better(self, upper_tier: str, lower_tier: str) -> bool:
        """Return whether a 95% confidence interval of `upper_tier` minus `lower_tier` is above 0 and none is below."""
        upper_means = self._criteria[:, self._indices_by_tier[upper_tier]].mean(axis=1)
        lower_means = self._criteria[:, self._indices_by_tier[lower_tier]].mean(axis=1)
        intervals = [bootstrap_mean_difference(differences) for differences in (upper_means - lower_means).T]
        return any(interval.low > 0 for interval in intervals) and not any(interval.high < 0 for interval in intervals)

    def _build_grade(self, index: int, finish_name: str, tier: str) -> FinishGrade:
        means = ImageMetrics(*self._means[index])
        return FinishGrade(
            finish=finish_name,
            tier=tier,
            rank=float(self._ranks[index]),
            psnr=_round_metric(means.psnr),
            ssim=_round_metric(means.ssim),
            scratch_psnr=_round_metric(means.scratch_psnr),
            scratch_ssim=_round_metric(means.scratch_ssim),
            texture_db=_round_metric(means.texture_db),
        )


def _round_metric(value: float) -> float | None:
    return None if np.isnan(value) else round(float(value), _METRIC_DECIMALS)
