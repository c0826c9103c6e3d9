"""Listing, decoding, converting and encoding images. An image is uint8 or uint16, H×W×1 or H×W×3 (RGB)."""

import hashlib
import os
import threading
import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from scratchforge.data.pixel_range import BIT_DEPTHS, estimate_bit_depth, get_max_value, scale_to_full_range
from scratchforge.data.tiff import decode_16_bit_page, is_16_bit_page, list_tiff_pages, open_tiff
from scratchforge.runtime.errors import InputError

IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".tif", ".tiff"),
    *(".webp", ".gif", ".avif", ".jp2", ".pbm", ".pgm", ".ppm", ".pnm"),
)
IMAGE_FORMAT_NAMES = "PNG, JPEG, BMP, TIFF, WebP, GIF, AVIF, JPEG 2000 or Netpbm"
MAX_PIXELS = 160_000_000
# Highlights may exceed a bit depth that was inferred from darker images. A larger fraction raises InputError.
_MAX_CLIPPED_FRACTION = 0.1
_UINT16_PER_UINT8 = 257  # 65535 / 255
_HASH_LENGTH = 16
_DECODE_FLAGS = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PNG_SIGNATURE = b"\x89PNG"
_PNG_BIT_DEPTH_OFFSET = 24
_ALWAYS_8_BIT_SIGNATURES = (b"\xff\xd8", b"BM", b"GIF8", b"RIFF")  # JPEG, BMP, GIF, WebP
_WARNING_FILTER_LOCK = threading.Lock()  # warnings.catch_warnings is not thread-safe.


def list_images(directory: Path) -> list[Path]:
    """Return the image files directly in `directory`, sorted by name. Hidden files are omitted."""
    names = sorted(os.listdir(directory))  # noqa: PTH208 - sorting strings is much faster than sorting paths
    return [directory / name for name in names if name.lower().endswith(IMAGE_SUFFIXES) and not name.startswith(".")]


def find_images(source: Path) -> list[Path]:
    """Return `[source]` for a file, or the images in `source/images` if it exists, or else those in `source`.

    Raises:
        InputError: If `source` does not exist or contains no image.
    """
    if not source.exists():
        raise InputError(f"{source}: no such file or directory")
    if source.is_file():
        return [source]
    paths = list_images(source / "images" if (source / "images").is_dir() else source)
    if not paths:
        raise InputError(f"{source}: contains no {IMAGE_FORMAT_NAMES} images")
    return paths


def _require_pixel_limit(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"{path}: {width}×{height} is over the limit of {MAX_PIXELS:,} pixels")


def _read_signature(path: Path) -> bytes:
    """Return the first bytes of `path`, which identify its format regardless of its suffix."""
    try:
        with path.open("rb") as file:
            return file.read(_PNG_BIT_DEPTH_OFFSET + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def open_image_file(path: Path) -> Image.Image:
    """Open an image with Pillow, without decoding it. The caller must close the returned image.

    Raises:
        InputError: If the file is not an image, or has more than `MAX_PIXELS` pixels.
    """
    try:
        # Pillow warns from 89 megapixels, which is below MAX_PIXELS.
        with _WARNING_FILTER_LOCK, warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            file = Image.open(path)
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{path}: is over the limit of {MAX_PIXELS:,} pixels, or over Pillow's limit: {error}"
        ) from error
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or 'not a readable image'}") from error
    try:
        _require_pixel_limit(path, file.width, file.height)
    except InputError:
        file.close()
        raise
    return file


def list_pages(path: Path) -> list[int]:
    """Return the page indices of a TIFF file, the frame indices of an animation, or [0].

    Raises:
        InputError: If the file is not a readable image.
    """
    if _read_signature(path).startswith(_TIFF_SIGNATURES):
        return list_tiff_pages(path)
    with open_image_file(path) as file:
        if file.format == "MPO":  # MPO is a JPEG file whose additional images are previews or depth maps.
            return [0]
        try:
            return list(range(getattr(file, "n_frames", 1)))
        except (OSError, IndexError, ValueError) as error:
            raise InputError(f"{path}: the image is corrupt or truncated") from error


def is_8_bit_file(path: Path) -> bool:
    """Return True if the file's header shows that it has at most 8 bits per sample, and False if it may have more.

    Raises:
        InputError: If the file cannot be read.
    """
    signature = _read_signature(path)
    if signature.startswith(_TIFF_SIGNATURES):
        with open_tiff(path) as file:
            return all(page.dtype != np.uint16 for page in file.pages)
    if signature.startswith(_PNG_SIGNATURE):
        return signature[_PNG_BIT_DEPTH_OFFSET:] != bytes([16])
    return signature.startswith(_ALWAYS_8_BIT_SIGNATURES)


def _decode_animation_frame(path: Path, frame_index: int) -> np.ndarray:
    """Decode a frame with Pillow, because OpenCV's page range does not seek in animations."""
    with open_image_file(path) as file:
        try:
            file.seek(frame_index)
            return np.array(ImageOps.exif_transpose(file).convert("RGB"))
        except (OSError, EOFError, SyntaxError, ValueError) as error:
            raise InputError(f"{path}: the image is corrupt or truncated") from error


