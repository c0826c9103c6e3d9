"""A fixed bank of texture tiles. Each is built once per process, and then sampled at any angle and scale."""

import math
from functools import cache

import cv2
import numpy as np
from scipy import fft

from scratchforge.procedural.fields import blur_plane, sample_sign, sample_smooth_field, standardize_plane
from scratchforge.runtime.rng import sample_log_uniform

_TILE_PX = 320
_TILE_COUNT = 240
_SHAPE = (_TILE_PX, _TILE_PX)


def _build_spectral_noise(rng: np.random.Generator, elongation: float = 1.0) -> np.ndarray:
    """Return noise with a power-law spectrum between two random cut-offs, elongated along x by `elongation`."""
    frequency_x = fft.rfftfreq(_TILE_PX).astype(np.float32) * elongation
    frequency_y = fft.fftfreq(_TILE_PX).astype(np.float32)[:, None]
    frequency = np.hypot(frequency_x, frequency_y)
    gain = (frequency + sample_log_uniform(rng, (0.006, 0.25))) ** -rng.uniform(0.3, 1.9)
    gain *= np.exp(-np.minimum((frequency * sample_log_uniform(rng, (1, 6))) ** 2, 30))
    spectrum = fft.rfft2(rng.standard_normal(_SHAPE, np.float32))
    return standardize_plane(fft.irfft2(spectrum * gain))


def _build_brushed_texture(rng: np.random.Generator) -> np.ndarray:
    return _build_spectral_noise(rng, sample_log_uniform(rng, (2, 60)))


def _build_skewed_noise(rng: np.random.Generator) -> np.ndarray:
    """Return heavy-tailed noise that models specular highlights or pores."""
    noise = _build_spectral_noise(rng, sample_log_uniform(rng, (1, 2.5)))
    return np.exp(rng.uniform(0.4, 1.0) * np.minimum(noise, 3.5))


def _build_thresholded_noise(rng: np.random.Generator) -> np.ndarray:
    noise = _build_spectral_noise(rng, sample_log_uniform(rng, (1, 3)))
    return np.tanh(sample_log_uniform(rng, (1, 5)) * (noise - rng.uniform(0, 1.6))) + 0.2 * noise


def _build_voronoi_texture(rng: np.random.Generator) -> np.ndarray:
    """Return Voronoi cells of random intensity that model crystals, aggregate or leather."""
    spacing_px = sample_log_uniform(rng, (3, 22))
    seed_mask = (rng.random(_SHAPE, np.float32) > spacing_px**-2).view(np.uint8)
    distance, cell_labels = cv2.distanceTransformWithLabels(seed_mask, cv2.DIST_L2, 5)
    cell_intensities = rng.standard_normal(cell_labels.max() + 1, np.float32)
    distance_weight = rng.uniform(0, 2) if spacing_px < 10 else 0
    return blur_plane(
        cell_intensities[cell_labels] * rng.uniform(0.2, 1) - distance_weight * standardize_plane(distance), 0.6
    )


def _build_particle_texture(rng: np.random.Generator) -> np.ndarray:
    """Return overlapping ellipses with a power-law size distribution."""
    canvas = np.full(_SHAPE, 128, np.uint8)
    particle_count = int(sample_log_uniform(rng, (200, 3000)))
    radii = np.minimum(rng.uniform(0.8, 2.2) * (1 + rng.pareto(2.2, particle_count)), 18)
    intensities = np.clip(rng.normal(128 + rng.uniform(0, 60), 35, particle_count), 0, 255)
    for radius, intensity, (x, y, angle, aspect) in zip(
        radii, intensities, rng.random((particle_count, 4)), strict=True
    ):
        ellipse_box = ((x * _TILE_PX, y * _TILE_PX), (2 * radius, radius * (1 + aspect)), 180 * angle)
        cv2.ellipse(canvas, ellipse_box, intensity, cv2.FILLED)
    return standardize_plane(blur_plane(canvas.astype(np.float32), 0.7)) + 0.4 * _build_spectral_noise(rng)


