import numpy as np
import pytest

from scratchforge.data.visualization import draw_contours, find_densest_window, make_image_grid


@pytest.mark.parametrize("seed", range(20))
def test_densest_window_contains_scratch_at_any_position(seed):
    rng = np.random.default_rng(seed)
    mask = np.zeros(rng.integers(64, 1500, 2), bool)
    row, column = rng.integers(0, np.subtract(mask.shape, (0, 40)))
    mask[row, column : column + 40] = True
    window_mask = mask[find_densest_window(mask)]
    assert window_mask.sum() == 40
    assert window_mask.shape == tuple(np.minimum(mask.shape, 448))


def test_densest_window_of_empty_mask_is_centred():
    assert find_densest_window(np.zeros((1080, 1920), bool)) == np.s_[316:764, 736:1184]


def test_contour_surrounds_mask_without_covering_it():
    mask = np.zeros((9, 9), bool)
    mask[3:6, 3:6] = True
    expected = np.pad(~np.pad(np.ones((3, 3), bool), 1), 2)
    assert np.array_equal(draw_contours(np.zeros((9, 9, 1), np.uint16), (mask, (255, 0, 0)))[..., 0] == 255, expected)


def test_image_grid_accepts_mixed_channels_and_dtypes():
    images = [np.full((1, 1, 1), 257 * 7, np.uint16), np.full((1, 1, 3), 8, np.uint8), np.full((1, 1, 1), 9, np.uint8)]
    assert make_image_grid(images, 2, gap_px=1)[..., 2].tolist() == [[7, 255, 8], [255] * 3, [9, 255, 255]]
