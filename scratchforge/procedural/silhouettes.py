"""Random outlines of manufactured parts, in the part's own coordinates."""

import math

import numpy as np

from scratchforge.runtime.rng import sample_log_uniform

_CIRCLE_ANGLES = np.linspace(0, 2 * math.pi, 240, endpoint=False)
_UNIT_CIRCLE = np.column_stack([np.cos(_CIRCLE_ANGLES), np.sin(_CIRCLE_ANGLES)])


def sample_plate(
    rng: np.random.Generator, half_size_px: np.ndarray, max_corner_radius_px: float = math.inf
) -> np.ndarray:
    """Return the N×2 outline of a rounded rectangle. At the maximum corner radius, it is a slot or a disc."""
    corner_radius_px = min(max_corner_radius_px, half_size_px.min() * min(1.0, sample_log_uniform(rng, (0.02, 2))))
    return np.where(_UNIT_CIRCLE >= 0, 1, -1) * (half_size_px - corner_radius_px) + corner_radius_px * _UNIT_CIRCLE


def sample_disc(rng: np.random.Generator, radius_px: float) -> np.ndarray:
    """Return the N×2 outline of a washer, a gear, a lobed flange or a regular polygon."""
    shape_index = rng.integers(3)
    radii = np.ones_like(_CIRCLE_ANGLES)
    if shape_index == 1:
        phase = _CIRCLE_ANGLES * int(sample_log_uniform(rng, (3, 24)))
        radial_modulation = np.sin(phase + rng.uniform(0, 0.8) * np.sin(phase)) + rng.uniform(-0.6, 0.6)
        radii += rng.uniform(0.04, 0.2) * np.tanh(sample_log_uniform(rng, (1, 6)) * radial_modulation)
    elif shape_index == 2:
        sector_angle = 2 * math.pi / int(rng.integers(3, 9))
        radii = math.cos(sector_angle / 2) / np.cos(_CIRCLE_ANGLES % sector_angle - sector_angle / 2)
    return radius_px * radii[:, None] * _UNIT_CIRCLE


def sample_shaft(rng: np.random.Generator, half_length_px: float, radius_px: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the axial positions, one pixel apart, and the radii of a shaft with shoulders, cones and a thread."""
    positions = np.arange(-half_length_px, half_length_px)
    section_count = int(rng.integers(2, 6))
    knots = np.sort(rng.uniform(-half_length_px, half_length_px, 2 * section_count))
    section_radii = radius_px * np.exp(rng.normal(0, 0.3, section_count))
    radii = np.interp(positions, knots, section_radii.repeat(2))
    if rng.random() < 0.7:
        pitch_px = sample_log_uniform(rng, (8, 44))
        thread_profile = np.abs(positions / pitch_px % 1 - 0.5) * 2
        thread_profile = np.clip(1 - thread_profile / rng.uniform(0.2, 1), 0, 1)
        radii += (positions > rng.uniform(-half_length_px, 40)) * thread_profile * min(radius_px, pitch_px) * 0.4
    return positions, radii
