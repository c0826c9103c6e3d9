"""Parts on a backdrop, with bevels, rims, holes and threads, shaded by a random reflectance map."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from scratchforge.procedural.fields import (
    blur_plane,
    compute_axis,
    compute_ramp,
    interpolate_table,
    sample_angle,
    sample_sign,
    sample_smooth_field,
)
from scratchforge.procedural.silhouettes import sample_disc, sample_plate, sample_shaft
from scratchforge.procedural.surfaces import sample_surface
from scratchforge.runtime.rng import sample_log_uniform

_REFLECTANCE_MAP_PX = 48
_PROFILE_PX = 400
_SUBPIXEL_BITS = 4
_GEOMETRY_PROBABILITIES = (0.33, 0.2, 0.22, 0.25)  # Flat, frame-filling, round and turned parts.


class _Geometry(NamedTuple):
    distance: np.ndarray  # Signed distance to the outline in pixels, positive inside.
    height: np.ndarray  # Relief in pixels.
    tone: np.ndarray | float = 1.0  # Gain from tool marks that follow the geometry.


def add_part(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Draw one part and its shadow over the C×H×W `image` in place, and return the part's H×W coverage."""
    channel_count, side_px, _ = image.shape
    samplers = (_sample_flat_part, _sample_frame_filling_part, _sample_round_part, _sample_turned_part)
    geometry = samplers[rng.choice(len(samplers), p=_GEOMETRY_PROBABILITIES)](rng, side_px)
    coverage = compute_ramp(geometry.distance / sample_log_uniform(rng, (1, 3)))
    surface = sample_surface(rng, side_px, channel_count, rng.uniform(30, 215))
    surface *= _shade_relief(rng, geometry.height) * geometry.tone
    if rng.random() < 0.45:
        surface *= _sample_edge_highlight(rng, geometry.distance)
    if rng.random() < 0.6:
        shadow = np.exp(np.minimum(geometry.distance, 0) / sample_log_uniform(rng, (1.5, 20)))
        image *= 1 - rng.uniform(0.1, 0.8) * shadow
    image += coverage * (surface - image)
    return coverage


def _compute_distance(
    rng: np.random.Generator, outlines: list[np.ndarray], side_px: int, angle: float, origin: np.ndarray
) -> np.ndarray:
    """Return the signed distance to `outlines[0]` minus the holes `outlines[1:]`, rotated and moved to `origin`."""
    rotation = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    part_mask = np.zeros((side_px, side_px), np.uint8)
    for index, outline in enumerate(outlines):
        points = ((outline @ rotation + origin) * 2**_SUBPIXEL_BITS).astype(np.int32)
        cv2.fillPoly(part_mask, [points], int(index == 0), shift=_SUBPIXEL_BITS)
    distance = cv2.distanceTransform(part_mask, cv2.DIST_L2, 5) - cv2.distanceTransform(1 - part_mask, cv2.DIST_L2, 5)
    distance = blur_plane(np.clip(distance, -_PROFILE_PX, _PROFILE_PX), 1.5)
    if rng.random() < 0.25:  # Perturb the distance to model a cast, sheared or worn edge.
        distance += rng.uniform(0.2, 1.2) * sample_smooth_field(rng, part_mask.shape, rng.uniform(5, 30))
    return distance


def _sample_step_profile(rng: np.random.Generator, step_count: int, extent_px: float) -> np.ndarray:
    """Return heights, one pixel apart, with `step_count` steps, ridges or grooves within `extent_px`."""
    positions = np.arange(_PROFILE_PX)
    heights = np.zeros(_PROFILE_PX)
    for _ in range(step_count):
        width_px = sample_log_uniform(rng, (1, 7))
        offsets = (positions - rng.uniform(0, extent_px)) / width_px
        step_profile = np.tanh(offsets) if rng.random() < 0.5 else np.exp(-(offsets**2))
        heights += step_profile * width_px * rng.uniform(0.2, 1.5) * sample_sign(rng)
    return heights


