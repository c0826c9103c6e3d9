from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scratchforge.textures.defects.abrasion import sample_gouge, sample_scuff
from scratchforge.textures.defects.crack import sample_crack
from scratchforge.textures.defects.outlined import OutlinedDefect, integrate_headings
from scratchforge.textures.defects.rasterize import rasterize_scratch

SEEDS = st.integers(0, 2**31)


def rasterize_centred_defect(defect):
    return rasterize_scratch(replace(defect, path_px=defect.path_px + 128), (256, 256))


def test_uniform_defect_matches_closed_form():
    half_widths = np.array([[3.5] * 101, [6.5] * 101])
    depth, mask = rasterize_centred_defect(OutlinedDefect(integrate_headings(np.zeros(101)), half_widths, np.ones(101)))
    assert np.flatnonzero(mask[:, 128]).tolist() == list(range(125, 135))
    assert depth[128:135, 128] == pytest.approx(np.exp(-1.6 * (np.arange(7) / 6.5) ** 2), abs=1e-5)


@given(seed=SEEDS, width_px=st.floats(1.3, 8), direction=st.floats(0, 6.28))
def test_crack_with_branches_is_one_component(seed, width_px, direction):
    branches = sample_crack(np.random.default_rng(seed), 110, width_px, direction)
    mask = np.any([rasterize_centred_defect(branch)[1] for branch in branches], axis=0)
    assert cv2.connectedComponents(mask.view(np.uint8))[0] == 2
    assert np.linalg.norm(np.diff(branches[0].path_px, axis=0), axis=1) == pytest.approx(1)


@pytest.mark.parametrize("sample_defect", [sample_gouge, sample_scuff])
@given(seed=SEEDS)
def test_wide_defect_has_requested_size_and_direction(sample_defect, seed):
    _, mask = rasterize_centred_defect(sample_defect(np.random.default_rng(seed), 120, 24, 0))
    _, _, length_px, height_px = cv2.boundingRect(mask.view(np.uint8))
    assert 110 < length_px < 155 and height_px < 70
    assert 0.35 < mask.sum() / (120 * 24) < 1.6
