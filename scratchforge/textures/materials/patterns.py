"""Tiling patterns that machining and coating leave on a surface."""

from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from scipy import fft

Pattern = Literal["brushed", "ground", "blasted", "polished", "rolled", "coated", "cleaved"]
TILE_SIZE = 1024  # Side of a pattern tile, in texels.
_MAX_GAUSSIAN_EXPONENT = 60  # Keeps exp(-x) above the float32 subnormal range.
# Correlation between height and tone (depressions are darker), and its complement sqrt(1 - 0.6²).
_TONE_HEIGHT_WEIGHT = 0.6
_TONE_INDEPENDENT_WEIGHT = 0.8


class _NoiseLayer(NamedTuple):
    """Anisotropic Gaussian-filtered noise."""

    scale_along: float  # Feature size along the grain, in texels.
    scale_across: float  # Feature size across the grain, in texels.
    slope_rms: float
    tone_std: float  # Standard deviation of the logarithm of the colour.


_LAYERS_BY_PATTERN: dict[Pattern, list[_NoiseLayer]] = {
    "brushed": [
        _NoiseLayer(70, 0.6, 0.035, 0.09),
        _NoiseLayer(160, 2.2, 0.02, 0.06),
        _NoiseLayer(9, 0.7, 0.012, 0.04),
        _NoiseLayer(200, 25, 0.008, 0.04),
    ],
    "ground": [
        _NoiseLayer(9, 0.7, 0.05, 0.1),
        _NoiseLayer(28, 2, 0.025, 0.06),
        _NoiseLayer(5, 90, 0.006, 0.025),  # Chatter marks of the grinding wheel.
        _NoiseLayer(60, 40, 0.008, 0.04),
    ],
    "blasted": [
        _NoiseLayer(0.8, 0.8, 0.075, 0.11),
        _NoiseLayer(2.2, 2.2, 0.035, 0.06),
        _NoiseLayer(40, 40, 0.006, 0.04),
    ],
    "polished": [
        _NoiseLayer(40, 0.7, 0.004, 0.015),
        _NoiseLayer(7, 7, 0.003, 0.008),
        _NoiseLayer(60, 60, 0.012, 0.025),
    ],
    "rolled": [
        _NoiseLayer(1.2, 0.8, 0.025, 0.09),
        _NoiseLayer(5, 2.5, 0.012, 0.06),
        _NoiseLayer(70, 3, 0.008, 0.05),
        _NoiseLayer(22, 14, 0.006, 0.07),
        _NoiseLayer(220, 40, 0.012, 0.1),
    ],
    "coated": [
        _NoiseLayer(0.9, 0.9, 0.012, 0.035),
        _NoiseLayer(5, 5, 0.03, 0.012),
        _NoiseLayer(70, 70, 0.006, 0.025),
    ],
    "cleaved": [
        _NoiseLayer(0.9, 0.9, 0.004, 0.035),
        _NoiseLayer(45, 1.6, 0.005, 0.018),  # Hackle lines of the cleavage plane.
        _NoiseLayer(9, 9, 0.002, 0.015),
        _NoiseLayer(80, 80, 0.008, 0.04),
    ],
}


@lru_cache(maxsize=8)
def generate_pattern(pattern: Pattern) -> np.ndarray:
    """Generate one tile of a pattern by filtering white noise in the frequency domain.

    Args:
        pattern: The pattern's name, which also seeds the noise.

    Returns:
        A (TILE_SIZE, TILE_SIZE, 3) float32 array: slope along the grain, slope across it, and log tone.
    """
    frequency_along = 2 * np.pi * fft.rfftfreq(TILE_SIZE).astype(np.float32)
    frequency_across = 2 * np.pi * fft.fftfreq(TILE_SIZE).astype(np.float32)[:, None]
    squared_frequency = frequency_along**2 + frequency_across**2

    height_power = np.zeros_like(squared_frequency)
    tone_power = np.zeros_like(squared_frequency)
    for layer in _LAYERS_BY_PATTERN[pattern]:
        exponent = (frequency_along * layer.scale_along) ** 2 + (frequency_across * layer.scale_across) ** 2
        power = np.exp(-np.minimum(exponent, _MAX_GAUSSIAN_EXPONENT))
        height_power += power * (layer.slope_rms**2 / (power * squared_frequency).mean())
        tone_power += power * (layer.tone_std**2 / power.mean())

    rng = np.random.default_rng(list(pattern.encode()))
    height_noise, independent_noise = fft.rfft2(rng.standard_normal((2, TILE_SIZE, TILE_SIZE), np.float32))
    tone_noise = _TONE_HEIGHT_WEIGHT * height_noise + _TONE_INDEPENDENT_WEIGHT * independent_noise
    height_spectrum = height_noise * np.sqrt(height_power)
    tone_spectrum = tone_noise * np.sqrt(tone_power)
    # Multiplying a spectrum by iω differentiates it.
    spectra = np.stack([1j * frequency_along * height_spectrum, 1j * frequency_across * height_spectrum, tone_spectrum])
    return np.dstack(list(fft.irfft2(spectra)))
