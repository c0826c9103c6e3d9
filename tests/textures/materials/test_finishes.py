import cv2
import numpy as np
import pytest

from scratchforge.textures import Finish
from scratchforge.textures.materials.finishes import NAMED_FINISHES, build_finish_maps
from scratchforge.textures.materials.patterns import generate_pattern


def test_colour_and_roughness_do_not_change_normal_map():
    finish = NAMED_FINISHES["brushed"]
    original_maps = build_finish_maps(finish, 64)
    modified_maps = build_finish_maps(finish.replace(colour=0.1, roughness=0.8, metallic=0), 64)
    assert np.array_equal(original_maps.normal_roughness[..., :2], modified_maps.normal_roughness[..., :2])
    assert modified_maps.normal_roughness[..., 2].mean() == pytest.approx(0.8, abs=0.02)


def test_normal_map_uses_opengl_convention(tmp_path):
    red, green, blue = 191, 191, 255  # The direction (0.5, 0.5, 1), which points right and up.
    cv2.imwrite(str(tmp_path / "normal.png"), np.full((8, 8, 3), (blue, green, red), np.uint8))
    maps = build_finish_maps(Finish(name="custom", normal_map=tmp_path / "normal.png"), 32)
    np.testing.assert_allclose(maps.normal_roughness[0, 0, :2], (0.5, -0.5), atol=0.01)


def test_brushed_pattern_slopes_are_mostly_across_grain():
    slope_along, slope_across, _ = generate_pattern("brushed").std(axis=(0, 1))
    assert slope_across > 10 * slope_along
