from dataclasses import dataclass

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from scratchforge.measure import find_regions
from scratchforge.textures import Scratch
from scratchforge.textures.defects.rasterize import rasterize_scratch
from scratchforge.textures.defects.scratch import CrossSection, resample_path

HORIZONTAL_PATH = resample_path(np.array([(10.0, 32), (90, 32)]))


@dataclass
class RampDefect:
    """A `Defect` that is not a `Scratch`. Its depth equals the distance along its path."""

    path_px: np.ndarray
    width_px: float = 3
    reach_px: float = 5

    def compute_cross_section(self, along, across):
        return CrossSection(along, across, along)

    def compute_label_mask(self, along, across):
        return (across >= 0) & (across < self.width_px)


def test_flat_profile_fills_mask():
    depth, mask = rasterize_scratch(Scratch(HORIZONTAL_PATH, width_px=7, contrast=10, profile="flat"), (64, 100))
    assert np.array_equal(depth == 1, mask)
    assert np.flatnonzero(mask[:, 50]).tolist() == list(range(29, 36))


def test_rasterizer_passes_path_coordinates_to_any_defect():
    depth, mask = rasterize_scratch(RampDefect(HORIZONTAL_PATH), (64, 100))
    assert depth[32, 10:91].tolist() == list(range(81))
    assert np.flatnonzero(mask[:, 50]).tolist() == [32, 33, 34]


@given(st.floats(0, np.pi))
def test_hairline_mask_is_connected(angle):
    offset = 25 * np.array([np.cos(angle), np.sin(angle)])
    path_px = resample_path(31.7 + np.array([-offset, offset]))
    _, mask = rasterize_scratch(Scratch(path_px, width_px=0.3, contrast=10), (64, 64))
    assert len(list(find_regions(mask))) == 1
