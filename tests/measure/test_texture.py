import numpy as np
import pytest

from scratchforge.measure.texture import Texture, align_grain, estimate_grain_direction

NOISE = np.random.default_rng(0).normal(0, 5, (128, 128))


@pytest.mark.parametrize("gain", [0.25, 1, 2])
def test_align_grain_keeps_amplitude_and_takes_reference_phase(gain):
    grain, reference_grain = np.random.default_rng(0).normal(0, 6, (2, 90, 70, 1)).astype(np.float32)
    aligned_image = align_grain(80 + gain * grain, 150 + reference_grain, np.ones((90, 70), bool))
    assert aligned_image.mean() == pytest.approx(80, abs=0.5)
    assert aligned_image.std() == pytest.approx(6 * gain, rel=0.1)
    assert np.corrcoef(aligned_image.ravel(), reference_grain.ravel())[0, 1] > 0.93


def test_histogram_distance_equals_intensity_offset():
    offset_texture = Texture.from_images([NOISE + 7])
    assert Texture.from_images([NOISE]).compute_histogram_distance(offset_texture) == pytest.approx(7)


def test_spectrum_distance_of_doubled_amplitude_is_six_decibels():
    doubled_texture = Texture.from_images([2 * NOISE])
    assert Texture.from_images([NOISE]).compute_spectrum_distance(doubled_texture) == pytest.approx(6.02, abs=0.01)


def test_grain_direction_of_vertical_stripes_is_vertical():
    stripes = np.tile(NOISE[0], (128, 1))
    _, dy = estimate_grain_direction(stripes, np.ones(stripes.shape, bool))
    assert abs(dy) > 0.99
