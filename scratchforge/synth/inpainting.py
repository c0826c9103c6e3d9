"""Removal of labelled defects from an image."""

import cv2
import numpy as np

from scratchforge.data import LabelledImage

_EXCLUSION_MARGIN_PX = 6  # A scratch's flanks extend beyond its mask.
_SHADING_SIGMAS_PX = (24, 8, 3)
_COARSER_SCALE_WEIGHT = 0.02
_GRAIN_SHIFT_COUNT = 6


def compute_exclusion_mask(labelled_image: LabelledImage) -> np.ndarray:
    """Return the H×W bool mask of the pixels within _EXCLUSION_MARGIN_PX of a labelled or ignored pixel."""
    mask = labelled_image.mask if labelled_image.ignore is None else labelled_image.mask | labelled_image.ignore
    return dilate_mask(mask.view(np.uint8), _EXCLUSION_MARGIN_PX).view(bool)


def dilate_mask(mask: np.ndarray, radius_px: int) -> np.ndarray:
    """Dilate an H×W uint8 or float32 `mask` with a square kernel that extends `radius_px` from its centre."""
    kernel_side = 2 * radius_px + 1
    return cv2.dilate(mask, np.ones((kernel_side, kernel_side), np.uint8))


def blur_image(image: np.ndarray, sigma_px: float) -> np.ndarray:
    """Apply a Gaussian filter to an H×W×C float image, and keep its channel axis."""
    return np.atleast_3d(cv2.GaussianBlur(image, (0, 0), sigma_px))


def estimate_shading(image: np.ndarray, exclusion_mask: np.ndarray) -> np.ndarray:
    """Estimate an image's low-frequency intensity by normalised convolution, from coarse to fine.

    Args:
        image: H×W×C float32.
        exclusion_mask: H×W bool mask of the pixels to interpolate from their surroundings.

    Returns:
        H×W×C float32 shading.
    """
    weights = (~exclusion_mask).astype(np.float32)[..., None]
    valid_pixels = image if exclusion_mask.all() else image[~exclusion_mask]
    mean_colour = valid_pixels.reshape(-1, image.shape[2]).mean(axis=0)
    shading = np.broadcast_to(mean_colour, image.shape)
    for sigma in _SHADING_SIGMAS_PX:
        weighted_sum = blur_image(image * weights, sigma) + _COARSER_SCALE_WEIGHT * shading
        weight_sum = blur_image(weights, sigma) + _COARSER_SCALE_WEIGHT
        shading = weighted_sum / weight_sum
    return shading


def inpaint_defects(image: np.ndarray, exclusion_mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Replace pixels with the interpolated shading plus grain copied from random offsets in `image`.

    Args:
        image: H×W×C float32.
        exclusion_mask: H×W bool mask of the pixels to replace.
        rng: Source of the offsets from which the grain is copied.

    Returns:
        A new H×W×C float32 image.
    """
    shading = estimate_shading(image, exclusion_mask)
    grain = (image - shading) * ~exclusion_mask[..., None]
    unfilled_mask = exclusion_mask.copy()
    for shift in rng.integers(0, exclusion_mask.shape, (_GRAIN_SHIFT_COUNT, 2)):
        fill_mask = unfilled_mask & ~np.roll(exclusion_mask, shift, axis=(0, 1))
        grain[fill_mask] = np.roll(grain, shift, axis=(0, 1))[fill_mask]
        unfilled_mask &= ~fill_mask
    return np.where(exclusion_mask[..., None], shading + grain, image)
