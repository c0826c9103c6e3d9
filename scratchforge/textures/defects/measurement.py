"""Measurement of the labelled scratches of one image: shape, profile and edge statistics."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d, map_coordinates

from scratchforge.data import LabelledImage
from scratchforge.data.images import to_greyscale
from scratchforge.measure import MIN_DEFECT_AREA_PX, Region, find_regions, measure_region
from scratchforge.textures.defects.distribution import ScratchMeasurement
from scratchforge.textures.defects.scratch import MeasuredProfile, compute_flank_width

_MAX_BEND_DEG = 45
_CENTRE_LINE_SIGMA_PX = 1.5
_MAD_TO_STD = 1.5  # Converts a median absolute deviation to a standard deviation, for a normal distribution.

# A profile is measured only for a scratch with at least this length and this absolute contrast.
_MIN_PROFILE_LENGTH_PX = 16
_MIN_PROFILE_CONTRAST = 1

# Lateral positions are ±1 at the edges of the mask and ±2 at the ends of the flanks.
_LATERAL_BIN_COUNT = 33
_LATERAL_POSITIONS = np.linspace(-2, 2, _LATERAL_BIN_COUNT)
_LONGITUDINAL_BIN_COUNT = 8
_HALF_WIDTH_SIGMA_PX = 3
_MIN_DIRECTION_SIGMA_PX = 3
_MAX_SAME_SCRATCH_POSITION = 1.3  # A labelled pixel beyond this lateral position belongs to another scratch.
_MIN_VALID_LENGTH_FRACTION = 0.25
# A profile is rejected outside these depths, which are relative to the measured contrast.
_MIN_CENTRE_DEPTH, _MAX_CENTRE_DEPTH = 0.4, 2
_MAX_ABSOLUTE_DEPTH = 4
_MIN_RELATIVE_BIN_MEAN = 0.15

# Gaussian sigmas that separate local variation from the trend along the centre line.
_WIDTH_TREND_SIGMA_PX = 15
_PATH_TREND_SIGMA_PX = 12
_INTENSITY_NOISE_SIGMA_PX = 2
_INTENSITY_TREND_SIGMA_PX = 40


class EdgeStatistics(NamedTuple):
    """One scratch's values for the `ScratchStatistics` fields of the same names."""

    edge_level: float
    variation: float
    wander_px: float


def measure_scratches(labelled: LabelledImage) -> list[tuple[ScratchMeasurement, EdgeStatistics | None]]:
    """Measure each connected component of at least MIN_DEFECT_AREA_PX.

    Args:
        labelled: An image and its mask.

    Returns:
        Each scratch's measurement and its edge statistics, which are None if its length or contrast is below the
        minimum for a profile.
    """
    grey_image = to_greyscale(labelled.image)
    results = []
    for region in find_regions(labelled.mask, MIN_DEFECT_AREA_PX):
        properties = measure_region(region, grey_image, labelled.mask)
        contrast, ring_std = properties.contrast
        profile, edge_statistics = None, None
        if len(region.centre_line) >= _MIN_PROFILE_LENGTH_PX and abs(contrast) > max(_MIN_PROFILE_CONTRAST, ring_std):
            profile = _measure_profile(region, grey_image, labelled.mask, contrast)
            edge_statistics = _measure_edge_statistics(region, grey_image, contrast)
        touches_border = region.mask[[0, -1]].any() or region.mask[:, [0, -1]].any()
        measurement = ScratchMeasurement(
            width_px=round(properties.width_px, 2),
            length_px=round(properties.length_px, 1),
            contrast=round(contrast, 1),
            direction_deg=round(properties.direction_deg, 1),
            segments=properties.segments,
            bend_deg=round(min(properties.bend_deg, _MAX_BEND_DEG), 1),
            cut=bool(touches_border),
            form=profile,
        )
        results.append((measurement, edge_statistics))
    return results


