"""Defect-free surfaces: a colour under layers of texture."""

import numpy as np

from scratchforge.procedural.fields import (
    blur_plane,
    sample_angle,
    sample_smooth_field,
    sample_tint,
    sample_white_noise,
)
from scratchforge.procedural.tiles import sample_texture
from scratchforge.runtime.rng import sample_log_uniform

_MAX_LOG_GAIN = 1.6


def sample_surface(rng: np.random.Generator, side_px: int, channel_count: int, level: float) -> np.ndarray:
    """Sample a defect-free surface.

    Args:
        rng: The random number generator.
        side_px: The height and width.
        channel_count: 1 or 3.
        level: The approximate median 8-bit intensity.

    Returns:
        C×H×W intensities, which are not clipped.
    """
    shape = (side_px, side_px)
    angle = sample_angle(rng)
    # A darker surface tolerates a larger relative variation before it saturates.
    log_gain_std = sample_log_uniform(rng, (0.012, 0.2)) * min(2.0, (140 / level) ** 0.5)
    texture = sample_texture(rng, side_px, angle, sample_log_uniform(rng, (0.75, 2.2)))
    if rng.random() < 0.35:
        texture *= np.exp(rng.uniform(0.1, 0.6) * sample_smooth_field(rng, shape, rng.uniform(25, 120)))
    coarse_texture = texture
    if rng.random() < 0.65:
        coarse_angle = angle if rng.random() < 0.6 else sample_angle(rng)
        coarse_texture = sample_texture(rng, side_px, coarse_angle, sample_log_uniform(rng, (1, 6)))
        texture = texture + sample_log_uniform(rng, (0.2, 1.3)) * coarse_texture
    if rng.random() < 0.5:
        grain = blur_plane(sample_white_noise(rng, shape), rng.uniform(0.4, 1.1))
        texture = texture + sample_log_uniform(rng, (0.5, 3)) * grain
    gain = np.exp(np.minimum(log_gain_std * texture, _MAX_LOG_GAIN))
    colour = level * sample_tint(rng, channel_count, sample_log_uniform(rng, (0.02, 0.45)))
    surface = colour * gain
    if channel_count > 1 and rng.random() < 0.6:
        chroma = sample_tint(rng, channel_count, log_gain_std * rng.uniform(0.05, 0.5)) - 1
        surface *= 1 + chroma * np.clip(coarse_texture, -3, 3)
    return surface
