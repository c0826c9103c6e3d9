import cv2
import numpy as np
import pytest

from scratchforge import InputError
from scratchforge.scenes import Camera, load_recipe

PINHOLE = {"fx": 300, "fy": 310, "cx": 70, "cy": 52}
COEFFICIENTS = [-0.3, 0.1, 0.002, -0.001, 0.01, 0.02, 0.01, 0.005, 0.03, -0.01, 0.02, 0.01, 0.05, -0.04]


def load_intrinsics(distortion):
    return load_recipe(view={"intrinsics": PINHOLE | {"distortion": distortion}}).view.intrinsics


@pytest.mark.parametrize("coefficient_count", [4, 5, 8, 12, 14])
def test_rays_invert_opencv_projection(coefficient_count):
    distortion = COEFFICIENTS[:coefficient_count]
    camera = Camera((144, 110), np.zeros(3), np.eye(3), 300, intrinsics=load_intrinsics(distortion))
    pixels = camera.get_pixel_grid(9, 7)
    _, directions = camera.generate_rays(pixels)
    camera_matrix = np.array([[300.0, 0, 70], [0, 310, 52], [0, 0, 1]])
    projected_pixels, _ = cv2.projectPoints(directions, np.zeros(3), np.zeros(3), camera_matrix, np.array(distortion))
    np.testing.assert_allclose(projected_pixels[:, 0], pixels, atol=0.01)
    np.testing.assert_allclose(camera.project_points(directions), pixels, atol=0.01)


@pytest.mark.parametrize("shape", [(5,), (1, 5), (5, 1)])
@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist], ids=["array", "list"])
def test_distortion_accepts_opencv_vector_shapes(shape, convert):
    distortion = convert(np.reshape(COEFFICIENTS[:5], shape))
    assert load_intrinsics(distortion).distortion == tuple(COEFFICIENTS[:5])


@pytest.mark.parametrize(
    ("distortion", "expected_message"),
    [([0.0] * 9, "got 9"), ([0.0] * 15, "got 15"), (np.eye(3).tolist(), r"shape \(3, 3\)"), ([[0.1], 0.2], "number")],
)
def test_invalid_distortion_is_rejected(distortion, expected_message):
    with pytest.raises(InputError, match=f"distortion: .*{expected_message}"):
        load_intrinsics(distortion)


def test_non_invertible_lens_is_rejected():
    camera = Camera((1440, 1100), np.zeros(3), np.eye(3), 300, intrinsics=load_intrinsics([-0.9]))
    with pytest.raises(InputError, match="cannot be inverted over a frame of 1440×1100"):
        _ = camera.undistorted
