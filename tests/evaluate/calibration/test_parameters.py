import pytest

from scratchforge.evaluate.calibration.parameters import get_search_range
from scratchforge.scenes import load_recipe

THIN_SCRATCHES = {"photographs": [[{"width_px": 1.5, "length_px": 200, "contrast": 20, "direction_deg": 0}]]}


@pytest.mark.parametrize(
    ("recipe_keys", "expected_max_blur_px"),
    [
        ({}, 2.5),
        ({"scratches": THIN_SCRATCHES}, 0.6),
        ({"scratches": THIN_SCRATCHES, "sensor": {"blur_px": (1, 2)}}, 2),
    ],
)
def test_scratch_width_bounds_blur_unless_recipe_sets_it(recipe_keys, expected_max_blur_px):
    _, max_blur_px = get_search_range(load_recipe(**recipe_keys), "sensor.blur_px")
    assert max_blur_px == pytest.approx(expected_max_blur_px)
