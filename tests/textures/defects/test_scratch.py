import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from scratchforge.textures import Scratch
from scratchforge.textures.defects.scratch import resample_path

HORIZONTAL_PATH = resample_path(np.array([(10.0, 32), (90, 32)]))


@given(st.floats(2, 20), st.floats(0.02, 0.6))
def test_cross_section_matches_gaussian_of_paper(width_px, edge_level):
    across = np.linspace(-width_px / 2, width_px / 2, 21)
    scratch = Scratch(HORIZONTAL_PATH, width_px, contrast=10, edge_level=edge_level)
    depth = scratch.compute_cross_section(np.full(21, 40.0), across).depth
    sigma = width_px / np.sqrt(-8 * np.log(edge_level))
    np.testing.assert_allclose(depth, np.exp(-(across**2) / (2 * sigma**2)), atol=1e-6)


@given(st.floats(1, 20), st.floats(0.02, 0.7), st.sampled_from(["straight", "tapered", "broken", "scuff"]))
def test_depth_is_zero_at_reach(width_px, edge_level, style):
    scratch = Scratch(HORIZONTAL_PATH, width_px, contrast=10, style=style, edge_level=edge_level, variation=0.3)
    depth = scratch.compute_cross_section(np.arange(81.0), np.full(81, scratch.reach_px)).depth
    assert not depth.any()
