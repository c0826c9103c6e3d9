"""Scratch masks and per-scratch metadata, computed from the camera's rays and the rendered image."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from scratchforge.data import LabelledImage
from scratchforge.data.images import to_greyscale
from scratchforge.data.metadata import ScratchMetadata
from scratchforge.measure import Region
from scratchforge.measure.contrast import Contrast, compute_distance_map
from scratchforge.scenes import Scene
from scratchforge.scenes.grooves import Groove, GrooveProjection
from scratchforge.scenes.recipe import LabelConfig

_MARGIN_PX = 2.5  # Width of the surface beside a scratch that serves as its background.
_LONGITUDINAL_SIGMA_PX = 7  # Intensities are averaged along the scratch with this Gaussian.
_LATERAL_BIN_WIDTH_PX = 1.5
_MIN_BIN_COUNT_FRACTION = 0.4  # Lateral bins with fewer pixels than this fraction of the maximum are excluded.
_MAD_TO_STD = 1.48  # Converts a median absolute deviation to the standard deviation of a normal distribution.
# A longitudinal bin is visible if one of its lateral bins differs from the background by more than both thresholds.
_MIN_VISIBLE_CONTRAST = 2.5  # The unit is 8-bit intensity.
_MIN_VISIBLE_CONTRAST_TO_NOISE = 0.55


def compute_labels(scene: Scene, image: np.ndarray, config: LabelConfig) -> tuple[LabelledImage, list[ScratchMetadata]]:
    """Label the grooves of a rendered scene.

    Args:
        scene: The scene that `image` shows.
        image: (H, W, C) uint8 or uint16 output of the sensor model.
        config: The labelling policy.

    Returns:
        The image with its mask and ignore mask, and the metadata of each groove that is in view.
    """
    geometric_mask = np.zeros(scene.camera.shape, bool)
    projected_grooves = []
    for groove in scene.grooves:
        projection = groove.project_to_image(scene.part, scene.camera, _MARGIN_PX)
        is_scratch = groove.scratch.compute_label_mask(
            projection.along_px, projection.across_px, projection.footprint_px
        )
        if is_scratch.any():
            geometric_mask[projection.rows[is_scratch], projection.columns[is_scratch]] = True
            projected_grooves.append((groove, projection, is_scratch))

    grey_image = to_greyscale(image)
    visible_mask = np.zeros_like(geometric_mask)
    records = []
    for groove, projection, is_scratch in projected_grooves:
        is_visible = is_scratch & _compute_visibility(projection, is_scratch, grey_image, geometric_mask)
        visible_mask[projection.rows[is_visible], projection.columns[is_visible]] = True
        groove_mask = np.zeros_like(geometric_mask)
        groove_mask[projection.rows[is_scratch], projection.columns[is_scratch]] = True
        probe = Region.from_mask(groove_mask).create_contrast_probe(geometric_mask)
        visible_fraction = float(is_visible.sum() / is_scratch.sum())
        records.append(_build_scratch_metadata(groove, probe.measure_contrast(grey_image), visible_fraction))
    return _apply_label_policy(image, geometric_mask, visible_mask, config), records


def _apply_label_policy(
    image: np.ndarray, geometric_mask: np.ndarray, visible_mask: np.ndarray, config: LabelConfig
) -> LabelledImage:
    """Select the mask for `config.policy`, and add invisible scratch pixels, dilated by 1 px, to the ignore mask."""
    if config.policy == "geometric":
        return LabelledImage(image, geometric_mask)
    mask = compute_distance_map(visible_mask) <= config.widen_px if config.policy == "widened" else visible_mask
    invisible_mask = geometric_mask & ~visible_mask
    ignore_mask = cv2.dilate(invisible_mask.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    return LabelledImage(image, mask, ignore_mask & ~mask)


def _compute_visibility(
    projection: GrooveProjection, is_scratch: np.ndarray, grey_image: np.ndarray, geometric_mask: np.ndarray
) -> np.ndarray:
    """Return, for each pixel of `projection`, whether the groove is visible at that pixel's arc length.

    Lateral bins are tested separately, because the bright and dark walls of a groove cancel in its mean.
    """
    is_background = ~geometric_mask[projection.rows, projection.columns]
    if not is_background.any():
        return np.ones_like(is_scratch)
    longitudinal_bins = np.rint(projection.along_px - projection.along_px.min()).astype(int)
    lateral_bins = np.rint(projection.across_px / projection.footprint_px / _LATERAL_BIN_WIDTH_PX).astype(int)
    lateral_bins -= lateral_bins.min()

    intensities = grey_image[projection.rows, projection.columns]
    single_bin = np.zeros_like(lateral_bins)
    background_means, _ = _compute_bin_means(intensities, is_background, longitudinal_bins, single_bin)
    residuals = intensities - background_means[longitudinal_bins, 0]
    noise_std = _MAD_TO_STD * np.median(np.abs(residuals[is_background]))

    bin_means, bin_counts = _compute_bin_means(residuals, is_scratch, longitudinal_bins, lateral_bins)
    has_enough_pixels = bin_counts > _MIN_BIN_COUNT_FRACTION * bin_counts.max(axis=1, keepdims=True)
    peak_contrast = (np.abs(bin_means) * has_enough_pixels).max(axis=1)
    threshold = max(_MIN_VISIBLE_CONTRAST, _MIN_VISIBLE_CONTRAST_TO_NOISE * noise_std)
    is_bin_visible = gaussian_filter1d(peak_contrast, _LONGITUDINAL_SIGMA_PX) > threshold
    return is_bin_visible[longitudinal_bins]


def _compute_bin_means(
    intensities: np.ndarray, is_included: np.ndarray, longitudinal_bins: np.ndarray, lateral_bins: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and count of the included `intensities` in each 2-D bin, smoothed along the groove."""
    shape = longitudinal_bins.max() + 1, lateral_bins.max() + 1
    bin_count = shape[0] * shape[1]
    flat_bins = (longitudinal_bins * shape[1] + lateral_bins)[is_included]
    sums = np.bincount(flat_bins, intensities[is_included], bin_count).reshape(shape)
    counts = np.bincount(flat_bins, minlength=bin_count).astype(float).reshape(shape)
    sums = gaussian_filter1d(sums, _LONGITUDINAL_SIGMA_PX, axis=0)
    counts = gaussian_filter1d(counts, _LONGITUDINAL_SIGMA_PX, axis=0)
    return sums / np.maximum(counts, 1e-6), counts


def _build_scratch_metadata(groove: Groove, contrast: Contrast, visible_fraction: float) -> ScratchMetadata:
    """Return the entry of one groove in metadata.jsonl."""
    scratch = groove.scratch
    return ScratchMetadata(
        style=scratch.style,
        segments=scratch.segments,
        width_mm=_round_to_significant_digits(scratch.width_px * groove.mm_per_px),
        length_mm=_round_to_significant_digits(scratch.length_px * groove.mm_per_px),
        depth_um=_round_to_significant_digits(groove.parameters.depth_um),
        width_px=round(scratch.width_px, 2),
        length_px=round(scratch.length_px, 1),
        contrast=round(contrast.intensity_difference, 2),
        shallow=contrast.is_shallow,
        visible_share=round(visible_fraction, 3),
    )


def _round_to_significant_digits(value: float, digit_count: int = 4) -> float:
    return float(f"{value:.{digit_count}g}")
