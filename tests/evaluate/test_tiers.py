import numpy as np

from scratchforge.evaluate.calibration.image_metrics import ImageMetrics
from scratchforge.evaluate.tiers import FinishRanking

FINISH_NAMES = ["a", "b", "c"]


def build_ranking(psnr_rows, ssim_rows, texture_rows):
    """Return a `FinishRanking` of metrics that are each indexed by reference, then by finish."""
    return FinishRanking(
        [
            [ImageMetrics(psnr, ssim, np.nan, np.nan, texture) for psnr, ssim, texture in zip(*rows, strict=True)]
            for rows in zip(psnr_rows, ssim_rows, texture_rows, strict=True)
        ]
    )


def test_rank_is_mean_of_psnr_and_ssim_ranks_with_ties_broken_by_psnr():
    grades = build_ranking([[20, 30, 40]], [[0.5, 0.9, 0.8]], [[1, 2, 3]]).list_grades(FINISH_NAMES)
    assert [(row["finish"], row["tier"], row["rank"]) for row in grades] == [
        ("c", "high", 1.5),
        ("b", "medium", 1.5),
        ("a", "low", 3),
    ]


def test_texture_distance_ranks_finishes_without_psnr():
    grades = build_ranking([[np.nan] * 3], [[np.nan] * 3], [[2, 1, 3]]).list_grades(FINISH_NAMES)
    assert [(row["finish"], row["psnr"], row["texture_db"]) for row in grades] == [
        ("b", None, 1),
        ("a", None, 2),
        ("c", None, 3),
    ]


def test_tiers_are_indistinct_unless_their_difference_is_consistent():
    psnr_rows = np.array([[40, 30, 29], [40, 30, 31], [40, 30, 28], [40, 30, 31]])
    ranking = build_ranking(psnr_rows, psnr_rows / 50, np.ones((4, 3)))
    assert ranking.list_indistinct_tiers() == [["medium", "low"]]