def _build_fibre_texture(rng: np.random.Generator) -> np.ndarray:
    """Return dense short line segments that model paper, felt, or ground or tumbled metal."""
    canvas = np.full(_SHAPE, 128, np.uint8)
    fibre_count = int(sample_log_uniform(rng, (1200, 4000)))
    angles = rng.normal(0, sample_log_uniform(rng, (0.02, 3)), fibre_count)
    lengths = sample_log_uniform(rng, (5, 30)) * rng.uniform(0.4, 1.5, fibre_count)
    starts = rng.uniform(-10, _TILE_PX, (fibre_count, 2))
    ends = starts + lengths[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    line_segments = np.stack([starts, ends], axis=1).astype(np.int32)
    for segment_batch in np.array_split(line_segments, 16):
        cv2.polylines(canvas, list(segment_batch), False, rng.uniform(40, 255), 1, cv2.LINE_AA)
    return standardize_plane(blur_plane(canvas.astype(np.float32), 0.6)) + 0.4 * _build_spectral_noise(rng)


def _build_periodic_texture(rng: np.random.Generator) -> np.ndarray:
    """Return a periodic pattern with phase jitter that models fabric, mesh, knurling or feed marks."""
    positions = np.arange(_TILE_PX, dtype=np.float32)
    period_px = sample_log_uniform(rng, (4, 26))
    jitter = sample_log_uniform(rng, (0.02, 0.7))
    wave_x = np.sin(positions * (2 * math.pi / period_px) + jitter * sample_smooth_field(rng, _SHAPE, 20))
    frequency_y = 2 * math.pi / period_px * rng.uniform(0.6, 1.4)
    wave_y = np.sin(positions[:, None] * frequency_y + jitter * sample_smooth_field(rng, _SHAPE, 20))
    pattern = (wave_x, wave_x + wave_y, wave_x * wave_y, np.maximum(wave_x, wave_y))[rng.integers(4)]
    pattern = np.tanh(sample_log_uniform(rng, (0.5, 4)) * (pattern - rng.uniform(-0.5, 0.7)))
    return standardize_plane(pattern) + sample_log_uniform(rng, (0.1, 0.8)) * _build_spectral_noise(rng)


def _build_wood_texture(rng: np.random.Generator) -> np.ndarray:
    """Return phase-modulated growth rings plus noise that is elongated along them."""
    rows = np.arange(_TILE_PX, dtype=np.float32)[:, None]
    phase_noise = cv2.resize(sample_smooth_field(rng, (_TILE_PX, _TILE_PX // 5), 30), _SHAPE)
    phase = rows / sample_log_uniform(rng, (7, 45)) + rng.uniform(0.1, 0.8) * phase_noise
    rings = blur_plane((phase % 1) ** rng.uniform(1, 3), rng.uniform(0.8, 2))
    return standardize_plane(rings) + rng.uniform(0.5, 1.5) * _build_spectral_noise(rng, rng.uniform(4, 20))


_BUILDERS = (
    *[_build_spectral_noise] * 4,
    *[_build_brushed_texture] * 3,
    *[_build_skewed_noise] * 2,
    _build_thresholded_noise,
    _build_voronoi_texture,
    _build_particle_texture,
    _build_fibre_texture,
    _build_periodic_texture,
    _build_wood_texture,
)


@cache
def _get_tile(index: int) -> np.ndarray:
    rng = np.random.default_rng(index)
    tile = standardize_plane(_BUILDERS[index % len(_BUILDERS)](rng).astype(np.float32))
    if rng.random() < 0.2:  # Treat the tile as relief under oblique light.
        slope = standardize_plane(cv2.Sobel(tile, cv2.CV_32F, 0, 1))
        tile = standardize_plane(slope + rng.uniform(0, 1) * tile)
    return tile


def warp_tile(rng: np.random.Generator, tile: np.ndarray, side_px: int, angle: float, scale: float) -> np.ndarray:
    """Sample a random square window of a tile.

    Args:
        rng: The random number generator.
        tile: The 2-D texture, which is reflected at its borders.
        side_px: The window's height and width.
        angle: The direction of the tile's x axis in the window, in radians.
        scale: The magnification.

    Returns:
        A `side_px` × `side_px` array.
    """
    cosine, sine = math.cos(angle), math.sin(angle)
    aspect = math.exp(rng.normal(0, 0.15))
    linear_map = np.array([[cosine / aspect, sine / aspect], [-sine, cosine]]) / scale
    centre = rng.uniform(0.35, 0.65, 2) * tile.shape[::-1]
    matrix = np.column_stack([linear_map, centre - linear_map.sum(axis=1) * side_px / 2])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(tile, matrix, (side_px, side_px), flags=flags, borderMode=cv2.BORDER_REFLECT)


def sample_texture(rng: np.random.Generator, side_px: int, angle: float, scale: float) -> np.ndarray:
    """Sample a window of a random tile, with random polarity. The arguments are those of `warp_tile`.

    Returns:
        A `side_px` × `side_px` array of about unit variance.
    """
    tile = _get_tile(int(rng.integers(_TILE_COUNT)))
    return warp_tile(rng, tile, side_px, angle, scale) * sample_sign(rng)
