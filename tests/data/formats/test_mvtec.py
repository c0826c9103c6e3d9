import pytest

from scratchforge.data.dataset import list_labelled_images, open_backgrounds


@pytest.fixture
def mvtec_directory(write_files, image, scratch, dent):
    files = {f"{directory}/0.png": image for directory in ("train/good", "test/good", "test/scratch", "test/dent")}
    return write_files(files | {"ground_truth/scratch/0_mask.png": scratch, "ground_truth/dent/0_mask.png": dent})


def test_images_of_other_classes_are_excluded(mvtec_directory, count_pixels):
    assert count_pixels(mvtec_directory, "scratch") == {"good_0": 0, "scratch_0": 400}


def test_backgrounds_are_the_training_images(mvtec_directory):
    assert [item.image for item in open_backgrounds(mvtec_directory).items] == [mvtec_directory / "train/good/0.png"]


def test_list_labelled_images_does_not_require_class(mvtec_directory):
    assert [item.stem for item in list_labelled_images(mvtec_directory)] == ["dent_0", "good_0", "scratch_0"]
