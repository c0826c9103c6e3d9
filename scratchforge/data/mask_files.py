"""Decoding a mask file into one integer value per pixel, without interpreting the values."""

import io
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np
from cachetools import LRUCache, cached
from PIL import ExifTags, Image

from scratchforge.data.images import is_8_bit_file, open_image_file
from scratchforge.runtime.errors import InputError
from scratchforge.runtime.hashing import hash_files

# A value is 0 for black or transparent, the intensity for grey, and COLOUR_FLAG | 0xRRGGBB for any other colour.
COLOUR_FLAG = 1 << 24
WHITE_8_BIT, WHITE_16_BIT = 255, 65535
MIN_VISIBLE_INTENSITY = 32  # A mask whose values all lie below this holds ids, not intensities.
UPRIGHT = 1  # The EXIF orientation of an image that is displayed as it is stored.
_MAX_CHROMA_NOISE = 24  # Maximum channel difference of a grey pixel in a colour JPEG.
_CACHE_BYTES = 32 << 20
_CACHE_ENTRY_OVERHEAD_BYTES = 1024


@dataclass(frozen=True)
class MaskPixels:
    """A decoded mask file."""

    values: np.ndarray  # H×W, non-negative integers
    full_scale: int = WHITE_8_BIT  # The pixel value that represents a score of 1.
    is_lossy: bool = False
    palette_indices: dict[int, int] = field(default_factory=dict)  # The palette index of each value in use.


def pack_colours(colours: np.ndarray) -> np.ndarray:
    """Pack a ...×3 RGB array into one integer mask value per pixel."""
    red, green, blue = (colours[..., channel] for channel in range(3))
    is_grey = (red == green) & (red == blue)
    if is_grey.all():
        return np.ascontiguousarray(red)
    channels = colours.astype(np.int32) >> (8 if colours.max() > WHITE_8_BIT else 0)
    packed_values = COLOUR_FLAG | channels[..., 0] << 16 | channels[..., 1] << 8 | channels[..., 2]
    return np.where(is_grey, channels[..., 0], packed_values)


def pack_colour(red: int, green: int, blue: int) -> int:
    """Return the packed mask value of one 8-bit RGB colour."""
    return int(pack_colours(np.array([[red, green, blue]]))[0])


def unpack_colours(values: np.ndarray) -> np.ndarray:
    """Unpack the mask `values` into a ...×3 float32 RGB array."""
    packed_values = values.astype(np.int32)[..., None]
    return np.where(packed_values >= COLOUR_FLAG, packed_values >> (16, 8, 0) & 0xFF, packed_values).astype(np.float32)


def compute_intensity(values: np.ndarray) -> np.ndarray:
    """Return the largest channel of each value, in a dtype that OpenCV's morphology accepts."""
    return values if values.dtype in (np.uint8, np.uint16) else unpack_colours(values).max(axis=-1)


def subtract_grey(values: np.ndarray) -> np.ndarray:
    """Subtract the grey component from `values`, so that grey and white backgrounds become 0."""
    colours = unpack_colours(values)
    colours -= colours.min(axis=-1, keepdims=True)
    colours[colours.max(axis=-1) <= _MAX_CHROMA_NOISE] = 0
    return pack_colours(colours.astype(np.uint8))


def find_component_peaks(intensity: np.ndarray, is_foreground: np.ndarray) -> np.ndarray:
    """Return the maximum `intensity` of each pixel's connected component of `is_foreground`, and 0 outside them."""
    component_count, components = cv2.connectedComponents(is_foreground.view(np.uint8))
    peaks = np.zeros(component_count, intensity.dtype)
    np.maximum.at(peaks, components[is_foreground], intensity[is_foreground])
    return peaks[components]


def get_orientation(file: Image.Image) -> int | None:
    """Return an open image's EXIF orientation, 1 to 8, or None if it has none."""
    # The base method reads only the header; the PNG plugin's override decodes the pixels.
    orientation = Image.Image.getexif(file).get(ExifTags.Base.Orientation)
    return orientation if orientation in range(1, 9) else None


def is_transposing(orientation: int) -> bool:
    """Return whether an EXIF `orientation` exchanges width and height."""
    return orientation in (5, 6, 7, 8)


def apply_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Return stored H×W `pixels` as the EXIF `orientation` displays them."""
    if is_transposing(orientation):
        pixels = pixels.T
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)


def encode_upright_mask(mask: np.ndarray) -> bytes:
    """Encode an H×W bool mask as a PNG with the EXIF orientation `UPRIGHT`."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = UPRIGHT
    content = io.BytesIO()
    Image.fromarray(mask.astype(np.uint8) * WHITE_8_BIT).save(content, "PNG", exif=exif, compress_level=1)
    return content.getvalue()


