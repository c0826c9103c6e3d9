import numpy as np
import pytest

from scratchforge.evaluate.calibration.scratch_matching import match_scratch_appearance, match_scratch_ranges
from scratchforge.render import render
from scratchforge.scenes import load_recipe
from scratchforge.textures import fit

PLATE_SETTINGS = {
    "part": "plate",
    "size": 160,
    "quality": "draft",
    "clean_share": 0,
    "finishes": ["coated"],
    "lights": {"rigs": ["dome"]},
    "blemishes": {"marks": 0, "stain": 0},
}
THIN_DARK_SCRATCHES = {"width_px": (2, 3), "contrast": (15, 30), "bright_share": 0, "count": 2}


@pytest.fixture(scope="module")
def statistics(tmp_path_factory):
    directory = tmp_path_factory.mktemp("thin")
    return fit(render(out=directory, count=10, seed=5, scratches=THIN_DARK_SCRATCHES, **PLATE_SETTINGS).out)


def test_lens_blur_is_removed_from_thin_scratch_profile(statistics):
    recipe = load_recipe(scratches=statistics.to_dict(exclude_unset=True), **PLATE_SETTINGS)
    assert statistics.is_thin
    assert statistics.edge_level > 0.3
    expected_edge_level = load_recipe().scratches.edge_level
    assert match_scratch_appearance(recipe).scratches.edge_level == pytest.approx(expected_edge_level, abs=0.07)


def test_matched_ranges_recover_width_contrast_and_polarity(statistics):
    scratches = match_scratch_ranges(load_recipe(**PLATE_SETTINGS), statistics).scratches
    assert not scratches.photographs
    assert scratches.bright_share < 0.1
    assert scratches.width_px == pytest.approx(THIN_DARK_SCRATCHES["width_px"], abs=0.7)
    assert np.mean(scratches.contrast) == pytest.approx(np.mean(THIN_DARK_SCRATCHES["contrast"]), rel=0.35)
