"""Reading masks, by an encoding that was inferred once for their dataset."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from scratchforge.data.mask_files import (
    MaskPixels,
    compute_intensity,
    decode_mask,
    find_component_peaks,
    subtract_grey,
    unpack_colours,
)
from scratchforge.data.mask_statistics import find_soft_levels, summarize_mask
from scratchforge.runtime.errors import InputError

_EDGE_KERNEL = np.ones((5, 5), np.uint8)  # The radius covers the distance from a soft edge to the centre of its stroke.
_MIN_STROKE_FRACTION = 1 / 4  # The fraction of its level that a blurred hairline's peak must exceed.


@dataclass(frozen=True)
class MaskEncoding:
    """The interpretation of a dataset's mask values. The default reads every non-zero value as scratch."""

    scratch_values: frozenset[int] | None = None  # None selects every non-zero value that is not ignored.
    ignored_values: frozenset[int] = frozenset()
    soft_levels: tuple[int, ...] = ()  # If edges are soft, the values of the strokes' cores.
    is_overlay: bool = False  # Strokes are painted in colour over a grey image.

    def split_pixels(self, pixels: MaskPixels) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the H×W bool scratch mask, and the mask of ignored pixels or None if there are none."""
        values = subtract_grey(pixels.values) if self.is_overlay else pixels.values
        if self.soft_levels:
            values = _snap_to_levels(values, self.soft_levels, pixels.is_lossy)
        mask = values > 0 if self.scratch_values is None else np.isin(values, list(self.scratch_values))
        if not self.ignored_values:
            return mask, None
        ignore = np.isin(values, list(self.ignored_values))
        return mask & ~ignore, ignore if ignore.any() else None


def _snap_to_levels(values: np.ndarray, levels: tuple[int, ...], is_lossy: bool) -> np.ndarray:
    """Set each pixel to its stroke's level if it exceeds half of the stroke's intensity, and to 0 otherwise."""
    level_values = np.array(levels)
    level_colours = unpack_colours(level_values)
    level_indices: np.ndarray | int = 0
    if len(levels) > 1:
        core_colours = cv2.dilate(unpack_colours(values), _EDGE_KERNEL)
        level_indices = np.argmin([np.square(core_colours - colour).sum(axis=2) for colour in level_colours], axis=0)
    intensity = compute_intensity(values)
    stroke_intensity = level_colours.max(axis=1)[level_indices]
    if is_lossy:  # JPEG ringing would be classified as faint strokes.
        return level_values[level_indices] * (intensity > stroke_intensity / 2)
    min_peak = _MIN_STROKE_FRACTION * stroke_intensity
    peaks = find_component_peaks(intensity, intensity > min_peak / 2)
    is_stroke = (peaks > min_peak) & (intensity > np.minimum(peaks, stroke_intensity) / 2)
    return level_values[level_indices] * is_stroke


def read_mask(path: Path) -> np.ndarray:
    """Read a mask that has no classes, such as a region or an ignore mask.

    Returns:
        An H×W bool array that is true where a pixel is neither black nor transparent.
        Soft edges are thresholded at half intensity.

    Raises:
        InputError: If the file is unreadable.
    """
    pixels = decode_mask(path)
    encoding = MaskEncoding(soft_levels=find_soft_levels([summarize_mask(pixels)]))
    return encoding.split_pixels(pixels)[0]


def require_matching_shape(path: Path, mask: np.ndarray, shape: tuple[int, ...]) -> None:
    """Raise InputError unless the `mask` read from `path` has its image's `shape` (height, width)."""
    if mask.shape != shape:
        raise InputError(f"{path}: is {mask.shape[1]}×{mask.shape[0]}, but its image is {shape[1]}×{shape[0]}")


def read_matching_mask(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """Call `read_mask`, and raise InputError unless the result has `shape` (height, width)."""
    mask = read_mask(path)
    require_matching_shape(path, mask, shape)
    return mask
