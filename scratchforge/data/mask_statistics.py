"""Statistics of mask files, which distinguish soft edges from discrete values."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from scratchforge.data.mask_files import MIN_VISIBLE_INTENSITY, MaskPixels, compute_intensity, unpack_colours

_NEIGHBOURHOOD = np.ones((3, 3), np.uint8)
# Fraction of the non-zero pixels below their file's peak. Soft edges are mostly ramp pixels, and adjacent ids are not.
_MIN_SOFT_RAMP_FRACTION = 0.4
# The tolerance is relative to the brighter value. Closer values are one level, because JPEG perturbs them.
_LEVEL_TOLERANCE = 1 / 8
_MIN_LEVEL_PIXELS = 8
MIN_REGION_AREA_PX = 8  # A smaller connected component may be noise.
_MAX_SAME_HUE_ANGLE_DEG = 40  # Red and yellow are 45° apart; JPEG desaturates a thin red stroke by about 35°.


@dataclass(frozen=True)
class MaskSummary:
    """The non-zero values of one mask file."""

    value_counts: dict[int, int]
    pixel_count: int
    pixels: MaskPixels  # The file's properties, with an empty `values` array.
    plateau_values: frozenset[int] = frozenset()  # Values that fill whole 3×3 neighbourhoods.
    below_peak_count: int = 0  # Non-zero pixels that are darker than the maximum intensity.
    ramp_count: int = 0  # Non-zero pixels with both a darker and a brighter neighbour.
    ramp_peak: float = 0  # The maximum ramp intensity, as a fraction of the maximum intensity.
    has_region_below_peak: bool = False  # Whether the darker pixels form a component of MIN_REGION_AREA_PX.


def summarize_mask(pixels: MaskPixels) -> MaskSummary:
    """Count the non-zero values of `pixels` and, if there are several, measure their plateaus and ramps."""
    values = pixels.values
    header = MaskPixels(values[:0].copy(), pixels.full_scale, pixels.is_lossy, pixels.palette_indices)
    foreground = values[values > 0]
    if not foreground.size or foreground.min() == foreground.max():
        value_counts = {int(value): foreground.size for value in foreground[:1]}
        return MaskSummary(value_counts, values.size, header, frozenset(value_counts))
    intensity = compute_intensity(values)
    max_intensity = intensity.max()
    local_min, local_max = cv2.erode(intensity, _NEIGHBOURHOOD), cv2.dilate(intensity, _NEIGHBOURHOOD)
    ramp_intensities = intensity[(local_min < intensity) & (intensity < local_max)]
    is_plateau = (local_min == local_max) & (intensity >= _LEVEL_TOLERANCE * max_intensity)
    plateau_counts = _count_values(values[is_plateau])
    is_below_peak = (intensity > 0) & (intensity < max_intensity)
    return MaskSummary(
        value_counts=_count_values(foreground),
        pixel_count=values.size,
        pixels=header,
        plateau_values=frozenset(value for value, count in plateau_counts.items() if count >= _MIN_LEVEL_PIXELS),
        below_peak_count=int(np.count_nonzero(is_below_peak)),
        ramp_count=ramp_intensities.size,
        ramp_peak=float(ramp_intensities.max(initial=0) / max_intensity),
        has_region_below_peak=bool(compute_component_areas(is_below_peak).max(initial=0) >= MIN_REGION_AREA_PX),
    )


def compute_component_areas(mask: np.ndarray) -> np.ndarray:
    """Return the pixel count of each 8-connected component of an H×W bool mask."""
    _, components = cv2.connectedComponents(mask.view(np.uint8))
    return np.bincount(components[mask])[1:]


def _count_values(values: np.ndarray) -> dict[int, int]:
    distinct_values, counts = np.unique(values, return_counts=True)
    return dict(zip(distinct_values.tolist(), counts.tolist(), strict=True))


def count_dataset_values(summaries: Sequence[MaskSummary]) -> Counter[int]:
    """Return the number of pixels that have each non-zero value, over all files."""
    counts: Counter[int] = Counter()
    for summary in summaries:
        counts.update(summary.value_counts)
    return counts


def has_gradients(summaries: Sequence[MaskSummary]) -> bool:
    """Return whether intermediate values lie mostly on ramps between darker and brighter ones, over all files."""
    if any(summary.pixels.is_lossy and summary.value_counts for summary in summaries):
        return True
    ramp_count = sum(summary.ramp_count for summary in summaries)
    below_peak_count = sum(summary.below_peak_count for summary in summaries)
    # A thin id beside a void of 255 also lies between its neighbours, but is far darker than an edge.
    has_bright_ramp = any(summary.ramp_peak >= _LEVEL_TOLERANCE for summary in summaries)
    return has_bright_ramp and ramp_count >= _MIN_SOFT_RAMP_FRACTION * below_peak_count


def find_soft_levels(summaries: Sequence[MaskSummary]) -> tuple[int, ...]:
    """Return the values of the strokes' cores if the masks have soft edges, and () if their values are discrete.

    A level is the brightest value of its hue, or a value that fills an area.
    """
    if not has_gradients(summaries):
        return ()
    counts = count_dataset_values(summaries)
    values = np.array(sorted(counts, key=counts.__getitem__, reverse=True))
    colours = unpack_colours(values)
    intensity = colours.max(axis=1)
    if intensity.max() < MIN_VISIBLE_INTENSITY:
        return ()
    plateau_values = frozenset().union(*(summary.plateau_values for summary in summaries))
    is_plateau = np.isin(values, list(plateau_values))
    is_frequent = np.array([counts[value] >= _MIN_LEVEL_PIXELS for value in values.tolist()])
    starts_hue = is_frequent & (intensity >= intensity.max() / 2)
    directions = colours / np.linalg.norm(colours, axis=1, keepdims=True)
    levels = []
    is_candidate = np.ones(values.size, bool)
    while is_candidate.any():
        index = np.argmax(np.where(is_candidate, intensity, -1))
        levels.append(int(values[index]))
        is_plateau &= np.abs(colours - colours[index]).max(axis=1) > _LEVEL_TOLERANCE * intensity[index]
        starts_hue &= directions @ directions[index] < np.cos(np.radians(_MAX_SAME_HUE_ANGLE_DEG))
        is_candidate = is_plateau | starts_hue
    return tuple(levels)
