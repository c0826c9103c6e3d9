"""Straight, uniform bands that cross a frame: the candidates for gaps between products."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
import scipy  # Loads scipy.signal, which takes half a second, on first use.

from scratchforge.data.images import quantise_image, to_greyscale

_WORKING_SIZE_PX = 1024
_BLUR_SIGMA_PX = 1.5
_MIN_CANNY_THRESHOLD = 30.0
_CANNY_THRESHOLD_PER_MEDIAN_GRADIENT = 5
_MAX_SLOPE = 0.04  # This slope is an angle of about 2°.
_MIN_SPAN_FRACTION = 0.8  # Fraction of the frame's width.
_MAX_EDGE_INTERRUPTION_FRACTION = 1 / 6  # Fraction of the frame's width. A crossing gap interrupts an edge.
_EDGE_GROUP_DISTANCE_FRACTION = 0.05  # Fraction of the frame's height.
_EDGE_TOLERANCE_PX = 4
_BORDER_FRACTION = 0.05  # Fraction of the frame's height. A band this close to the border has no product beyond it.
_MAX_WIDTH_FRACTION = 0.25  # Fraction of the frame's height.
_SEGMENT_COUNT = 32  # The number of segments along a band in which it is measured.
_MIN_CONTRAST = 12  # The unit is 8-bit intensity.
# The limit on a band's intensity variation along its length, relative to its contrast. Tuned on the scratches of
# the steel development set, with original and inverted intensities, and on synthetic trays with noise and vignetting.
_MAX_RELATIVE_VARIATION = 0.1
_WIDTH_TOLERANCE_FRACTION, _MIN_WIDTH_TOLERANCE_PX = 0.04, 0.55  # Both were tuned on the same images.
_MIN_DEFECT_SEGMENT_FRACTION = 0.5


@dataclass(frozen=True)
class Band:
    """A horizontal or vertical band that is darker or brighter than the surface on both sides."""

    axis: Literal[0, 1]  # A band with axis 0 separates rows, and one with axis 1 separates columns.
    position: float  # The centre line's coordinate in the middle of the frame, from 0 to 1 along `axis`.
    width_px: float  # The width in pixels of the downscaled frame.
    intensity: float  # The median 8-bit intensity along the band.
    contrast: float  # `intensity` minus the surface intensity. It is negative for a dark band.
    has_constant_width: bool
    is_defect: bool  # Whether the model predicts a defect along most of the band.

    @property
    def is_dark_background(self) -> bool:
        """Whether the band is darker than the surface, and not a predicted defect."""
        return self.contrast < 0 and not self.is_defect


def find_bands(image: np.ndarray, defect_mask: np.ndarray) -> list[Band]:
    """Find edges with Canny and Hough, and return the uniform bands that they bound.

    Args:
        image: H×W×C, uint8 or uint16.
        defect_mask: H×W bool, the predicted defects.

    Returns:
        The bands of both axes, sorted by axis and position.
    """
    scale = min(1.0, _WORKING_SIZE_PX / max(image.shape))
    size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
    grey_image = to_greyscale(np.atleast_3d(cv2.resize(image, size, interpolation=cv2.INTER_AREA)))
    if min(size) < _SEGMENT_COUNT:
        return []
    mask = cv2.resize(defect_mask.view(np.uint8) * np.uint8(255), size, interpolation=cv2.INTER_AREA) > 0
    edges = _detect_edges(grey_image)
    horizontal_bands = _find_horizontal_bands(grey_image, edges, mask, axis=0)
    vertical_bands = _find_horizontal_bands(grey_image.T, edges.T, mask.T, axis=1)
    return horizontal_bands + vertical_bands


def _detect_edges(grey_image: np.ndarray) -> np.ndarray:
    blurred_image = quantise_image(cv2.GaussianBlur(grey_image, (0, 0), _BLUR_SIGMA_PX))
    median_gradient = float(np.median(np.hypot(*cv2.spatialGradient(blurred_image))))
    threshold = max(_MIN_CANNY_THRESHOLD, _CANNY_THRESHOLD_PER_MEDIAN_GRADIENT * median_gradient)
    return cv2.Canny(blurred_image, threshold / 2, threshold, L2gradient=True)


def _find_edge_ranges(edges: np.ndarray) -> list[range]:
    """Return the row ranges, in the middle column, of groups of nearly horizontal edges that span the frame."""
    height, width = edges.shape
    dilated_edges = cv2.dilate(np.ascontiguousarray(edges), np.ones((3, 1), np.uint8))
    lines = cv2.HoughLinesP(
        dilated_edges,
        rho=1,
        theta=np.pi / 360,
        threshold=width // 3,
        minLineLength=_MIN_SPAN_FRACTION * width,
        maxLineGap=_MAX_EDGE_INTERRUPTION_FRACTION * width,
    )
    if lines is None:
        return []
    endpoint_rows = lines.reshape(-1, 4)[:, 1::2]
    is_horizontal = np.ptp(endpoint_rows, axis=1) < _MAX_SLOPE * width
    rows = np.sort(endpoint_rows[is_horizontal].mean(axis=1)).astype(int)
    group_starts = np.flatnonzero(np.diff(rows) > _EDGE_GROUP_DISTANCE_FRACTION * height) + 1
    return [
        range(max(0, group[0] - _EDGE_TOLERANCE_PX), min(height, group[-1] + _EDGE_TOLERANCE_PX + 1))
        for group in np.split(rows, group_starts)
        if len(group)
    ]


def _average_segments(array: np.ndarray) -> np.ndarray:
    """Return the mean of each of the `_SEGMENT_COUNT` segments in each row of the H×W `array`."""
    float_array = np.ascontiguousarray(array, np.float32)
    return cv2.resize(float_array, (_SEGMENT_COUNT, len(float_array)), interpolation=cv2.INTER_AREA)


def _shear_rows(segments: np.ndarray, rows: range, rise_px: float) -> np.ndarray:
    """Sample `rows` along lines whose row index increases by `rise_px` from the left border to the right one."""
    offsets = np.rint(np.linspace(-0.5, 0.5, _SEGMENT_COUNT) * rise_px).astype(int)
    row_indices = np.clip(np.array(rows)[:, None] + offsets, 0, len(segments) - 1)
    return np.take_along_axis(segments, row_indices, axis=0)


def _estimate_rise(segments: np.ndarray, rows: range, max_rise_px: int) -> int:
    """Return the shear, within ±`max_rise_px`, that maximises the sharpness of the edges in `rows`."""

    def measure_sharpness(rise_px: int) -> float:
        profile = _shear_rows(segments, rows, rise_px).mean(axis=1)
        return float(np.square(np.diff(profile)).sum())

    return max(sorted(range(-max_rise_px, max_rise_px + 1), key=abs), key=measure_sharpness)


def _find_horizontal_bands(
    grey_image: np.ndarray, edges: np.ndarray, mask: np.ndarray, axis: Literal[0, 1]
) -> list[Band]:
    height, width = grey_image.shape
    segments, mask_segments = _average_segments(grey_image), _average_segments(mask)
    bands: list[Band] = []
    for edge_rows in _find_edge_ranges(edges):
        rise_px = _estimate_rise(segments, edge_rows, int(_MAX_SLOPE * width))
        aligned_segments = _shear_rows(segments, range(height), rise_px)
        aligned_mask = _shear_rows(mask_segments, range(height), rise_px)
        for band in _measure_bands(aligned_segments, aligned_mask, edge_rows, axis):
            # Each edge of a wide band forms its own group, so such a band is found twice.
            if all(abs(band.position - other_band.position) > _EDGE_GROUP_DISTANCE_FRACTION for other_band in bands):
                bands.append(band)
    return sorted(bands, key=lambda band: band.position)


def _measure_variation(segment_values: np.ndarray) -> float:
    """Return the `_MIN_SPAN_FRACTION` quantile of the absolute deviations of `segment_values` from their median."""
    return float(np.quantile(np.abs(segment_values - np.median(segment_values)), _MIN_SPAN_FRACTION))


def _measure_widths(segments: np.ndarray, band_rows: slice, edge_intensity: float, contrast: float) -> np.ndarray:
    """Return a band's width in each segment, with sub-pixel precision. `edge_intensity` is at half its contrast."""
    rows = slice(max(0, band_rows.start - _EDGE_TOLERANCE_PX), band_rows.stop + _EDGE_TOLERANCE_PX)
    coverage = 0.5 + 2 * (segments[rows] - edge_intensity) / contrast
    return np.clip(coverage, 0, 1).sum(axis=0)