def _measure_profile(
    region: Region, grey_image: np.ndarray, all_scratches_mask: np.ndarray, contrast: float
) -> MeasuredProfile | None:
    """Average the straightened scratch along each axis. Return None if it is occluded or its profile is implausible.

    The profile is relative to the mask, so it includes any margin that the label has around the scratch.
    """
    centre_line = region.centre_line
    raw_half_widths = region.half_width_px[centre_line[:, 0], centre_line[:, 1]]
    half_widths = gaussian_filter1d(raw_half_widths, _HALF_WIDTH_SIGMA_PX, mode="nearest")[:, None]
    straightened_image = _straighten_scratch(region, half_widths, grey_image, all_scratches_mask)
    if straightened_image.count(axis=0).min() < _MIN_VALID_LENGTH_FRACTION * len(centre_line):
        return None

    mean_intensities = straightened_image.mean(axis=0).data
    baseline = np.linspace(mean_intensities[0], mean_intensities[-1], _LATERAL_BIN_COUNT)
    depths = (mean_intensities - baseline) / contrast
    centre_depth = depths[_LATERAL_BIN_COUNT // 2]
    if not _MIN_CENTRE_DEPTH < centre_depth < _MAX_CENTRE_DEPTH or np.abs(depths).max() > _MAX_ABSOLUTE_DEPTH:
        return None

    # The strength at each point is the least-squares scale of the mean profile to the local cross-section.
    is_inside_mask = np.abs(_LATERAL_POSITIONS) <= 1
    surface_intensities = straightened_image[:, [0, -1]].mean(axis=1).filled(straightened_image[:, 0].mean())
    local_depths = (straightened_image[:, is_inside_mask].data - surface_intensities[:, None]) / contrast
    inner_depths = depths[is_inside_mask]
    strengths = local_depths @ inner_depths / (inner_depths @ inner_depths + 1e-9)

    width_residuals = half_widths - gaussian_filter1d(half_widths, _WIDTH_TREND_SIGMA_PX, axis=0)
    return MeasuredProfile(
        across=(depths / centre_depth).round(2).tolist(),
        strength=_compute_relative_bin_means(strengths),
        width=_compute_relative_bin_means(half_widths),
        ragged_px=round(_estimate_robust_std(width_residuals), 2),
    )


def _straighten_scratch(
    region: Region, half_widths: np.ndarray, grey_image: np.ndarray, all_scratches_mask: np.ndarray
) -> np.ma.MaskedArray:
    """Sample `grey_image` along the normal at each centre-line point, as an array of points × lateral bins.

    Flank samples that lie on another scratch or outside the image are masked.
    """
    centre_line = region.centre_line.astype(float)
    centres = gaussian_filter1d(centre_line, _CENTRE_LINE_SIGMA_PX, axis=0) + region.top_left
    smoothed_centre_line = gaussian_filter1d(centre_line, _MIN_DIRECTION_SIGMA_PX + half_widths.mean(), axis=0)
    angles = np.arctan2(*np.gradient(smoothed_centre_line, axis=0).T)[:, None]
    normals = np.array([np.cos(angles), -np.sin(angles)])

    mask_positions = _LATERAL_POSITIONS.clip(-1, 1)
    flank_positions = _LATERAL_POSITIONS - mask_positions
    offsets_px = mask_positions * half_widths + flank_positions * compute_flank_width(half_widths)
    coordinates = centres.T[..., None] + offsets_px * normals

    is_labelled = map_coordinates(all_scratches_mask, coordinates, order=0, cval=1)
    is_occluded = is_labelled & (np.abs(_LATERAL_POSITIONS) > _MAX_SAME_SCRATCH_POSITION)
    return np.ma.array(map_coordinates(grey_image, coordinates, order=1, mode="nearest"), mask=is_occluded)


def _compute_relative_bin_means(point_values: np.ndarray) -> tuple[float, ...]:
    """Return the mean of `point_values` in each longitudinal bin, normalised to an average of 1."""
    bin_means = np.array([bin_values.mean() for bin_values in np.array_split(point_values, _LONGITUDINAL_BIN_COUNT)])
    bin_means = bin_means.clip(_MIN_RELATIVE_BIN_MEAN * abs(point_values.mean()))
    return tuple((bin_means / bin_means.mean()).round(2).tolist())


def _measure_edge_statistics(region: Region, grey_image: np.ndarray, contrast: float) -> EdgeStatistics:
    """Measure the depth at the mask's edge, the depth variation along the centre line, and the lateral deviation."""
    centre_line = region.centre_line
    crop = grey_image[region.window]
    centre_intensities = crop[centre_line[:, 0], centre_line[:, 1]]

    # The morphological gradient selects the pixels on both sides of the mask's contour.
    kernel = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    contour_mask = cv2.morphologyEx(region.mask.astype(np.uint8), cv2.MORPH_GRADIENT, kernel) > 0
    edge_level = 1 + float(crop[contour_mask].mean() - centre_intensities.mean()) / contrast

    denoised_intensities = gaussian_filter1d(centre_intensities, _INTENSITY_NOISE_SIGMA_PX)
    intensity_trend = gaussian_filter1d(centre_intensities, _INTENSITY_TREND_SIGMA_PX)
    variation = float((denoised_intensities - intensity_trend).std()) / abs(contrast)

    smoothed_path = gaussian_filter1d(centre_line.astype(float), _CENTRE_LINE_SIGMA_PX, axis=0)
    path_trend = gaussian_filter1d(centre_line.astype(float), _PATH_TREND_SIGMA_PX, axis=0)
    dy, dx = (smoothed_path - path_trend).T
    tangent_y, tangent_x = np.gradient(path_trend, axis=0).T
    lateral_offsets = (dy * tangent_x - dx * tangent_y) / np.hypot(tangent_y, tangent_x).clip(1e-6)
    return EdgeStatistics(edge_level, variation, _estimate_robust_std(lateral_offsets))


def _estimate_robust_std(residuals: np.ndarray) -> float:
    """Estimate the standard deviation of zero-centred `residuals` from their median absolute value."""
    return _MAD_TO_STD * float(np.median(np.abs(residuals)))
