"""Background augmentation: defect-free variation between specimens, which a few photographs do not cover."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from scratchforge.synth.inpainting import blur_image

_NOISE_GRID_SHAPE = (128, 128)
# Each _SCALE_PX value is a feature size along the scratches and across them.

_LOG_MEAN_STD = 0.3
_DARK_CONTRAST_HEADROOM = 1.5
_MAX_MEAN_INTENSITY = 200
_SHADING_SIGMA_PX = 6
_LOG_GRAIN_GAIN_STD = 0.25
_MAX_LOG_SHADING_STD = 0.12
_SHADING_SCALE_PX = (90, 60)

_STAIN_PROBABILITY = 0.35
_STAIN_WIDTH_RANGE_PX = (4, 14)
_STAIN_ELONGATION_RANGE = (1, 4)
_STAIN_THRESHOLD_RANGE = (0.5, 2)
_STAIN_EDGE_STEEPNESS = 3
_STAIN_DEPTH_RANGE = (0.03, 0.25)  # Relative to the mean intensity.

_STREAK_PROBABILITY = 0.6
_STREAK_LENGTH_RANGE_PX = (40, 200)
_STREAK_WIDTHS_PX = (1.5, 4, 10)
_STREAK_LOG_GAIN_STD, _STREAK_GAIN_SCALE_PX = 0.4, (80, 30)
_STREAK_CONTRAST_RANGE = (0.03, 0.15)  # Relative to the scratches' contrast.

_BAND_PROBABILITY = 0.75
_BAND_SPACING_PX = 100  # The maximum number of bands grows by one with each such length of the image.
_BAND_SIGMA_RANGE_PX = (5, 30)
_BAND_LOG_GAIN_STD, _BAND_GAIN_SCALE_PX = 0.35, (50, 40)
_BAND_STRIATION_STD, _BAND_STRIATION_SCALE_PX = 0.15, (30, 1.5)
_BAND_CONTRAST_RANGE = (-0.25, 0.5)  # Relative to the scratches' contrast.
_FULL_CONTRAST_BAND_SIGMA_PX = 12  # A narrower band would resemble a scratch, so its contrast is reduced.

type _NoiseSampler = Callable[[float, float], np.ndarray]


def augment_background(
    background: np.ndarray, direction_deg: float, contrast: float, rng: np.random.Generator
) -> np.ndarray:
    """Change a background's mean, shading and grain amplitude, and add stains, streaks and bands at random.

    Args:
        background: H×W×C float32 intensities, from 0 to 255.
        direction_deg: Direction of the scratches that will be inserted. Streaks and bands are parallel to it.
        contrast: Signed contrast of the scratches. It scales the streaks and bands, and bounds the new mean.
        rng: Source of randomness.

    Returns:
        A new H×W×C float32 image, which is not clipped.
    """
    sample_noise = partial(_sample_anisotropic_noise, background.shape, direction_deg, rng)
    original_mean = max(1.0, float(background.mean()))
    mean_intensity = _sample_mean_intensity(original_mean, contrast, rng)
    scaled_background = background * (mean_intensity / original_mean)

    shading = blur_image(scaled_background, _SHADING_SIGMA_PX)
    grain_gain = np.exp(rng.normal(0, _LOG_GRAIN_GAIN_STD))
    image = shading + (scaled_background - shading) * grain_gain
    image *= np.exp(rng.uniform(0, _MAX_LOG_SHADING_STD) * sample_noise(*_SHADING_SCALE_PX))

    if rng.random() < _STAIN_PROBABILITY:
        image -= _sample_stains(sample_noise, mean_intensity, rng)
    if rng.random() < _STREAK_PROBABILITY:
        image += _sample_streaks(sample_noise, contrast, rng)
    if rng.random() < _BAND_PROBABILITY:
        _add_bands(image, sample_noise, direction_deg, contrast, rng)
    return image.astype(np.float32)


def _sample_mean_intensity(original_mean: float, contrast: float, rng: np.random.Generator) -> float:
    """Sample a mean intensity near `original_mean`, bounded so that a scratch of `contrast` does not clip more."""
    min_mean = min(original_mean, max(0, -_DARK_CONTRAST_HEADROOM * contrast))
    max_mean = max(original_mean, min(_MAX_MEAN_INTENSITY, 255 - contrast))
    return float(np.clip(original_mean * np.exp(rng.normal(0, _LOG_MEAN_STD)), min_mean, max_mean))


def _sample_stains(sample_noise: _NoiseSampler, mean_intensity: float, rng: np.random.Generator) -> np.ndarray:
    """Return the H×W×1 intensity offsets to subtract for stains, which are sampled as thresholded noise."""
    width_px = rng.uniform(*_STAIN_WIDTH_RANGE_PX)
    length_px = width_px * rng.uniform(*_STAIN_ELONGATION_RANGE)
    noise = sample_noise(length_px, width_px)
    opacity = np.clip(_STAIN_EDGE_STEEPNESS * (noise - rng.uniform(*_STAIN_THRESHOLD_RANGE)), 0, 1)
    return opacity * mean_intensity * rng.uniform(*_STAIN_DEPTH_RANGE)


def _sample_streaks(sample_noise: _NoiseSampler, contrast: float, rng: np.random.Generator) -> np.ndarray:
    """Return the H×W×1 intensity offsets to add for streaks, which are sums of elongated noise of several widths."""
    layers = []
    for width_px in _STREAK_WIDTHS_PX:
        weight = rng.random()
        length_px = rng.uniform(*_STREAK_LENGTH_RANGE_PX)
        layers.append(weight * sample_noise(length_px, width_px))
    local_gain = np.exp(_STREAK_LOG_GAIN_STD * sample_noise(*_STREAK_GAIN_SCALE_PX))
    return sum(layers) * local_gain * contrast * rng.uniform(*_STREAK_CONTRAST_RANGE)


def _add_bands(
    image: np.ndarray, sample_noise: _NoiseSampler, direction_deg: float, contrast: float, rng: np.random.Generator
) -> None:
    """Add straight bands with a Gaussian cross-section to `image`, in place."""
    rows, columns = np.indices(image.shape[:2])[..., None]
    angle = np.radians(direction_deg)
    lateral_position = rows * np.cos(angle) - columns * np.sin(angle)
    band_count = rng.integers(1, 2 + max(image.shape) // _BAND_SPACING_PX)
    for sigma_px in np.exp(rng.uniform(*np.log(_BAND_SIGMA_RANGE_PX), band_count)):
        centre = rng.uniform(lateral_position.min(), lateral_position.max())
        band = np.exp(-0.5 * ((lateral_position - centre) / sigma_px) ** 2)
        local_gain = np.exp(_BAND_LOG_GAIN_STD * sample_noise(*_BAND_GAIN_SCALE_PX))
        striation = 1 + _BAND_STRIATION_STD * sample_noise(*_BAND_STRIATION_SCALE_PX)
        band *= local_gain * striation
        attenuation = min(1, sigma_px / _FULL_CONTRAST_BAND_SIGMA_PX)
        image += band * contrast * rng.uniform(*_BAND_CONTRAST_RANGE) * attenuation


def _sample_anisotropic_noise(
    shape: tuple[int, ...], direction_deg: float, rng: np.random.Generator, length_px: float, width_px: float
) -> np.ndarray:
    """Return H×W×1 smooth noise of about unit variance, with features of `length_px` along `direction_deg`."""
    angle = np.radians(direction_deg)
    rotation = np.array([[np.cos(angle), np.sin(angle), 0], [-np.sin(angle), np.cos(angle), 0]])
    pixel_to_grid = rotation / (2 * np.array([[length_px], [width_px]]))
    grid = rng.standard_normal(_NOISE_GRID_SHAPE, np.float32)
    height, width = shape[:2]
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(grid, pixel_to_grid, (width, height), flags=flags, borderMode=cv2.BORDER_WRAP)[..., None]
