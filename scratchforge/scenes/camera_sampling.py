"""Random camera poses for a part."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from scratchforge.runtime.config import Fraction, NonNegativeRange, PositiveRange, Range, Settings
from scratchforge.runtime.rng import sample_log_uniform, sample_uniform
from scratchforge.scenes.cameras import Camera, Intrinsics, compute_camera_axes
from scratchforge.scenes.parts import Part

_MAX_POSE_ATTEMPTS = 12
_MAX_TARGET_ATTEMPTS = 50
_MAX_TILT_DEG = 80
_MAX_FIELD_ANGLE_DEG = 120
_WHOLE_PART_EXTENT = 0.94  # Fraction of the frame's side that the part spans in a whole-part view.
_WHOLE_PART_MIN_COVERAGE = 0.4  # A whole-part view is accepted once the part covers this fraction of the frame.
_MAX_FRAMING_VERTICES = 20_000
_COVERAGE_GRID_SIZE = 16
_WINDOW_GRID_SIZE = 32
_MIN_FACING_COSINE = 0.3  # Surfaces at a more grazing angle do not count towards coverage.
# Surfaces at which the field of view is below this fraction of the requested one do not count towards coverage.
_MIN_FIELD_RATIO = 0.3
_RAY_OFFSET_RATIO = 1e-4  # Offset that avoids self-intersection, relative to the part's size.
_TELECENTRIC_DISTANCE_RATIO = 2  # Working distance of a telecentric lens, relative to the part's size.


class CameraConfig(Settings):
    """The `[view]` table of a recipe."""

    projection: Literal["perspective", "telecentric"] = "perspective"
    intrinsics: Intrinsics | None = None  # Overrides projection and angle_deg.
    angle_deg: PositiveRange = (14, 26)  # Angular field of view along the frame's longer side.
    whole_share: Fraction = 0.3  # Probability that a frame shows the whole part instead of a close-up.
    field_share: PositiveRange = (0.2, 0.5)  # Longer side of a close-up, as a fraction of the part's size.
    field_mm: PositiveRange | None = None  # Overrides field_share.
    tilt_deg: NonNegativeRange = (0, 25)  # Angle between the optical axis and the surface normal.
    roll_deg: Range = (0, 360)
    fill: Fraction = 0.85  # Target fraction of a close-up that the part covers.
    window_px: Annotated[int, Field(ge=32)] | None = None  # Side of a square window rendered instead of the frame.

    @property
    def is_telecentric(self) -> bool:
        """Whether the projection is telecentric and not overridden by `intrinsics`."""
        return self.projection == "telecentric" and not self.intrinsics

    def get_field_range_mm(self, part: Part) -> tuple[float, float]:
        """Return the minimum and maximum field of view of a close-up of `part`."""
        min_fraction, max_fraction = self.field_share
        return self.field_mm or (min_fraction * part.size_mm, max_fraction * part.size_mm)


def sample_camera(
    config: CameraConfig, part: Part, size: tuple[int, int], rng: np.random.Generator
) -> tuple[Camera, bool]:
    """Sample poses until the part's coverage of the frame reaches its target, and return the maximum-coverage pose.

    Args:
        config: The ranges to sample from.
        part: The part to view.
        size: Width and height of the frame in pixels.
        rng: Random number generator.

    Returns:
        The camera, and whether it shows the whole part.
    """
    shows_whole_part = bool(rng.random() < config.whole_share)
    field_mm = sample_log_uniform(rng, config.get_field_range_mm(part))
    min_coverage = _WHOLE_PART_MIN_COVERAGE if shows_whole_part else config.fill
    coverage_by_camera: dict[Camera, float] = {}
    for _ in range(_MAX_POSE_ATTEMPTS):
        camera = _sample_camera_at_target(config, part, size, rng)
        if shows_whole_part:
            camera = _fit_part_in_frame(camera, part, config.is_telecentric)
        else:
            camera = set_camera_distance(camera, part, field_mm, config.is_telecentric)
        coverage_by_camera[camera] = _measure_coverage(camera, part, field_mm)
        if coverage_by_camera[camera] >= min_coverage:
            break
    max_coverage_camera = max(coverage_by_camera, key=coverage_by_camera.__getitem__)
    if config.window_px and config.window_px < max(size):
        return _sample_window(max_coverage_camera, part, config.window_px, rng), False
    return max_coverage_camera, shows_whole_part


def set_camera_distance(camera: Camera, part: Part, field_mm: float, telecentric: bool) -> Camera:
    """Translate `camera` along its optical axis so that its field of view at the target is `field_mm`.

    Args:
        camera: A camera whose position is the target point.
        part: The part, whose size sets the working distance of a telecentric lens.
        field_mm: Field of view along the frame's longer side.
        telecentric: Whether the returned camera is telecentric.

    Returns:
        The moved camera.
    """
    px_per_mm = max(camera.size) / field_mm
    distance_mm = _TELECENTRIC_DISTANCE_RATIO * part.size_mm if telecentric else camera.focal_px / px_per_mm
    return replace(
        camera,
        position_mm=camera.position_mm - distance_mm * camera.axes[2],
        focal_px=px_per_mm if telecentric else camera.focal_px,
        telecentric=telecentric,
    )


def _sample_camera_at_target(
    config: CameraConfig, part: Part, size: tuple[int, int], rng: np.random.Generator
) -> Camera:
    """Return a camera with a random orientation and focal length, positioned at a random surface point."""
    target, normal = _sample_unoccluded_point(part, rng)
    tilt = np.radians(min(sample_uniform(rng, config.tilt_deg), _MAX_TILT_DEG))
    tilt_direction = compute_camera_axes(normal, rng.uniform(0, 360))[0]
    forward = -np.cos(tilt) * normal + np.sin(tilt) * tilt_direction
    axes = compute_camera_axes(forward, sample_uniform(rng, config.roll_deg))
    field_angle = np.radians(min(sample_uniform(rng, config.angle_deg), _MAX_FIELD_ANGLE_DEG))
    focal_px = config.intrinsics.fx if config.intrinsics else max(size) / 2 / np.tan(field_angle / 2)
    return Camera(size, target, axes, float(focal_px), intrinsics=config.intrinsics)


def _sample_unoccluded_point(part: Part, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a surface point and a normal along which a ray leaves the part without intersecting it."""
    for _ in range(_MAX_TARGET_ATTEMPTS):
        point, normal = part.sample_surface_point(rng)
        origin = point[None] + _RAY_OFFSET_RATIO * part.size_mm * normal
        if not part.cast_rays(origin, normal).is_hit[0]:
            break
    return point, normal


