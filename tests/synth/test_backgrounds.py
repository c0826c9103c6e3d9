import cv2
import numpy as np
import pytest

from scratchforge import InputError
from scratchforge.data import open_dataset
from scratchforge.data.dataset import open_backgrounds
from scratchforge.synth.backgrounds import BackgroundSampler


@pytest.mark.parametrize(("side_px", "inpaint"), [(96, True), (24, False)])
def test_crops_exclude_labelled_scratches_and_keep_grain(photos, side_px, inpaint):
    sampler = BackgroundSampler(open_dataset(photos).items, (side_px, side_px), inpaint=inpaint)
    rng = np.random.default_rng(0)
    crops = np.array([sampler.sample_crop(rng) for _ in range(12)])
    assert crops.max() < 140  # The scratches have an intensity of 170.
    assert crops.mean() == pytest.approx(110, abs=1)
    assert crops.std() == pytest.approx(5, rel=0.1)


def test_crop_larger_than_every_image_is_rejected(grey_backgrounds):
    with pytest.raises(InputError, match="no image has a scratch-free area of 200×64 px"):
        BackgroundSampler(open_backgrounds(grey_backgrounds).items, (200, 64))


def test_new_sampler_reads_replaced_file(tmp_path):
    for intensity in (50, 200):
        cv2.imwrite(str(tmp_path / "image.png"), np.full((40, 40), intensity, np.uint8))
        sampler = BackgroundSampler(open_backgrounds(tmp_path).items, (32, 32))
        assert sampler.sample_crop(np.random.default_rng(0)).mean() == intensity
