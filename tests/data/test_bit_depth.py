import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scratchforge.data import DatasetItem
from scratchforge.data.bit_depth import assign_bit_depth, choose_bit_depth, infer_bit_depth
from scratchforge.data.images import to_greyscale
from scratchforge.data.pixel_range import BIT_DEPTHS, estimate_bit_depth, scale_to_full_range


def write_items(directory, images, suffix=".png"):
    items = [DatasetItem(directory / f"{index}{suffix}", None) for index in range(len(images))]
    for item, image in zip(items, images, strict=True):
        cv2.imwrite(str(item.image), image)
    return items


def measure_surface_intensities(items):
    items = assign_bit_depth(items, choose_bit_depth(items))
    return [float(np.median(to_greyscale(item.load().image))) for item in items]


@pytest.mark.parametrize("suffix", [".png", ".tif", ".ppm"])
def test_dark_frames_of_one_camera_have_same_intensity(tmp_path, suffix):
    clean_image, scratched_image = np.full((2, 96, 128, 3), 2500, np.uint16)
    scratched_image[40:44, 14:114] = 22_500
    items = write_items(tmp_path, [clean_image, scratched_image], suffix)
    assert measure_surface_intensities(items) == pytest.approx([2500 / 257] * 2)


def test_hot_pixel_does_not_change_intensity(tmp_path):
    images = np.full((2, 96, 128), 1760, np.uint16)
    images[1, 5, 5] = 4100
    assert measure_surface_intensities(write_items(tmp_path, images)) == pytest.approx([109.6] * 2, abs=0.05)


@given(st.sampled_from(BIT_DEPTHS), st.integers(0, 60), st.integers(0, 2**32))
def test_estimate_ignores_hot_pixels(bit_depth, hot_pixel_count, seed):
    rng = np.random.default_rng(seed)
    image = rng.integers(0, 2**bit_depth, (96, 128, 1), np.uint16)
    image.flat[rng.integers(0, image.size, hot_pixel_count)] = 65535
    image[0, :8] = 40_000  # These pixels simulate an embedded frame counter.
    assert estimate_bit_depth(image) == bit_depth


@pytest.mark.parametrize("bit_depth", BIT_DEPTHS)
def test_scaling_is_linear_over_full_range(bit_depth):
    pixel_values = np.arange(2**bit_depth).astype(np.uint16)
    np.testing.assert_allclose(
        scale_to_full_range(pixel_values, bit_depth), np.linspace(0, 65535, len(pixel_values)), atol=1
    )


def test_inference_skips_8_bit_and_unreadable_files_and_rereads_changed_file(tmp_path):
    paths = [item.image for item in write_items(tmp_path, [np.full((8, 8), 255, np.uint8)] * 3)]
    paths[1].write_bytes(b"corrupt")
    assert infer_bit_depth([*paths, tmp_path / "missing.png"]) == 8
    for pixel_value, expected_bit_depth in [(1000, 10), (9000, 14)]:
        cv2.imwrite(str(paths[2]), np.full((expected_bit_depth, expected_bit_depth), pixel_value, np.uint16))
        assert infer_bit_depth(paths) == expected_bit_depth


def test_generated_image_keeps_16_bits(tmp_path):
    photograph, render = write_items(tmp_path, [np.full((8, 8), value, np.uint16) for value in (4095, 25_700)])
    render.metadata.update(source="render", seed=0)
    assert measure_surface_intensities([photograph, render]) == [255, 100]
