"""Texture statistics, which compare surfaces whose grain is not aligned pixel by pixel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.ndimage import uniform_filter

from scratchforge.measure.contrast import compute_distance_map

_TILE_PX = 64
_BAND_EDGES = np.array([0.5, 1.5, 2.5, 4, 6, 9, 13, 18, 24, 32])  # Cycles per tile.
_QUANTILE_LEVELS = np.linspace(0.005, 0.995, 100)

_BLOCK_PX = 32
_BLOCK_STRIDE_PX = _BLOCK_PX // 2
_SHADING_SIGMA_PX = _BLOCK_PX / 8
# Gaussian sigmas of the gradient energies. Zero is the unfiltered image, in which sensor noise dominates.
_ENERGY_SIGMAS_PX = (0.0, 0.6, 1.2, 2.5, 5.0)
_ENERGY_FLOOR = 0.05  # This offset keeps the logarithm finite on a constant surface.
_MIN_BLOCK_VALID_FRACTION = 0.4
_MEDIAN_SAMPLE_STRIDE = 7
_POWER_SMOOTHING_BINS = 3
_POWER_FLOOR = 1e-3
_DIRECTION_SIGMA_PX = 1.0
_DIRECTION_MARGIN_PX = 4


@dataclass(frozen=True)
class Texture:
    """The histogram and radial power spectrum of a surface.

    Attributes:
        quantiles: Intensities at 100 evenly spaced quantile levels.
        spectrum_db: Mean power in each frequency band.
    """

    quantiles: np.ndarray
    spectrum_db: np.ndarray

    @classmethod
    def from_images(cls, grey_images: Sequence[np.ndarray]) -> Self:
        """Pool the statistics over H×W float images of at least 64 px a side."""
        tiles = np.stack(
            [
                image[top : top + _TILE_PX, left : left + _TILE_PX]
                for image in grey_images
                for top in range(0, image.shape[0] - _TILE_PX + 1, _TILE_PX)
                for left in range(0, image.shape[1] - _TILE_PX + 1, _TILE_PX)
            ]
        )
        window = np.outer(np.hanning(_TILE_PX), np.hanning(_TILE_PX))
        centred_tiles = tiles - tiles.mean(axis=(1, 2), keepdims=True)
        power = (np.abs(np.fft.rfft2(centred_tiles * window)) ** 2).mean(axis=0)
        x_frequencies, y_frequencies = np.meshgrid(np.fft.rfftfreq(_TILE_PX), np.fft.fftfreq(_TILE_PX))
        band_indices = np.digitize(np.hypot(x_frequencies, y_frequencies) * _TILE_PX, _BAND_EDGES)
        band_powers = np.array([power[band_indices == index].mean() for index in range(1, len(_BAND_EDGES))])
        return cls(np.quantile(tiles, _QUANTILE_LEVELS), 10 * np.log10(band_powers + 1e-6))

    def compute_histogram_distance(self, other: "Texture") -> float:
        """Return the earth mover's distance to the histogram of `other`, in intensity units."""
        return float(np.abs(self.quantiles - other.quantiles).mean())

    def compute_spectrum_distance(self, other: "Texture") -> float:
        """Return the mean absolute difference from the power spectrum of `other`, in dB."""
        return float(np.abs(self.spectrum_db - other.spectrum_db).mean())