def decode_mask(path: Path) -> MaskPixels:
    """Decode a grey, palette, colour or transparent mask, and apply the mask file's EXIF orientation.

    Raises:
        InputError: If the file is unreadable, or has small values that its lossy compression does not preserve.
    """
    try:
        content_hash = hash_files(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    shape, indices, nonzero_pixels = _decode_nonzero_pixels(path, content_hash)
    values = np.zeros(shape, nonzero_pixels.values.dtype)
    values.reshape(-1)[indices] = nonzero_pixels.values
    return replace(nonzero_pixels, values=values)


type _SparseMask = tuple[tuple[int, ...], np.ndarray, MaskPixels]  # The shape, flat indices, and the pixels at them.


def _get_cache_entry_bytes(entry: _SparseMask) -> int:
    _, indices, pixels = entry
    return indices.nbytes + pixels.values.nbytes + _CACHE_ENTRY_OVERHEAD_BYTES


@cached(LRUCache(_CACHE_BYTES, _get_cache_entry_bytes), lock=threading.Lock())
def _decode_nonzero_pixels(path: Path, content_hash: str) -> _SparseMask:
    """Decode `path` sparsely. Opening a dataset decodes every mask, and the cache saves a second pass when loading."""
    with open_image_file(path) as file:
        is_lossy = file.format in ("JPEG", "MPO") or (file.format == "WEBP" and b"VP8L" not in path.read_bytes())
        # Pillow and OpenCV apply the orientation tag of a TIFF file during decoding.
        orientation = None if file.format == "TIFF" else get_orientation(file)
        try:
            pixels = _decode_pixels(file, path)
        except (OSError, SyntaxError, EOFError) as error:
            raise InputError(f"{path}: the mask is corrupt or truncated") from error
    values = apply_orientation(pixels.values, orientation or UPRIGHT)
    if is_lossy and 0 < (peak := compute_intensity(values).max()) < MIN_VISIBLE_INTENSITY:
        raise InputError(f"{path}: lossy compression corrupts mask values of at most {peak:.0f}; save the mask as PNG")
    indices = np.flatnonzero(values != 0).astype(np.int32)
    nonzero_values = values.reshape(-1)[indices]
    return values.shape, indices, MaskPixels(nonzero_values, pixels.full_scale, is_lossy, pixels.palette_indices)


def _decode_pixels(file: Image.Image, path: Path) -> MaskPixels:
    if file.mode == "P":
        return _decode_palette(file)
    if file.mode == "1":
        return MaskPixels(np.asarray(file.convert("L")))
    if len(file.getbands()) == 1:
        return _decode_grey(np.asarray(file), path)
    if file.format in ("PNG", "TIFF") and not is_8_bit_file(path):
        # Pillow keeps only the high byte of 16-bit colour, which is 0 for class ids.
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
        if pixels is None:
            raise OSError("OpenCV cannot decode the file")
        return MaskPixels(_decode_colours(pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]), WHITE_16_BIT)
    return MaskPixels(_decode_colours(np.asarray(file.convert("RGBA" if file.has_transparency_data else "RGB"))))


def _decode_grey(pixels: np.ndarray, path: Path) -> MaskPixels:
    if pixels.dtype.kind == "u" and pixels.itemsize <= 2:
        values = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
        return MaskPixels(values, np.iinfo(values.dtype).max)
    min_value, max_value = pixels.min(), pixels.max()
    if (pixels == np.rint(pixels)).all() and min_value >= -1 and max_value < COLOUR_FLAG:
        values = np.where(pixels < 0, WHITE_16_BIT, pixels).astype(np.int32)  # Training frameworks ignore the id -1.
        return MaskPixels(values, 1 if pixels.dtype.kind == "f" and max_value <= 1 else WHITE_16_BIT)
    if not (min_value >= 0 and max_value <= 1):
        raise InputError(
            f"{path}: has values from {min_value:g} to {max_value:g}; expected integer ids, or scores from 0 to 1"
        )
    return MaskPixels(np.rint(pixels * WHITE_16_BIT).astype(np.uint16), WHITE_16_BIT)


def _decode_palette(file: Image.Image) -> MaskPixels:
    """Decode a palette mask by colour, because optimisers renumber palettes, or by index if colours repeat."""
    indices = np.asarray(file)
    used_indices = np.flatnonzero(file.histogram()).tolist()
    palette = np.zeros((256, 3), np.uint8)
    entries = np.reshape(file.getpalette("RGB") or [], (-1, 3))
    palette[: len(entries)] = entries
    palette_values = pack_colours(palette)
    used_values = palette_values[used_indices].tolist()
    palette_indices = dict(zip(used_values, used_indices, strict=True))
    if file.has_transparency_data:
        return MaskPixels(_decode_colours(np.asarray(file.convert("RGBA"))), palette_indices=palette_indices)
    has_coloured_background = palette_values[0] >= COLOUR_FLAG and 0 not in used_values
    if len(palette_indices) < len(used_indices) or has_coloured_background:
        return MaskPixels(indices)
    return MaskPixels(palette_values[indices], palette_indices=palette_indices)


def _decode_colours(pixels: np.ndarray) -> np.ndarray:
    """Convert H×W×3 or H×W×4 `pixels` to packed mask values. Transparent pixels become 0."""
    values = pack_colours(pixels[..., :3])
    if pixels.shape[2] == 3 or pixels[..., 3].all():
        return values
    alpha = pixels[..., 3]
    is_opaque = alpha > find_component_peaks(alpha, alpha > 0) // 2
    if is_opaque.mean() < 0.5:  # On a mostly transparent layer, opaque black pixels are foreground.
        values = np.where(values == 0, WHITE_8_BIT, values)
    return values * is_opaque
