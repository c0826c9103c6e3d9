import numpy as np
import pytest

from scratchforge import InputError
from scratchforge.segment.preprocessing import Preprocessing


@pytest.mark.parametrize(
    ("settings", "expected_shape"),
    [
        ({"scale": 0.5}, (40, 60)),
        ({"scale": 3}, (240, 360)),
        ({"scale": 0.001}, (1, 1)),
        ({"scale": 2, "crop_px": 100}, (160, 200)),
        ({"scale": 2, "resize_px": 32}, (32, 32)),
    ],
)
def test_image_and_label_are_resized_to_same_shape(settings, expected_shape):
    preprocessing = Preprocessing.parse(settings)
    assert preprocessing.apply_to_image(np.zeros((80, 120, 3), np.uint8), 1).shape == (*expected_shape, 1)
    assert preprocessing.apply_to_label(np.zeros((80, 120, 2), np.uint8)).shape == (*expected_shape, 2)


@pytest.mark.parametrize("scale", [0.5, 1, 1.5, 4])
def test_restore_geometry_inverts_scale(scale):
    label = np.zeros((80, 120, 1), np.uint8)
    label[20:26, 30:90] = 255
    preprocessing = Preprocessing(scale=scale, crop_px=100)
    probabilities = preprocessing.apply_to_label(label)[..., 0].astype(np.float32) / 255
    assert np.array_equal(preprocessing.restore_geometry(probabilities, label.shape) > 0.5, label[..., 0] > 0)


@pytest.mark.parametrize("scale", [0, 4.1])
def test_scale_outside_range_is_rejected(scale):
    with pytest.raises(InputError, match="scale"):
        Preprocessing.parse({"scale": scale})
