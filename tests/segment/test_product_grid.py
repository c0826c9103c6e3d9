import cv2
import numpy as np
import pytest

from scratchforge import InputError
from scratchforge.segment.product_grid import find_products, parse_layout


def make_frame(rows=(), columns=(), intensity=30, width_px=8):
    """Return a 400×600 surface with straight bands centred on `rows` and `columns`."""
    image = np.full((400, 600), 110.0)
    for row in rows:
        image[row - width_px // 2 : row + width_px // 2] = intensity
    for column in columns:
        image[:, column - width_px // 2 : column + width_px // 2] = intensity
    return image


def find_boundaries(image, defect_mask=None):
    """Return the interior row and column boundaries that `--products auto` finds, after adding sensor noise."""
    noisy_image = np.random.default_rng(0).normal(image, 4).clip(0, 255).astype(np.uint8)
    products = find_products(
        noisy_image[..., None], None, np.zeros(image.shape, bool) if defect_mask is None else defect_mask
    )
    return sorted({product.top for product in products} - {0}), sorted({product.left for product in products} - {0})


@pytest.mark.parametrize("angle_deg", [0, -1.5])
@pytest.mark.parametrize("width_px", [2, 8, 40])
@pytest.mark.parametrize(
    ("rows", "columns", "intensity"),
    [([200], [150, 400], 30), ([200], [150, 400], 240), ([], [220], 30), ([], [200, 400], 240), ([200], [], 240)],
)
def test_gaps_are_found(rows, columns, intensity, width_px, angle_deg):
    rotation = cv2.getRotationMatrix2D((300, 200), angle_deg, 1)
    image = make_frame(rows, columns, intensity, width_px)
    image = cv2.warpAffine(image, rotation, (600, 400), borderMode=cv2.BORDER_REPLICATE)
    actual_rows, actual_columns = find_boundaries(image)
    assert actual_rows == pytest.approx(rows, abs=2)
    assert actual_columns == pytest.approx(columns, abs=2)


@pytest.mark.parametrize("shape", [(400, 600), (1, 1), (3, 2000)])
def test_uniform_surface_is_one_product(shape):
    assert find_boundaries(np.full(shape, 110.0)) == ([], [])


@pytest.mark.parametrize("intensity", [30, 240])
@pytest.mark.parametrize("columns", [[300], [120], [120, 190]])
def test_predicted_scratch_across_frame_is_not_a_gap(intensity, columns):
    image = make_frame(columns=columns, intensity=intensity)
    assert find_boundaries(image, image != 110) == ([], [])


@pytest.mark.parametrize("contrast", [-90, 120])
@pytest.mark.parametrize("seed", range(4))
def test_undetected_scratch_of_varying_contrast_is_not_a_gap(contrast, seed):
    image = make_frame()
    knots = np.random.default_rng(seed).uniform(0.5, 1, 20)
    image[197:203] += contrast * np.interp(np.linspace(0, 19, 600), range(20), knots)
    assert find_boundaries(image) == ([], [])


@pytest.mark.parametrize("intensity", [30, 240])
def test_undetected_scratch_of_varying_width_is_not_a_gap(intensity):
    half_widths = 5 + 1.5 * np.sin(np.arange(600) / 30)
    image = np.where(np.abs(np.arange(400)[:, None] - 200) < half_widths, intensity, 110)
    assert find_boundaries(image) == ([], [])


@pytest.mark.parametrize("scratch_intensity", [60, 240])
def test_scratch_across_grid_adds_no_boundary(scratch_intensity):
    image = make_frame([200], [150, 400])
    image[:, 280:284] = scratch_intensity
    assert find_boundaries(image, image == scratch_intensity) == ([200], [150, 400])


def test_grid_is_found_if_model_predicts_its_gaps_as_defects():
    image = make_frame([200], [150, 400])
    assert find_boundaries(image, image == 30) == ([200], [150, 400])


def test_parse_layout():
    assert [parse_layout(text) for text in ("2x3", "2 × 3", "2X3", " Auto")] == [(2, 3), (2, 3), (2, 3), None]
    with pytest.raises(InputError, match="ROWSxCOLUMNS"):
        parse_layout("0x3")