def _decode_with_opencv(path: Path, page_index: int = 0) -> np.ndarray:
    try:
        if page_index == 0:
            image = cv2.imdecode(np.fromfile(path, np.uint8), _DECODE_FLAGS)
        else:
            content = np.memmap(path, np.uint8, "r")  # A memory map avoids reading the whole file for each page.
            _, pages = cv2.imdecodemulti(content, _DECODE_FLAGS, range=(page_index, page_index + 1))
            image = pages[0] if pages else None
    except cv2.error as error:
        raise InputError(f"{path}: the image is corrupt or truncated") from error
    if image is None:
        raise InputError(f"{path}: the image is corrupt or truncated")
    if image.dtype not in (np.uint8, np.uint16):
        raise InputError(f"{path}: has {image.dtype} values; save it with 8 or 16 bits, unsigned")
    return image[..., None] if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def _decode_tiff(path: Path, page_index: int) -> np.ndarray:
    with open_tiff(path) as file:
        page = file.pages[page_index].aspage()
        _require_pixel_limit(path, page.imagewidth, page.imagelength)
        if is_16_bit_page(page):
            return decode_16_bit_page(page)
    return _decode_with_opencv(path, page_index)


def decode_image(path: Path, *, page_index: int = 0) -> np.ndarray:
    """Decode an image file without scaling its values.

    Args:
        path: The image file.
        page_index: One of the indices from `list_pages`.

    Returns:
        An H×W×1 or H×W×3 (RGB) array of uint8 or uint16, rotated by its EXIF orientation and without alpha.
        RGB with three equal channels is returned as one channel.

    Raises:
        InputError: If the file is unreadable, corrupt, over `MAX_PIXELS`, or of another dtype.
    """
    if _read_signature(path).startswith(_TIFF_SIGNATURES):
        image = _decode_tiff(path, page_index)
    elif page_index > 0:
        image = _decode_animation_frame(path, page_index)
    else:
        open_image_file(path).close()
        image = _decode_with_opencv(path)
    first_channel = image[..., 0]
    if image.shape[2] == 3 and all(np.array_equal(first_channel, image[..., index]) for index in (1, 2)):
        return image[..., :1].copy()
    return image


def read_image(path: Path, *, bit_depth: int | None = None, page_index: int = 0) -> np.ndarray:
    """Decode an image file, and scale its values to the full range of its dtype.

    Args:
        path: The image file.
        bit_depth: The significant bits of a 16-bit file, one of `BIT_DEPTHS`; ignored for an 8-bit file. None is
            for a file that belongs to no dataset, such as a texture: it is read as 12-bit if its values fit
            12 bits, and otherwise as 16-bit.
        page_index: One of the indices from `list_pages`.

    Returns:
        An image as from `decode_image`.

    Raises:
        InputError: If `decode_image` fails, or more than 10% of the values exceed `bit_depth`.
    """
    image = decode_image(path, page_index=page_index)
    if image.dtype == np.uint8:
        return image
    bit_depth = bit_depth or round_to_12_or_16_bits(estimate_bit_depth(image))
    clipped_fraction = np.count_nonzero(image > get_max_value(bit_depth)) / image.size
    if clipped_fraction > _MAX_CLIPPED_FRACTION:
        raise InputError(
            f"{path}: {clipped_fraction:.0%} of the values exceed {bit_depth} bits (maximum {image.max()}); "
            "pass the camera's bit depth as --bit-depth"
        )
    return scale_to_full_range(image, bit_depth)


def round_to_12_or_16_bits(bit_depth: int) -> int:
    """Round `bit_depth` up to one of the two depths that version 0.1.0 read 16-bit files with."""
    return 12 if bit_depth <= 12 else 16


def to_float_image(image: np.ndarray, channels: int | None = None) -> np.ndarray:
    """Return H×W×C float32 intensities from 0 to 255, converted to `channels` (1 or 3) unless that is None."""
    intensities = image.astype(np.float32)
    if image.dtype == np.uint16:
        intensities /= _UINT16_PER_UINT8
    if channels in (None, image.shape[2]):
        return intensities
    if channels == 1:
        return cv2.cvtColor(intensities, cv2.COLOR_RGB2GRAY)[..., None]
    return intensities.repeat(3, axis=2)


def to_greyscale(image: np.ndarray) -> np.ndarray:
    """Return H×W float32 intensities from 0 to 255."""
    return to_float_image(image, 1)[..., 0]


def to_uint8(image: np.ndarray) -> np.ndarray:
    """Return the 8 most significant bits of a full-range image. A uint8 image is not copied."""
    return image if image.dtype == np.uint8 else (image >> 8).astype(np.uint8)


def quantise_image(values: np.ndarray, bits: int = 8) -> np.ndarray:
    """Clip and round intensities from 0 to 255 to a full-range image: uint8 if `bits` is 8, and otherwise uint16."""
    clipped_intensities = np.clip(values, 0, 255)
    if bits == 8:
        return np.rint(clipped_intensities).astype(np.uint8)
    return np.rint(clipped_intensities * _UINT16_PER_UINT8).astype(np.uint16)


def encode_image(pixels: np.ndarray, suffix: str = ".png") -> bytes:
    """Encode an image, or a bool mask as 0 and 255, in the file format of `suffix`."""
    if pixels.dtype == bool:
        pixels = pixels.view(np.uint8) * np.uint8(255)
    elif pixels.ndim == 3 and pixels.shape[2] == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    _, content = cv2.imencode(suffix, pixels)
    return content.tobytes()


def hash_image(image: np.ndarray) -> str:
    """Return a hash of the 8-bit pixel values, which is independent of the file's name and lossless format."""
    return hashlib.sha256(np.ascontiguousarray(to_uint8(image)).data).hexdigest()[:_HASH_LENGTH]


def compute_image_hashes(path: Path) -> set[str]:
    """Return the `hash_image` of a file under each bit depth that it may have been read with.

    Raises:
        InputError: If `decode_image` fails.
    """
    image = decode_image(path)
    if image.dtype == np.uint8:
        return {hash_image(image)}
    min_depth = estimate_bit_depth(image)
    return {hash_image(scale_to_full_range(image, depth)) for depth in BIT_DEPTHS if depth >= min_depth}
