"""Jagged, branching cracks."""

from dataclasses import replace

import numpy as np

from scratchforge.runtime.rng import sample_log_uniform
from scratchforge.textures.defects.outlined import OutlinedDefect, integrate_headings
from scratchforge.textures.defects.scratch import sample_smooth_noise

_BRANCH_SPACING_PX = 260  # Mean crack length per branch.
_MAX_HEADING_RAD = 1.3  # Below π/2, so that the path never reverses.


def sample_crack(rng: np.random.Generator, length_px: float, width_px: float, direction: float) -> list[OutlinedDefect]:
    """Sample a crack and its branches.

    Args:
        rng: The random number generator.
        length_px: The length of the path.
        width_px: The nominal width.
        direction: The mean heading of the path, in radians.

    Returns:
        The main crack, centred on (0, 0), followed by its branches.
    """
    roughness = sample_log_uniform(rng, (0.08, 0.7))
    main_crack = _sample_branch(rng, length_px, width_px, direction, roughness)
    branches = []
    for _ in range(rng.poisson(length_px / _BRANCH_SPACING_PX)):
        branch_angle = rng.uniform(0.4, 1.5) * rng.choice([-1, 1]) + np.pi * rng.integers(2)
        branch_length_px = length_px * rng.uniform(0.1, 0.6)
        branch = _sample_branch(
            rng, branch_length_px, width_px * rng.uniform(0.6, 1), direction + branch_angle, roughness
        )
        branch_origin = main_crack.path_px[rng.integers(len(main_crack.path_px))]
        branches.append(replace(branch, path_px=branch.path_px - branch.path_px[0] + branch_origin))
    return [main_crack, *branches]


def _sample_branch(
    rng: np.random.Generator, length_px: float, width_px: float, direction: float, roughness: float
) -> OutlinedDefect:
    point_count = max(4, round(length_px))
    heading_offsets = roughness * sample_smooth_noise(rng, point_count, max(1.0, 0.4 * width_px))
    heading_offsets += roughness * rng.uniform(0.3, 1) * sample_smooth_noise(rng, point_count, 5)
    heading_offsets += rng.uniform(0.05, 0.4) * sample_smooth_noise(rng, point_count, 25)
    headings = direction + np.clip(heading_offsets, -_MAX_HEADING_RAD, _MAX_HEADING_RAD)
    taper = np.clip(np.linspace(1, 0, point_count) / rng.uniform(0.03, 0.7), 0, 1)
    relative_widths = np.exp(rng.uniform(0.05, 0.35) * sample_smooth_noise(rng, point_count, 18)) * (
        0.45 + 0.55 * taper
    )
    edge_noise = rng.uniform(0.05, 0.4) * sample_smooth_noise(rng, 2 * point_count, 2).reshape(2, point_count)
    depth_variation = np.exp(
        rng.uniform(0.05, 0.5) * sample_smooth_noise(rng, point_count, sample_log_uniform(rng, (1, 6)))
    )
    half_widths_px = width_px / 2 * relative_widths * np.exp(edge_noise)
    return OutlinedDefect(
        integrate_headings(headings), half_widths_px, relative_widths**0.7 * depth_variation, rng.uniform(2, 3)
    )