def _sample_edge_relief(rng: np.random.Generator, distance: np.ndarray) -> np.ndarray:
    """Return the height of a bevel, and of rims that run parallel to the outline."""
    bevel_px = sample_log_uniform(rng, (1.5, 30))
    relative_distances = np.minimum(np.arange(_PROFILE_PX) / bevel_px, 1)
    bevel_heights = bevel_px * rng.uniform(0.3, 1.2) * (1 - (1 - relative_distances) ** rng.uniform(1, 2.5))
    return interpolate_table(bevel_heights + _sample_step_profile(rng, int(rng.integers(3)), 25), distance)


def _sample_flat_part(rng: np.random.Generator, side_px: int) -> _Geometry:
    half_size_px = np.array([sample_log_uniform(rng, (35, 400)), sample_log_uniform(rng, (25, 220))])
    outlines = [sample_plate(rng, half_size_px)]
    # Translate a large plate so that one edge is inside the frame.
    origin = rng.uniform(0.2, 0.8, 2) * side_px
    centre = np.maximum(half_size_px - 0.3 * side_px, 0) * rng.uniform(-1, 1, 2)
    if rng.random() < 0.4:
        hole = sample_plate(rng, sample_log_uniform(rng, (3, 26)) * np.array([1, sample_log_uniform(rng, (1, 4))]))
        first_centre = centre + rng.uniform(-80, 80, 2)
        pitch = np.array([np.ptp(hole[:, 0]) * rng.uniform(1.5, 5), 0])
        outlines += [hole + first_centre + index * pitch for index in range(-int(rng.integers(5)), 1)]
    distance = _compute_distance(rng, [outline - centre for outline in outlines], side_px, sample_angle(rng), origin)
    return _Geometry(distance, _sample_edge_relief(rng, distance))


def _sample_frame_filling_part(rng: np.random.Generator, side_px: int) -> _Geometry:
    """Return a part that fills the frame, except for narrow strips of backdrop along the image's borders."""
    # The rows are the (left, top) and the (right, bottom) margins.
    margins_px = np.where(rng.random((2, 2)) < 0.4, rng.uniform(0, 22, (2, 2)), -60)
    half_size_px = (side_px - margins_px.sum(axis=0)) / 2
    outline = sample_plate(rng, half_size_px, max_corner_radius_px=40)
    distance = _compute_distance(rng, [outline], side_px, rng.normal(0, 0.02), margins_px[0] + half_size_px)
    if rng.random() < 0.5:
        distance += rng.uniform(0.5, 3) * sample_smooth_field(rng, distance.shape, rng.uniform(10, 60))
    return _Geometry(distance, _sample_edge_relief(rng, distance) * rng.random())


def _sample_round_part(rng: np.random.Generator, side_px: int) -> _Geometry:
    radius_px = sample_log_uniform(rng, (50, 260))
    origin = side_px / 2 + rng.uniform(-0.6, 0.6, 2) * radius_px
    outlines = [sample_disc(rng, radius_px)]
    if rng.random() < 0.7:
        outlines.append(sample_plate(rng, np.full(2, radius_px * rng.uniform(0.1, 0.5))))
        if rng.random() < 0.7:
            outlines[1] *= np.abs(outlines[1]).max() / np.linalg.norm(outlines[1], axis=1, keepdims=True)
    distance = _compute_distance(rng, outlines, side_px, rng.uniform(0, math.pi), origin)
    radius = cv2.magnitude(compute_axis(side_px, 0, origin), compute_axis(side_px, math.pi / 2, origin))
    ring_heights = interpolate_table(_sample_step_profile(rng, int(rng.integers(6)), radius_px), radius)
    turning_mark_noise = interpolate_table(rng.standard_normal(_PROFILE_PX), radius / sample_log_uniform(rng, (1.2, 6)))
    turning_mark_noise *= np.maximum(0.6 + sample_smooth_field(rng, radius.shape, rng.uniform(20, 90)), 0)
    intensity_gain = np.exp(sample_log_uniform(rng, (0.01, 0.16)) * turning_mark_noise)
    return _Geometry(distance, _sample_edge_relief(rng, distance) + ring_heights, intensity_gain)