def _measure_bands(
    segments: np.ndarray, mask_segments: np.ndarray, edge_rows: range, axis: Literal[0, 1]
) -> list[Band]:
    """Return the uniform, horizontal bands that have an edge in `edge_rows`. Dark bands precede bright bands."""
    height = len(segments)
    profile = np.median(segments, axis=1)
    surface_intensity = float(np.median(profile))
    bands = []
    for sign in (-1, 1):
        _, peaks = scipy.signal.find_peaks(
            sign * (profile - surface_intensity),
            height=_MIN_CONTRAST,
            prominence=_MIN_CONTRAST,
            width=(0, _MAX_WIDTH_FRACTION * height),
        )
        # The surface between two bands of the opposite sign is prominent too, but close to `surface_intensity`.
        contrasts = np.minimum(peaks["prominences"], peaks["peak_heights"])
        for top, bottom, contrast in zip(peaks["left_ips"], peaks["right_ips"], contrasts, strict=True):
            position = (top + bottom + 1) / 2 / height
            has_edge = round(top) in edge_rows or round(bottom) in edge_rows
            if not has_edge or not _BORDER_FRACTION < position < 1 - _BORDER_FRACTION:
                continue
            band_rows = slice(int(np.ceil(top)), int(bottom) + 1)
            intensities = sign * (sign * segments[band_rows]).max(axis=0)
            intensity = float(np.median(intensities))
            if _measure_variation(intensities) > _MAX_RELATIVE_VARIATION * contrast:
                continue
            widths = _measure_widths(segments, band_rows, intensity - sign * contrast / 2, sign * contrast)
            width_px = float(bottom - top)
            width_tolerance_px = max(_MIN_WIDTH_TOLERANCE_PX, _WIDTH_TOLERANCE_FRACTION * width_px)
            has_constant_width = _measure_variation(widths) <= width_tolerance_px
            defect_fraction = mask_segments[band_rows].max(axis=0).mean()
            is_defect = bool(defect_fraction > _MIN_DEFECT_SEGMENT_FRACTION)
            bands.append(Band(axis, position, width_px, intensity, sign * contrast, has_constant_width, is_defect))
    return bands
