import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scratchforge.procedural import DefectHint, ProceduralGenerator, add_defects


def add_defects_to_uniform_image(seed, region=None, hint=None):
    image = np.full((1, 96, 96), 120, np.float32)
    region = np.ones((96, 96), np.float32) if region is None else region
    label_mask = add_defects(np.random.default_rng(seed), image, region, 0.6, 1, hint)
    return image[0] - 120, label_mask


@given(seed=st.integers(0, 2**31), index=st.integers(0, 10**9), side_px=st.sampled_from([64, 96, 160]))
def test_sample_depends_only_on_seed_and_index(seed, index, side_px):
    image, mask, _ = ProceduralGenerator(side_px, seed).generate(index).labelled
    other_image = ProceduralGenerator(side_px, seed).generate(index + 1).labelled.image
    repeated_image, repeated_mask, _ = ProceduralGenerator(side_px, seed).generate(index).labelled
    assert (image.dtype, image.shape[:2], mask.dtype, mask.shape) == (np.uint8, (side_px,) * 2, bool, (side_px,) * 2)
    assert np.array_equal(image, repeated_image) and np.array_equal(mask, repeated_mask)
    assert not np.array_equal(image, other_image)


def test_stream_has_grey_colour_clean_and_defective_samples():
    samples = [ProceduralGenerator(96).generate(index).labelled for index in range(60)]
    assert np.mean([sample.image.shape[2] == 1 for sample in samples]) == pytest.approx(0.5, abs=0.2)
    assert np.mean([sample.mask.any() for sample in samples]) == pytest.approx(0.72, abs=0.18)


@given(seed=st.integers(0, 2**31))
def test_intensity_change_is_concentrated_in_label_mask(seed):
    intensity_change, label_mask = add_defects_to_uniform_image(seed)
    dilated_mask = cv2.dilate(label_mask.view(np.uint8), np.ones((7, 7))) > 0
    assert np.square(intensity_change[~dilated_mask]).sum() <= 0.05 * np.square(intensity_change).sum()
    assert not label_mask.any() or np.abs(intensity_change[label_mask]).max() > 2


@given(seed=st.integers(0, 2**31))
def test_defects_are_confined_to_region(seed):
    region = np.zeros((96, 96), np.float32)
    region[:, 48:] = 1
    intensity_change, label_mask = add_defects_to_uniform_image(seed, region)
    assert not label_mask[:, :46].any()
    assert not intensity_change[:, :38].any()


@pytest.mark.parametrize("hint", [DefectHint(4, True), DefectHint(20, False)])
def test_hint_sets_width_and_polarity(hint):
    samples = [add_defects_to_uniform_image(seed, hint=hint) for seed in range(30)]
    samples = [(intensity_change, label_mask) for intensity_change, label_mask in samples if label_mask.any()]
    widths = [2 * cv2.distanceTransform(label_mask.view(np.uint8), cv2.DIST_L2, 5).max() for _, label_mask in samples]
    assert hint.width_px * 0.7 < np.median(widths) < hint.width_px * 1.8
    is_bright = np.array([intensity_change[label_mask].mean() > 0 for intensity_change, label_mask in samples])
    assert np.mean(is_bright == hint.is_bright) > 0.65