def _measure_coverage(camera: Camera, part: Part, field_mm: float) -> float:
    """Return the fraction of the frame that shows the part, excluding grazing and very near surfaces."""
    pixels = camera.get_pixel_grid(_COVERAGE_GRID_SIZE, _COVERAGE_GRID_SIZE)
    hits = part.cast_rays(*camera.generate_rays(pixels))
    is_facing = hits.normals @ camera.axes[2] < -_MIN_FACING_COSINE
    local_field_mm = camera.compute_mm_per_px(hits.points) * max(camera.size)
    return float((hits.is_hit & is_facing & (local_field_mm > _MIN_FIELD_RATIO * field_mm)).mean())


def _fit_part_in_frame(camera: Camera, part: Part, telecentric: bool) -> Camera:
    """Return `camera` centred on the part, at the distance where the part spans `_WHOLE_PART_EXTENT` of the frame."""
    stride = len(part.vertices) // _MAX_FRAMING_VERTICES + 1
    rotated_vertices = part.vertices[::stride] @ camera.axes.T
    centre = (rotated_vertices.min(axis=0) + rotated_vertices.max(axis=0)) / 2
    offsets = rotated_vertices - centre
    half_extent_px = np.array(camera.size) / 2 * _WHOLE_PART_EXTENT
    required_mm_per_px = (np.abs(offsets[:, :2]) / half_extent_px).max(axis=1)
    distance_mm = (required_mm_per_px * camera.focal_px - offsets[:, 2]).max()
    mm_per_px = required_mm_per_px.max() if telecentric else distance_mm / camera.focal_px
    centred_camera = replace(camera, position_mm=centre @ camera.axes)
    return set_camera_distance(centred_camera, part, float(mm_per_px) * max(camera.size), telecentric)


def _sample_window(camera: Camera, part: Part, window_px: int, rng: np.random.Generator) -> Camera:
    """Return `camera` cropped to `window_px` and translated laterally onto a random visible point of the part."""
    pixels = camera.get_pixel_grid(_WINDOW_GRID_SIZE, _WINDOW_GRID_SIZE)
    hits = part.cast_rays(*camera.generate_rays(pixels))
    if hits.is_hit.any():
        target = rng.choice(hits.points[hits.is_hit])
        lateral_offset = (target - camera.position_mm) @ camera.axes[:2].T
        camera = replace(camera, position_mm=camera.position_mm + lateral_offset @ camera.axes[:2])
    left, top = (max(0, length - window_px) // 2 for length in camera.size)
    return camera.crop(left, top)