def compute_block_means(images: np.ndarray, valid_mask: np.ndarray, side_px: int) -> tuple[np.ndarray, np.ndarray]:
    """Average the valid pixels of each square block.

    Args:
        images: N×H×W float32 values to average.
        valid_mask: H×W bool mask of the pixels to include.
        side_px: Approximate side of a block.

    Returns:
        The N×B means of the B blocks in row-major order, and each block's fraction of valid pixels.
    """
    grid_size = [max(1, side // side_px) for side in valid_mask.shape[::-1]]
    weights = valid_mask.astype(np.float32)
    valid_fractions = cv2.resize(weights, grid_size, interpolation=cv2.INTER_AREA).ravel()
    masked_means = [cv2.resize(image * weights, grid_size, interpolation=cv2.INTER_AREA).ravel() for image in images]
    return np.array(masked_means) / np.maximum(valid_fractions, 1e-6), valid_fractions


def compute_block_energies_db(grey_image: np.ndarray, valid_mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute each block's gradient energy along and across its grain, at five scales.

    The energies are the eigenvalues of the gradient covariance, so they are invariant to rotation.

    Args:
        grey_image: H×W float32 intensities.
        valid_mask: H×W bool mask of the pixels to measure.

    Returns:
        For the B blocks with enough valid pixels: B×5×2 energies in dB, and B×2 mean intensity and gradient magnitude.
    """
    border_distances = compute_distance_map(~valid_mask)
    median_distance = np.quantile(border_distances[valid_mask][::_MEDIAN_SAMPLE_STRIDE], 0.5)
    energies = []
    for sigma in _ENERGY_SIGMAS_PX:
        blurred = cv2.GaussianBlur(grey_image, (0, 0), sigma) if sigma else grey_image
        dx = np.diff(blurred, axis=1)[1:]
        dy = np.diff(blurred, axis=0)[:, 1:]
        # The blur spreads invalid pixels by about two sigmas. A narrow mask keeps at least its inner half.
        interior_mask = border_distances[1:, 1:] >= min(2 + 2 * sigma, median_distance)
        moments = np.array([blurred[1:, 1:], dx, dy, dx * dx, dx * dy, dy * dy])
        block_means, valid_fractions = compute_block_means(moments, interior_mask, _BLOCK_PX)
        mean_intensity, mean_dx, mean_dy, mean_dxx, mean_dxy, mean_dyy = block_means
        variance_x = mean_dxx - mean_dx * mean_dx
        variance_y = mean_dyy - mean_dy * mean_dy
        covariance_xy = mean_dxy - mean_dx * mean_dy
        covariance = np.array([[variance_x, covariance_xy], [covariance_xy, variance_y]]).T
        scale_normalization = (1 + 2 * sigma) ** 2
        energies.append(np.linalg.eigvalsh(covariance).clip(0) * scale_normalization)

    # The block selection and the shading are those of the coarsest scale.
    is_valid_block = valid_fractions >= min(_MIN_BLOCK_VALID_FRACTION, valid_fractions.max())
    energies_db = 10 * np.log10(np.stack(energies, axis=1)[is_valid_block] + _ENERGY_FLOOR)
    shading = np.column_stack([mean_intensity, np.hypot(mean_dx, mean_dy)])
    return energies_db, shading[is_valid_block]


def compute_grain_energy_db(grey_image: np.ndarray, valid_mask: np.ndarray) -> np.ndarray:
    """Return the 5×2 median over blocks of `compute_block_energies_db`, which is robust to outlier blocks."""
    energies_db, _ = compute_block_energies_db(grey_image, valid_mask)
    return np.median(energies_db, axis=0)


def align_grain(image: np.ndarray, reference: np.ndarray, valid_mask: np.ndarray) -> np.ndarray:
    """Return `image` with the grain phase of `reference`, preserving the local power spectrum of `image`.

    Two specimens of one finish never match pixel by pixel. Without this alignment, a constant image would get a
    higher PSNR than an image with the correct texture.

    Args:
        image: H×W×C float32 image to align.
        reference: H×W×C float32 image that provides the phase.
        valid_mask: H×W bool mask of the pixels to align.

    Returns:
        H×W×C float32, equal to `image` outside `valid_mask`.
    """
    weights = valid_mask.astype(np.float32)[..., None]
    image_grain = _remove_shading(image, weights)
    reference_grain = _remove_shading(reference, weights)

    # A sine window at half-block strides, applied before and after the transform, sums to one in the overlap-add.
    sine_window = np.sin(np.pi * (np.arange(_BLOCK_PX) + 0.5) / _BLOCK_PX)
    window = np.outer(sine_window, sine_window).astype(np.float32)
    stride = _BLOCK_STRIDE_PX
    padding = [(stride, stride + -side % stride) for side in valid_mask.shape] + [(0, 0)]
    image_blocks = _extract_blocks(np.pad(image_grain, padding))
    reference_blocks = _extract_blocks(np.pad(reference_grain, padding))

    padded_grain = np.pad(np.zeros_like(image_grain), padding)
    for row_index, block_rows in enumerate(zip(image_blocks, reference_blocks, strict=True)):
        spectra = fft.fft2(np.array(block_rows) * window)
        smoothed_powers = uniform_filter(np.abs(spectra) ** 2, _POWER_SMOOTHING_BINS, mode="wrap", axes=(3, 4))
        image_power, reference_power = smoothed_powers.clip(0) + _POWER_FLOOR
        aligned_blocks = fft.ifft2(spectra[1] * np.sqrt(image_power / reference_power)).real * window
        top = row_index * stride
        for column_index, block in enumerate(aligned_blocks):
            left = column_index * stride
            padded_grain[top : top + _BLOCK_PX, left : left + _BLOCK_PX] += block.transpose(1, 2, 0)

    height, width = valid_mask.shape
    aligned_grain = padded_grain[stride : stride + height, stride : stride + width]
    return image + (aligned_grain - image_grain) * weights


def estimate_grain_direction(grey_image: np.ndarray, valid_mask: np.ndarray) -> np.ndarray:
    """Estimate the direction in which the intensity varies least.

    Args:
        grey_image: H×W float intensities.
        valid_mask: H×W bool mask of the pixels to measure.

    Returns:
        A unit vector (x, y).
    """
    dy, dx = np.gradient(cv2.GaussianBlur(grey_image, (0, 0), _DIRECTION_SIGMA_PX))
    border_distances = compute_distance_map(~valid_mask)
    median_distance = np.quantile(border_distances[valid_mask], 0.5)
    interior_mask = border_distances >= min(_DIRECTION_MARGIN_PX, median_distance)
    _, eigenvectors = np.linalg.eigh(np.cov(dx[interior_mask], dy[interior_mask]))
    return eigenvectors[:, 0]


def _remove_shading(image: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the H×W×C `image` minus its local weighted mean, multiplied by the H×W×1 `weights`."""
    weighted_sum = np.atleast_3d(cv2.GaussianBlur(image * weights, (0, 0), _SHADING_SIGMA_PX))
    weight_sum = np.atleast_3d(cv2.GaussianBlur(weights, (0, 0), _SHADING_SIGMA_PX))
    return (image - weighted_sum / (weight_sum + 1e-6)) * weights


def _extract_blocks(image: np.ndarray) -> np.ndarray:
    """Return a view of the half-overlapping blocks of an H×W×C image, as rows × columns × C × block × block."""
    blocks = sliding_window_view(image, (_BLOCK_PX, _BLOCK_PX), axis=(0, 1))
    return blocks[::_BLOCK_STRIDE_PX, ::_BLOCK_STRIDE_PX]
