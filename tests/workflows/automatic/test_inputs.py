import shutil

import cv2
import numpy as np
import pytest

from scratchforge.workflows.automatic.inputs import InputImages


def select_validation_names(photos, clean=None, seed=0):
    return [item.name for item in InputImages.load(photos, clean).select_validation_items(seed)]


@pytest.mark.parametrize(("photo_count", "expected_count"), [(3, 0), (4, 1), (13, 3), (70, 12)])
def test_validation_count_is_20_percent_capped_at_12(make_photos, photo_count, expected_count):
    assert len(select_validation_names(make_photos(photo_count))) == expected_count


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_validation_split_excludes_copy_of_clean_photograph(photos, tmp_path, suffix):
    copied_name, _ = select_validation_names(photos)
    cv2.imwrite(str(tmp_path / f"copy{suffix}"), cv2.imread(str(photos / "images" / copied_name), cv2.IMREAD_UNCHANGED))
    validation_names = select_validation_names(photos, clean=tmp_path)
    assert validation_names
    assert copied_name not in validation_names


def test_masks_in_clean_directory_are_not_listed_as_images(photos, make_photos, tmp_path):
    labelled_directory = make_photos(2, seed=9)
    for index in range(2):
        shutil.copy(labelled_directory / f"images/{index}.png", tmp_path / f"{index}.png")
        shutil.copy(labelled_directory / f"masks/{index}.png", tmp_path / f"{index}_mask.png")
    clean_items = InputImages.load(photos, tmp_path).clean_items
    assert [(item.name, item.load().mask.any()) for item in clean_items] == [("0.png", True), ("1.png", True)]


def test_dark_clean_photographs_use_bit_depth_of_labelled_photographs(make_photos):
    photos = make_photos(2, level=110)
    clean_directory = make_photos(2, level=30, contrast=0, seed=1) / "images"
    for path in [*photos.glob("images/*"), *clean_directory.iterdir()]:
        cv2.imwrite(str(path), cv2.imread(str(path), cv2.IMREAD_UNCHANGED).astype(np.uint16) * 16)
    images = InputImages.load(photos, clean_directory)
    assert images.bit_depth == 12
    assert images.clean_items[0].load().image.mean() / 257 == pytest.approx(30, abs=1)
