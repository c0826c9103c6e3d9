"""The Gaussian prior of a surface: the mean colours, power spectra and histograms of windows of the training images.

These statistics account for most of a texture, and for them the reverse process has a closed form. Sampling starts
from the prior at an intermediate noise level, so the network needs only a few steps for the non-Gaussian structure.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import fft
from scipy.special import ndtr

from scratchforge.data import LabelledImage
from scratchforge.data.images import to_float_image
from scratchforge.measure.contrast import compute_distance_map
from scratchforge.synth.inpainting import compute_exclusion_mask

_WINDOW_PX = 128
_WINDOW_CANDIDATE_COUNT = 4
_NORMAL_SCORES = np.linspace(-4, 4, 33)  # The standard normal scores at which a histogram's quantiles are stored.
_TAPER_END_PHASE = 0.02  # Keeps the weights at a window's border above zero.
_EXCLUSION_TAPER_PX = 8
_MIN_TEXTURE_STD = 0.5


class GaussianTexture(NamedTuple):
    """A stationary texture of one image size.

    Attributes:
        mean_colour: C intensities.
        amplitude: H × (W/2 + 1) × C complex filter that gives white noise the surface's spectrum.
        quantiles: The surface's standardised intensities at _NORMAL_SCORES, which reproduce its heavy tails.
    """

    mean_colour: np.ndarray
    amplitude: np.ndarray
    quantiles: np.ndarray

    def sample(self, rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        """Return H×W×C float32 intensities. `shape` must equal the `shape` passed to `Prior.sample_texture`."""
        white_spectrum = fft.rfft2(rng.standard_normal(shape, np.float32))[..., None]
        field = fft.irfft2(white_spectrum * self.amplitude, shape, axes=(0, 1))
        grey_field = field.mean(axis=2, keepdims=True)
        std = grey_field.std() + 1e-6
        histogram_matched = np.interp(grey_field / std, _NORMAL_SCORES, self.quantiles) * std
        return self.mean_colour + field + (histogram_matched - grey_field).astype(np.float32)


class WindowStatistics(NamedTuple):
    """One row of each array of `Prior`."""

    mean_colour: np.ndarray
    kernel: np.ndarray
    quantiles: np.ndarray


@dataclass(frozen=True)
class Prior:
    """The statistics of K windows. The field names are the keys of prior.safetensors.

    Attributes:
        means: K×C mean intensities.
        kernels: K×128×128×C centred filters that give white noise each window's spectrum.
        quantiles: K×33 standardised intensities at _NORMAL_SCORES.
    """

    means: np.ndarray
    kernels: np.ndarray
    quantiles: np.ndarray

    @classmethod
    def from_windows(cls, windows: Sequence[WindowStatistics]) -> Self:
        means, kernels, quantiles = zip(*windows, strict=True)
        return cls(np.stack(means), np.stack(kernels), np.stack(quantiles))

    @property
    def texture_std(self) -> float:
        """The median over the windows of the intensity's standard deviation."""
        variances = (self.kernels**2).sum(axis=(1, 2))
        return max(_MIN_TEXTURE_STD, float(np.sqrt(np.median(variances))))

    def sample_texture(self, rng: np.random.Generator, shape: tuple[int, int]) -> GaussianTexture:
        """Return the texture of a random window, for images with the height and width `shape`."""
        index = rng.integers(len(self.means))
        height, width = shape
        offsets = np.arange(_WINDOW_PX) - _WINDOW_PX // 2
        periodic_kernel = np.zeros((height, width, self.means.shape[1]), np.float32)
        np.add.at(periodic_kernel, (offsets[:, None] % height, offsets % width), self.kernels[index])
        return GaussianTexture(self.means[index], fft.rfft2(periodic_kernel, axes=(0, 1)), self.quantiles[index])


def sample_window_statistics(labelled: LabelledImage, channel_count: int, rng: np.random.Generator) -> WindowStatistics:
    """Measure the defect-free pixels of a random window.

    Args:
        labelled: A training image and its labels.
        channel_count: Channels of the model, 1 or 3.
        rng: Source of the candidate windows. The candidate with the most defect-free pixels is measured.

    Returns:
        The window's statistics, as float32.
    """
    image_valid_mask = ~compute_exclusion_mask(labelled)
    max_corner = np.maximum(np.subtract(image_valid_mask.shape, _WINDOW_PX), 0)
    corners = rng.integers(0, max_corner + 1, (_WINDOW_CANDIDATE_COUNT, 2))
    candidate_windows = [np.s_[top : top + _WINDOW_PX, left : left + _WINDOW_PX] for top, left in corners]
    window = max(candidate_windows, key=lambda candidate: image_valid_mask[candidate].sum())
    pixels = to_float_image(labelled.image[window], channel_count)
    valid_mask = image_valid_mask[window]
    if not valid_mask.any():
        valid_mask = np.ones_like(valid_mask)

    weights = _compute_taper_weights(valid_mask)
    mean_colour = np.average(pixels.reshape(-1, channel_count), axis=0, weights=weights.ravel() ** 2)
    spectrum = fft.rfft2((pixels - mean_colour) * weights[..., None], (_WINDOW_PX, _WINDOW_PX), axes=(0, 1))
    # Removing the phase that the channels share makes the kernel compact, and keeps their relative phases.
    shared_phase = np.angle(spectrum.sum(axis=2, keepdims=True))
    spectrum *= np.exp(-1j * shared_phase) / np.sqrt((weights**2).sum())
    kernel = fft.fftshift(fft.irfft2(spectrum, axes=(0, 1)), axes=(0, 1))

    intensities = pixels[valid_mask].mean(axis=1)
    standard_scores = (intensities - intensities.mean()) / (intensities.std() + 1e-6)
    quantiles = np.quantile(standard_scores, ndtr(_NORMAL_SCORES))
    return WindowStatistics(mean_colour.astype(np.float32), kernel.astype(np.float32), quantiles.astype(np.float32))


def _compute_taper_weights(valid_mask: np.ndarray) -> np.ndarray:
    """Return H×W weights that decrease towards the border and the invalid pixels, to limit spectral leakage."""
    row_taper, column_taper = (
        np.sin(np.linspace(_TAPER_END_PHASE, np.pi - _TAPER_END_PHASE, side)) for side in valid_mask.shape
    )
    weights = np.outer(row_taper, column_taper)
    if not valid_mask.all():
        weights *= np.minimum(compute_distance_map(~valid_mask) / _EXCLUSION_TAPER_PX, 1)
    return weights