def _sample_turned_part(rng: np.random.Generator, side_px: int) -> _Geometry:
    half_length_px = rng.uniform(90, 260)
    positions, radii = sample_shaft(rng, half_length_px, sample_log_uniform(rng, (14, 70)))
    angle = sample_angle(rng)
    origin = rng.uniform(0.25, 0.75, 2) * side_px
    axial_position = compute_axis(side_px, angle, origin)
    lateral_position = compute_axis(side_px, angle + math.pi / 2, origin)
    helix_slope = rng.uniform(-0.25, 0.25)
    radius = interpolate_table(radii, axial_position + helix_slope * lateral_position - float(positions[0]))
    distance = np.minimum(radius - np.abs(lateral_position), half_length_px - np.abs(axial_position))
    height = np.sqrt(np.maximum(radius**2 - lateral_position**2, 0))
    # Thread crests and shoulders are brighter, and thread roots are darker.
    crest_heights = interpolate_table(
        radii - cv2.blur(radii[None], (15, 1))[0], axial_position + helix_slope * lateral_position - float(positions[0])
    )
    return _Geometry(distance, height, np.exp(rng.uniform(-0.1, 0.25) * np.clip(crest_heights, -3, 3)))


def _sample_edge_highlight(rng: np.random.Generator, distance: np.ndarray) -> np.ndarray:
    """Return the H×W gain of a bright or dark line that follows the outline with varying intensity."""
    offsets = (np.arange(_PROFILE_PX) - sample_log_uniform(rng, (0.5, 14))) / sample_log_uniform(rng, (0.8, 4))
    line_profile = interpolate_table(np.exp(-(offsets**2)), distance)
    local_gain = 1 + rng.uniform(0.2, 1) * sample_smooth_field(rng, distance.shape, sample_log_uniform(rng, (4, 90)))
    return np.exp(rng.uniform(0.2, 0.8) * sample_sign(rng, 0.7) * line_profile * np.clip(local_gain, 0, 2))


def _shade_relief(rng: np.random.Generator, height: np.ndarray) -> np.ndarray:
    """Return the H×W gain of `height` under random lighting; a zero slope has a gain of 1."""
    map_shape = (_REFLECTANCE_MAP_PX, _REFLECTANCE_MAP_PX)
    centre = _REFLECTANCE_MAP_PX // 2
    tilt = (np.arange(_REFLECTANCE_MAP_PX, dtype=np.float32) - centre) / centre
    log_gain = rng.uniform(0.15, 0.6) * sample_smooth_field(rng, map_shape, rng.uniform(5, 20))
    log_gain += rng.uniform(-1.6, 0.7) * (tilt**2 + tilt[:, None] ** 2)
    reflectance_map = np.exp(np.minimum(log_gain - log_gain[centre, centre], 1.2))
    slope_x = cv2.Sobel(height, cv2.CV_32F, 1, 0, scale=1 / 8)
    slope_y = cv2.Sobel(height, cv2.CV_32F, 0, 1, scale=1 / 8)
    if rng.random() < 0.6:  # Slope noise fragments the specular highlights.
        roughness = sample_log_uniform(rng, (0.01, 0.12))
        slope_x += roughness * sample_smooth_field(rng, height.shape, sample_log_uniform(rng, (1.5, 25)))
    normal_scale = centre / np.sqrt(1 + slope_x**2 + slope_y**2)
    map_x = centre + slope_x * normal_scale
    map_y = centre + slope_y * normal_scale
    return cv2.remap(reflectance_map, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
