"""Reading of high-dynamic-range environment images."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from scratchforge.runtime.errors import InputError

MAX_PIXEL_COUNT = 16384 * 8192
_EXR_MAGIC = b"\x76\x2f\x31\x01"
_MAX_HALF_FLOAT = float(np.finfo(np.float16).max)


@lru_cache(maxsize=2)
def read_hdri(path: Path, row_count: int) -> np.ndarray:
    """Read and downsample an equirectangular image.

    Args:
        path: A Radiance .hdr or OpenEXR .exr file.
        row_count: Height of the result.

    Returns:
        (row_count, 2 × row_count, 3) float32 linear RGB, finite and non-negative.

    Raises:
        InputError: If the file is unreadable, or its upper hemisphere is black.
    """
    with path.open("rb") as file:
        is_exr = file.read(len(_EXR_MAGIC)) == _EXR_MAGIC
    radiance = _read_exr(path) if is_exr else _read_radiance_hdr(path)
    # The sun overflows to infinity in half-float files, and resampling in image editors leaves negative values.
    np.nan_to_num(radiance, copy=False, posinf=_MAX_HALF_FLOAT)
    np.maximum(radiance, 0, out=radiance)
    resized_radiance = cv2.resize(radiance, (2 * row_count, row_count), interpolation=cv2.INTER_AREA)
    if not resized_radiance[: row_count // 2].any():
        raise InputError(f"{path}: the upper hemisphere is black, so the part would receive no light")
    return resized_radiance


def _read_radiance_hdr(path: Path) -> np.ndarray:
    """Return the (H, W, 3) float32 RGB pixels of a Radiance file."""
    try:
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    except cv2.error:
        pixels = None
    if pixels is None or pixels.dtype != np.float32 or pixels.ndim != 3:
        raise InputError(f"{path}: not a readable Radiance .hdr or OpenEXR .exr image")
    return pixels[..., 2::-1]


def _read_exr(path: Path) -> np.ndarray:
    """Return the (H, W, 3) float32 RGB pixels of the first part of an OpenEXR file."""
    import OpenEXR  # Installed only on the Python versions that bpy supports.

    try:
        with path.open("rb") as file:
            lower_corner, upper_corner = OpenEXR.File(file, header_only=True).header()["dataWindow"]
            width, height = (upper_corner - lower_corner + 1).tolist()
            if width * height > MAX_PIXEL_COUNT:
                raise InputError(f"{path}: {width}×{height} px exceed the limit of 16384×8192; downsample the image")
            file.seek(0)
            channels = OpenEXR.File(file, separate_channels=True).channels()
    except InputError:
        raise
    except (RuntimeError, ValueError) as error:
        raise InputError(f"{path}: the OpenEXR file is corrupt or truncated") from error
    channel_names = _select_colour_channels(list(channels), path)
    return np.stack([channels[name].pixels for name in channel_names], axis=2, dtype=np.float32)


def _select_colour_channels(channel_names: list[str], path: Path) -> list[str]:
    """Return the RGB channel names of the default or the only colour layer, or "Y" three times for a grey image."""
    layers = [name[:-1] for name in channel_names if name == "R" or name.endswith(".R")]
    layers = [layer for layer in layers if {f"{layer}G", f"{layer}B"} <= set(channel_names)]
    if "" in layers:
        return ["R", "G", "B"]
    if len(layers) == 1:
        return [layers[0] + channel for channel in "RGB"]
    if set(channel_names) - {"A"} == {"Y"}:
        return ["Y"] * 3
    raise InputError(f"{path}: expected one RGB layer or a single Y channel, got {', '.join(channel_names)}")
