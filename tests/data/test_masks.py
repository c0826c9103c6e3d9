import numpy as np
import pytest
from PIL import Image, ImageOps

from scratchforge import InputError
from scratchforge.data.mask_files import apply_orientation
from scratchforge.data.masks import read_mask


def create_palette_image(indices, palette):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(palette)
    return image


MASK_ENCODERS = {
    "ones.png": lambda binary_mask: binary_mask,
    "bilevel.png": lambda binary_mask: Image.fromarray(binary_mask > 0),
    "palette.png": lambda binary_mask: create_palette_image(binary_mask, [0, 0, 0, 128, 0, 0]),
    "reordered_palette.png": lambda binary_mask: create_palette_image(1 - binary_mask, [255, 255, 255, 0, 0, 0]),
    "black_palette.png": lambda binary_mask: create_palette_image(binary_mask, [0, 0, 0, 0, 0, 0]),
    "viridis_palette.png": lambda binary_mask: create_palette_image(binary_mask, [68, 1, 84, 253, 231, 37]),
    "palette.gif": lambda binary_mask: create_palette_image(binary_mask, [0, 0, 0, 255, 255, 255]),
    "blue.png": lambda binary_mask: np.dstack([binary_mask * 255, binary_mask * 0, binary_mask * 0]),
    "black_on_transparent.png": lambda binary_mask: np.dstack([binary_mask * 0] * 3 + [binary_mask * 100]),
    "white_with_alpha.png": lambda binary_mask: np.dstack([binary_mask * 0 + 255] * 3 + [binary_mask * 255]),
    "lossy.jpg": lambda binary_mask: binary_mask * 255,
    "grey16.png": lambda binary_mask: binary_mask.astype(np.uint16) * 65535,
    "rgb16.png": lambda binary_mask: np.dstack([binary_mask] * 3).astype(np.uint16),
    "rgb16.tif": lambda binary_mask: np.dstack([binary_mask] * 3).astype(np.uint16),
    "float.tif": lambda binary_mask: binary_mask.astype(np.float32),
    "int32.tif": lambda binary_mask: Image.fromarray(binary_mask.astype(np.int32)),
}


@pytest.mark.parametrize("name", MASK_ENCODERS)
def test_each_mask_file_format_decodes_to_same_mask(name, write_files, load_masks, image, scratch):
    directory = write_files({f"images/{name.split('.')[0]}.png": image})
    write_files({f"masks/{name}": MASK_ENCODERS[name](scratch.astype(np.uint8))})
    assert np.array_equal(read_mask(directory / "masks" / name), scratch)
    assert np.array_equal(*load_masks(directory).values(), scratch)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_matches_pillow(orientation, write_files, scratch):
    stored_image = Image.fromarray(scratch.astype(np.uint8) * 255)
    stored_image.getexif()[0x0112] = orientation
    path = write_files({"mask.png": stored_image}) / "mask.png"
    expected = np.asarray(ImageOps.exif_transpose(Image.open(path))) > 0
    assert np.array_equal(apply_orientation(scratch, orientation), expected)
    assert np.array_equal(read_mask(path), expected)


def test_jpeg_of_small_ids_is_rejected(write_files, scratch):
    directory = write_files({"mask.jpg": scratch.astype(np.uint8) * 3})
    with pytest.raises(InputError, match="save the mask as PNG"):
        read_mask(directory / "mask.jpg")


def test_rewritten_mask_is_decoded_again(tmp_path):
    path = tmp_path / "mask.png"
    for row in (3, 9):
        expected = np.zeros((16, 16), bool)
        expected[row] = True
        Image.fromarray(expected * np.uint8(255)).save(path)
        assert np.array_equal(read_mask(path), expected)
