"""Wide damage: gouges, where one point removed material, and scuffed patches, where many points did."""

import numpy as np

from scratchforge.runtime.rng import sample_log_uniform
from scratchforge.textures.defects.outlined import OutlinedDefect, integrate_headings, sample_streaks
from scratchforge.textures.defects.scratch import sample_smooth_noise


def sample_gouge(rng: np.random.Generator, length_px: float, width_px: float, direction: float) -> OutlinedDefect:
    """Sample a gouge that tapers at both ends and has tool marks in its depth profile.

    Args:
        rng: The random number generator.
        length_px: The length of the path.
        width_px: The nominal width.
        direction: The mean heading of the path, in radians.

    Returns:
        The gouge, centred on (0, 0).
    """
    path, half_widths_px = _sample_outline(rng, length_px, width_px, direction, sample_log_uniform(rng, (0.02, 0.2)))
    shape = _compute_depth_table_shape(half_widths_px)
    mark_scale_px = (rng.uniform(1.2, 5), sample_log_uniform(rng, (3, 60)))
    if rng.random() < 0.3:  # Swap the scales to model chatter marks, which are perpendicular to the path.
        mark_scale_px = mark_scale_px[::-1]
    depth_factors = 1 + sample_log_uniform(rng, (0.08, 0.7)) * sample_streaks(rng, shape, mark_scale_px)
    depth_factors += rng.uniform(0, 0.5) * sample_streaks(rng, shape, (max(2, width_px / 2), max(2, width_px)))
    return OutlinedDefect(path, half_widths_px, np.ones(len(path)), rng.uniform(3, 12), depth_factors)


def sample_scuff(rng: np.random.Generator, length_px: float, width_px: float, direction: float) -> OutlinedDefect:
    """Sample a patch of fine, nearly parallel scratches that is labelled as one region.

    Args:
        rng: The random number generator.
        length_px: The length of the path.
        width_px: The nominal width.
        direction: The mean heading of the path, in radians.

    Returns:
        The patch, centred on (0, 0).
    """
    path, half_widths_px = _sample_outline(rng, length_px, width_px, direction, sample_log_uniform(rng, (0.06, 0.35)))
    shape = _compute_depth_table_shape(half_widths_px)
    streaks = sample_streaks(rng, shape, (rng.uniform(1, 3.5), sample_log_uniform(rng, (5, 90))))
    streaks += rng.uniform(0, 0.7) * sample_streaks(rng, shape, (rng.uniform(3, 9), sample_log_uniform(rng, (6, 60))))
    depth_factors = np.maximum(streaks + rng.uniform(-0.3, 1.5), 0)
    depth_factors /= np.sqrt(np.mean(depth_factors**2)) + 1e-6
    return OutlinedDefect(path, half_widths_px, np.ones(len(path)), rng.uniform(5, 14), depth_factors)


def _sample_outline(
    rng: np.random.Generator, length_px: float, width_px: float, direction: float, edge_roughness: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return a path of low curvature and the 2×N half-widths around it."""
    point_count = max(4, round(length_px))
    position = np.linspace(0.01, 0.99, point_count)
    # The radius of curvature exceeds `width_px`, so that the outline does not self-intersect.
    total_turn_rad = np.clip(rng.normal(0, 0.35), -0.5 * length_px / width_px, 0.5 * length_px / width_px)
    path = integrate_headings(direction + total_turn_rad * (position - 0.5))
    entry_exponent, exit_exponent = rng.uniform(0.08, 0.9, 2)
    envelope = position**entry_exponent * (1 - position) ** exit_exponent
    coarse_noise = sample_smooth_noise(rng, 2 * point_count, max(2.0, width_px * rng.uniform(0.2, 0.8)))
    fine_noise = sample_smooth_noise(rng, 2 * point_count, 1.5)
    variation = np.exp(edge_roughness * np.clip(coarse_noise + 0.3 * fine_noise, -2.5, 1.5)).reshape(2, point_count)
    return path, width_px / 2 * envelope / envelope.max() * variation


def _compute_depth_table_shape(half_widths_px: np.ndarray) -> tuple[int, int]:
    return int(3 * half_widths_px.max()) + 4, half_widths_px.shape[1]
