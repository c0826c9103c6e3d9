import numpy as np
import pytest

from scratchforge.textures import ScratchStatistics

THIN_DARK_SCRATCH = {"width_px": 2, "contrast": -20, "length_px": 50, "direction_deg": 0}
WIDE_BRIGHT_SCRATCH = {"width_px": 20, "contrast": 60, "length_px": 50, "direction_deg": 0}
FITTED_STATISTICS = ScratchStatistics.parse({"photographs": [[THIN_DARK_SCRATCH], [WIDE_BRIGHT_SCRATCH] * 3]})


def sample_attribute_combinations(statistics):
    """Return the set of (scratch count, is wide, is bright) tuples in 40 images sampled from `statistics`."""
    rng = np.random.default_rng(0)
    images = [statistics.sample(rng, (99, 99), surface_std=5) for _ in range(40)]
    return {(len(image), scratch.width_px > 6, scratch.contrast > 0) for image in images for scratch in image}


def test_default_distribution_has_documented_widths_styles_and_shallow_fraction():
    rng = np.random.default_rng(0)
    statistics = ScratchStatistics()
    scratches = [scratch for _ in range(300) for scratch in statistics.sample(rng, (128, 128), surface_std=6)]
    assert all(2.5 <= scratch.width_px <= 9 for scratch in scratches)
    assert np.mean([abs(scratch.contrast) < 6 for scratch in scratches]) == pytest.approx(0.2, abs=0.05)
    assert len({scratch.style for scratch in scratches}) == 6


def test_fitted_distribution_preserves_correlations():
    assert sample_attribute_combinations(FITTED_STATISTICS) == {(1, False, False), (3, True, True)}


def test_uniform_distribution_ignores_photographs():
    assert len(sample_attribute_combinations(FITTED_STATISTICS.replace(distribution="uniform"))) > 8
