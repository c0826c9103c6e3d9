"""Random fields and coordinate grids. Every array is float32, and an image is planar: C×H×W."""

import math
from functools import cache

import cv2
import numpy as np

_WHITE_NOISE_SIDE_PX = 1024
_CUBIC_NOISE_STD = 0.85  # Standard deviation of unit white noise after cubic interpolation.
_AXIS_ALIGNED_PROBABILITY = 0.4


@cache
def _get_white_noise(side_px: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((side_px, side_px), np.float32)


def sample_white_noise(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Return a random read-only view of `shape` into cached unit white noise, which is faster than sampling."""
    side_px = _WHITE_NOISE_SIDE_PX * (1 + 2 * max(shape) // _WHITE_NOISE_SIDE_PX)
    top = rng.integers(side_px - shape[0])
    left = rng.integers(side_px - shape[1])
    return _get_white_noise(side_px)[top : top + shape[0], left : left + shape[1]]


def sample_smooth_field(rng: np.random.Generator, shape: tuple[int, ...], scale_px: float) -> np.ndarray:
    """Return H×W noise of about unit variance whose features are `scale_px` apart."""
    grid = sample_white_noise(rng, (round(shape[0] / scale_px) + 1, round(shape[1] / scale_px) + 1))
    return cv2.resize(grid / _CUBIC_NOISE_STD, shape[::-1], interpolation=cv2.INTER_CUBIC)


def sample_angle(rng: np.random.Generator) -> float:
    """Sample an angle in radians, biased towards the image axes, with which fixtures often align a part."""
    if rng.random() < _AXIS_ALIGNED_PROBABILITY:
        return int(rng.integers(4)) * math.pi / 2 + rng.normal(0, 0.02)
    return rng.uniform(0, 2 * math.pi)


def sample_sign(rng: np.random.Generator, positive_probability: float = 0.5) -> int:
    return 1 if rng.random() < positive_probability else -1


def compute_axis(side_px: int, angle: float, origin: np.ndarray) -> np.ndarray:
    """Return each pixel's coordinate along the direction `angle`, measured from `origin` (x, y)."""
    positions = np.arange(side_px, dtype=np.float32)
    along_x = (positions - float(origin[0])) * math.cos(angle)
    along_y = (positions - float(origin[1])) * math.sin(angle)
    return along_x + along_y[:, None]


def interpolate_table(table: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Interpolate the 1-D `table` at H×W `positions`, which are clamped to its ends."""
    row = table.astype(np.float32)[None]
    return cv2.remap(row, positions, np.zeros_like(positions), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def blur_plane(plane: np.ndarray, sigma_px: float) -> np.ndarray:
    kernel_side = 2 * math.ceil(2.5 * sigma_px) + 1
    return cv2.GaussianBlur(plane, (kernel_side, kernel_side), sigma_px)


def compute_ramp(signed_distances: np.ndarray) -> np.ndarray:
    """Return a step from 0 to 1 that is one unit wide and centred on `signed_distances` = 0."""
    return np.clip(signed_distances + 0.5, 0, 1)


def standardize_plane(plane: np.ndarray) -> np.ndarray:
    mean, std = cv2.meanStdDev(plane)
    return (plane - mean.item()) / (std.item() + 1e-6)


def sample_tint(rng: np.random.Generator, channel_count: int, strength: float) -> np.ndarray:
    """Return C×1×1 channel gains whose mean is 1. `strength` is the standard deviation of their logarithms."""
    gains = np.exp(rng.normal(0, strength, channel_count))
    return (gains / gains.mean()).astype(np.float32)[:, None, None]
