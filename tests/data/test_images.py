import hashlib
import subprocess
import sys

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from scratchforge import InputError
from scratchforge.data.images import (
    compute_image_hashes,
    decode_image,
    hash_image,
    list_pages,
    open_image_file,
    read_image,
    to_float_image,
)

RNG = np.random.default_rng(0)
GREY = RNG.integers(0, 256, (40, 48), np.uint8)
RGB_16_BIT = RNG.integers(0, 65536, (20, 30, 3), np.uint16)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("a.png", GREY),
        ("a.BMP", GREY),
        ("a.pgm", GREY),
        ("a.webp", GREY),
        ("a.tif", GREY),
        ("rgb.png", np.dstack([GREY] * 3)),
        ("rgba.png", np.dstack([GREY] * 3 + [np.full_like(GREY, 255)])),
        ("16_bit.tif", GREY.astype(np.uint16) * 257),
        ("16_bit.pgm", GREY.astype(np.uint16) * 257),
        ("12_bit.png", np.rint(GREY / 255 * 4095).astype(np.uint16)),
    ],
)
def test_read_image_gives_same_intensities_for_each_format(tmp_path, name, pixels):
    cv2.imwrite(str(tmp_path / name), pixels)
    np.testing.assert_allclose(to_float_image(read_image(tmp_path / name)), GREY[..., None], atol=0.1)


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits"])
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_planar_and_white_is_zero_tiff_are_decoded(tmp_path, compression, byte_order, dtype):
    expected = RGB_16_BIT.astype(dtype)
    options = {"compression": compression, "byteorder": byte_order}
    planes = expected.transpose(2, 0, 1)
    tifffile.imwrite(tmp_path / "planar.tif", planes, photometric="rgb", planarconfig="separate", **options)
    tifffile.imwrite(tmp_path / "inverted.tif", ~expected[..., 0], photometric="miniswhite", **options)
    assert np.array_equal(read_image(tmp_path / "planar.tif"), expected)
    assert np.array_equal(read_image(tmp_path / "inverted.tif"), expected[..., :1])


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("name", "factor"), [("a.png", np.uint8(1)), ("a.tif", np.uint8(1)), ("a.tif", np.uint16(257))]
)
def test_orientation_matches_pillow(tmp_path, orientation, name, factor):
    reference = Image.fromarray(GREY)
    reference.getexif()[0x0112] = orientation
    Image.fromarray(GREY * factor).save(tmp_path / name, exif=reference.getexif())
    assert np.array_equal(to_float_image(read_image(tmp_path / name))[..., 0], ImageOps.exif_transpose(reference))


@pytest.mark.parametrize("suffix", [".tif", ".gif", ".webp", ".png"])
def test_each_page_is_decoded(tmp_path, suffix):
    pages = [GREY, GREY[::-1], 255 - GREY]
    first_page, *other_pages = map(Image.fromarray, pages)
    first_page.save(path := tmp_path / f"a{suffix}", save_all=True, append_images=other_pages, lossless=True)
    assert np.array_equal([decode_image(path, page_index=index)[..., 0] for index in list_pages(path)], pages)


def test_tiff_thumbnail_is_not_a_page(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        writer.write(GREY)
        writer.write(GREY[::4, ::4], subfiletype=1)
        writer.write(GREY)
    assert list_pages(tmp_path / "a.tif") == [0, 2]


@pytest.mark.parametrize(
    "options", [{"truncate": True}, {"volumetric": True, "tile": (1, 16, 16)}, {"planarconfig": "separate"}]
)
def test_tiff_with_several_images_in_one_page_is_rejected(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([GREY] * 5), photometric="minisblack", **options)
    with pytest.raises(InputError, match="several images in one TIFF page"):
        list_pages(tmp_path / "a.tif")


def test_tiff_with_missing_pages_is_rejected(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.stack([GREY] * 5))
    path.write_bytes(path.read_bytes()[: 2 * GREY.size])
    with pytest.raises(InputError, match="truncated"):
        list_pages(path)


@pytest.mark.parametrize(("suffix", "dtype"), [(".png", "u1"), (".jpg", "u1"), (".tif", "u1"), (".tif", "u2")])
def test_truncated_file_is_rejected(tmp_path, suffix, dtype):
    content = cv2.imencode(suffix, np.tile(GREY, (4, 4)).astype(dtype))[1].tobytes()
    (path := tmp_path / f"a{suffix}").write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match="truncated"):
        read_image(path)


@pytest.mark.filterwarnings("error")
def test_pixel_limit_is_applied_to_header(tmp_path):
    for side in (12_000, 13_000, 20_000):
        (tmp_path / f"{side}.pgm").write_bytes(f"P5 {side} {side} 255 ".encode())
    with open_image_file(tmp_path / "12000.pgm") as file:
        assert file.size == (12_000, 12_000)
    for side in (13_000, 20_000):
        with pytest.raises(InputError, match="160,000,000"):
            read_image(tmp_path / f"{side}.pgm")


def test_import_does_not_change_pillow_pixel_limit():
    code = (
        "from PIL import Image as i; n = i.MAX_IMAGE_PIXELS; import scratchforge.data; print(i.MAX_IMAGE_PIXELS == n)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True\n"


def test_values_above_bit_depth_are_rejected(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), RGB_16_BIT)
    with pytest.raises(InputError, match=r"a\.png.*exceed 12 bits.*--bit-depth"):
        read_image(tmp_path / "a.png", bit_depth=12)


@pytest.mark.parametrize(("corner_value", "released_shift"), [(0, 4), (4100, 8)])
def test_image_hashes_include_released_hash(tmp_path, corner_value, released_shift):
    image = GREY.astype(np.uint16) * 4
    image[0, 0] = corner_value
    cv2.imwrite(str(path := tmp_path / "a.png"), image)
    released_hash = hashlib.sha256((image >> released_shift).astype(np.uint8).tobytes()).hexdigest()[:16]
    assert {released_hash, hash_image(read_image(path, bit_depth=10))} <= compute_image_hashes(path)
