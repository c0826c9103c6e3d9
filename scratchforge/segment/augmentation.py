"""Augmentations of training patches. An image is H×W×C float32 intensities, and a label is H×W×2 uint8."""

import math
from itertools import product

import cv2
import numpy as np

_GREY_PROBABILITY = 0.25
_SATURATION_RANGE = (0.6, 1.3)
_CHANNEL_GAIN_STD = 0.04
_LOG_CONTRAST_RANGE = (-0.35, 0.35)
_LOG_EXPOSURE_RANGE = (-0.25, 0.2)
_BLUR_PROBABILITY = 0.2
_BLUR_RANGE_PX = (0.4, 1.0)
_NOISE_PROBABILITY = 0.25
_MAX_NOISE_STD = 3
_PASTE_WINDOW_PX = 41  # The side of the window in which the local intensity is averaged.
_GLOBAL_MEAN_WEIGHT = 0.05  # Gives a local mean to a window that a defect fills.
_INTENSITY_OFFSET = 8  # Bounds intensity ratios in dark areas.
_PASTE_CONTRAST_RANGE = (0.6, 1.25)


def reflect_min_defect_corner(image: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a patch mirrored out from the corner with the fewest defect pixels.

    In a dataset of tight crops, no other patch would show a defect-free surface alone.
    """
    corner_px = 3 * len(image) // 8
    padding_px = len(image) - corner_px
    ends = (slice(corner_px), slice(-corner_px, None))
    corner = min(product(ends, ends), key=lambda window: label[window][..., 0].sum())
    border = (0, padding_px, 0, padding_px, cv2.BORDER_REFLECT)
    return np.atleast_3d(cv2.copyMakeBorder(image[corner], *border)), cv2.copyMakeBorder(label[corner], *border)


def apply_photometric_jitter(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return `image` with another colour, exposure, focus and noise level. A defect's polarity is kept."""
    if image.shape[2] == 3:
        grey = cv2.transform(image, np.full((1, 3), 1 / 3))[..., None]
        saturation = 0.0 if rng.random() < _GREY_PROBABILITY else rng.uniform(*_SATURATION_RANGE)
        channel_gains = np.exp(rng.normal(0, _CHANNEL_GAIN_STD, 3)).astype(np.float32)
        image = grey + (image * channel_gains - grey) * saturation
    mean = float(image.mean())
    contrast = math.exp(rng.uniform(*_LOG_CONTRAST_RANGE))
    exposure = math.exp(rng.uniform(*_LOG_EXPOSURE_RANGE))
    image = (image - mean) * contrast + mean * exposure
    if rng.random() < _BLUR_PROBABILITY:
        image = np.atleast_3d(cv2.GaussianBlur(image, (0, 0), rng.uniform(*_BLUR_RANGE_PX)))
    if rng.random() < _NOISE_PROBABILITY:
        image += rng.standard_normal((*image.shape[:2], 1), np.float32) * rng.uniform(0, _MAX_NOISE_STD)
    return np.clip(image, 0, 255)


def paste_defects(
    image: np.ndarray, label: np.ndarray, source_image: np.ndarray, source_label: np.ndarray, rng: np.random.Generator
) -> None:
    """Copy the defects of a source patch into another patch, with the same contrast relative to the local mean.

    Args:
        image: The target patch, which is modified in place.
        label: Its label, which is modified in place.
        source_image: The patch with the defects.
        source_label: Its label. Ignored pixels are not copied.
        rng: The source of the random contrast.
    """
    source_mask = source_label.min(axis=2)
    dilated_mask = cv2.dilate(source_mask.astype(np.float32) / 255, np.ones((3, 3)))
    opacity = cv2.GaussianBlur(dilated_mask, (5, 5), 1)[..., None]
    surface_weight = 1.001 - opacity
    weighted_surface = source_image * surface_weight
    global_mean = weighted_surface.sum((0, 1)) / surface_weight.sum()
    source_mean = _compute_local_mean(weighted_surface) + _GLOBAL_MEAN_WEIGHT * global_mean
    source_mean /= _compute_local_mean(surface_weight) + _GLOBAL_MEAN_WEIGHT
    ratio = (source_image + _INTENSITY_OFFSET) / (source_mean + _INTENSITY_OFFSET)
    gain = ratio ** rng.uniform(*_PASTE_CONTRAST_RANGE)
    pasted = (_compute_local_mean(image) + _INTENSITY_OFFSET) * gain - _INTENSITY_OFFSET
    image += opacity * (pasted - image)
    np.maximum(label[..., 0], source_mask, out=label[..., 0])


def _compute_local_mean(image: np.ndarray) -> np.ndarray:
    return np.atleast_3d(cv2.blur(image, (_PASTE_WINDOW_PX, _PASTE_WINDOW_PX)))
