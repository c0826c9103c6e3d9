import numpy as np
import pytest
from PIL import Image

from scratchforge import InputError
from scratchforge.data import open_dataset
from scratchforge.data.mask_files import apply_orientation, encode_upright_mask


def add_orientation(pixels, orientation):
    image = Image.fromarray(pixels.astype(np.uint8))
    image.getexif()[0x0112] = orientation
    return image


@pytest.mark.parametrize("is_upright", [False, True])
@pytest.mark.parametrize("orientation", [2, 3, 6, 8])
def test_mask_aligns_with_rotated_image(orientation, is_upright, write_files, image, scratch):
    stored_mask = scratch & (np.arange(128) < 50)
    photograph = add_orientation(image + 60 * stored_mask, orientation)
    mask = apply_orientation(stored_mask, orientation) if is_upright else stored_mask
    directory = write_files({"images/a.jpg": photograph, "masks/a.png": mask})
    labelled_image = open_dataset(directory).items[0].load()
    assert np.array_equal(labelled_image.mask, labelled_image.image[..., 0] > 140)


def test_180_degree_rotation_follows_label_orientation_of_90_degree_images(write_files, load_masks, image, scratch):
    files = {"images/a.jpg": add_orientation(image, 3), "images/b.jpg": add_orientation(image, 6)}
    masks = load_masks(write_files(files | {"masks/a.png": scratch, "masks/b.png": scratch}))
    assert np.array_equal(masks["a"], np.rot90(scratch, 2))
    assert np.array_equal(masks["b"], np.rot90(scratch, -1))


def test_invisible_scratch_under_180_degree_rotation_is_ambiguous(write_files, load_masks, image, scratch):
    directory = write_files({"images/a.jpg": add_orientation(image, 3), "masks/a.png": scratch})
    with pytest.raises(InputError, match=r"a\.jpg has the EXIF orientation 3"):
        open_dataset(directory)
    write_files({"masks/a.png": encode_upright_mask(scratch)})
    assert np.array_equal(load_masks(directory)["a"], scratch)


def test_coco_image_size_determines_label_orientation(write_files, load_masks, image, scratch):
    document = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 128, "height": 96}],
        "categories": [{"id": 1, "name": "scratch"}],
        "annotations": [{"image_id": 1, "category_id": 1, "segmentation": [[10, 20, 110, 20, 110, 24, 10, 24]]}],
    }
    directory = write_files({"a.jpg": add_orientation(image, 6), "coco.json": document})
    assert np.array_equal(load_masks(directory)["a"], np.rot90(scratch, -1))
