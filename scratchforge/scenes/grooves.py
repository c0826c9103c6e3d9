"""Grooves: scratches projected onto a part's surface in millimetres, and from there into a camera's pixels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from trimesh.util import unitize

from scratchforge.runtime.config import FractionRange, NonNegativeRange, PositiveRange, Range, Settings
from scratchforge.runtime.rng import sample_log_uniform, sample_uniform
from scratchforge.scenes.cameras import Camera
from scratchforge.scenes.parts import Part
from scratchforge.textures.defects.rasterize import find_pixels_near_path
from scratchforge.textures.defects.scratch import (
    CrossSection,
    Scratch,
    find_nearest_path_vertices,
    resample_path,
    sample_smooth_noise,
)

_MAX_LENGTH_PX = 20_000
_MAX_SINGLE_CUT_WIDTH_PX = 8  # A wider scratch consists of many narrow cuts, and is no deeper than one of them.
_FULL_DEPTH_CONTRAST = 30  # Below this 8-bit contrast, the depth decreases in proportion.

# A groove ends where the surface is steeper than this relative to the projection plane, or at a sharp edge.
_MAX_SURFACE_SLOPE = 2.0
_MAX_STEP_PX = _MAX_SURFACE_SLOPE + 0.3
_SHARP_EDGE_COSINE = np.cos(np.radians(35))
_MIN_POINT_COUNT = 3

_SEARCH_RADIUS_FACTOR = 1.15  # Safety margin for perspective and lens distortion.
# A ray hit belongs to a groove's surface if it is near the tangent plane and its normal is similar.
_MAX_PLANE_DISTANCE_PX = 0.5
_MAX_PLANE_DISTANCE_SLOPE = 0.4
_MIN_NORMAL_COSINE = 0.5
_MIN_FORESHORTENING = 0.2

# A lip is a Gaussian ridge. Its centre and width are in half-widths of the scratch.
_LIP_CENTRE = 1.05
_LIP_WIDTH = 0.22
_MAX_LIP_EXPONENT = 30
_LIP_NOISE_SCALE_PX = 4
_LIP_LOG_HEIGHT_STD = 0.4
_LIP_NOISE_STREAM = 2


class GrooveParameters(NamedTuple):
    """The physical properties of one groove."""

    depth_um: float
    lips: float = 0.0  # Height of the raised edges, as a fraction of the depth.
    roughness: float = 0.0  # Added to the finish's roughness.
    contrast: float = 0.0  # 8-bit intensity difference due to the colour change alone.


class GrooveConfig(Settings):
    """The `[grooves]` table of a recipe, which gives sampled scratches their physical properties."""

    width_mm: PositiveRange | None = None  # Overrides the scratch distribution's width in pixels.
    length_mm: PositiveRange | None = None  # Overrides the scratch distribution's length.
    depth_um: NonNegativeRange | None = None  # Overrides depth_ratio.
    depth_ratio: NonNegativeRange = (0.02, 0.12)  # Depth over width.
    lips: FractionRange = (0, 0.3)  # Height of the raised edges, as a fraction of the depth.
    roughness: Range = (-0.05, 0.15)  # Added to the finish's roughness.
    colour: NonNegativeRange = (0.7, 1)  # Fraction of the scratch's contrast that is rendered as a colour change.

    def sample_groove(
        self, scratch: Scratch, mm_per_px: float, rng: np.random.Generator
    ) -> tuple[Scratch, GrooveParameters]:
        """Sample the physical properties of a scratch.

        Args:
            scratch: A scratch whose sizes are in pixels.
            mm_per_px: Size of a pixel at the scratch's position.
            rng: Random number generator.

        Returns:
            The scratch, resized if `width_mm` or `length_mm` is set, and its parameters.
        """
        if self.width_mm:
            scratch = replace(scratch, width_px=sample_log_uniform(rng, self.width_mm) / mm_per_px)
        if self.length_mm:
            length_px = min(sample_uniform(rng, self.length_mm) / mm_per_px, _MAX_LENGTH_PX)
            scratch = replace(scratch, path_px=resample_path(scratch.path_px * (length_px / scratch.length_px)))
        if self.depth_um:
            depth_um = sample_uniform(rng, self.depth_um)
        else:
            cut_width_um = min(scratch.width_px, _MAX_SINGLE_CUT_WIDTH_PX) * mm_per_px * 1000
            depth_scale = min(1, abs(scratch.contrast) / _FULL_DEPTH_CONTRAST)
            depth_um = sample_uniform(rng, self.depth_ratio) * (cut_width_um * depth_scale)
        contrast = scratch.contrast * sample_uniform(rng, self.colour)
        lips = sample_uniform(rng, self.lips)
        roughness = sample_uniform(rng, self.roughness)
        return scratch, GrooveParameters(depth_um, lips, roughness, contrast)


class GrooveProjection(NamedTuple):
    """The N image pixels that show a groove or its margin, with their coordinates relative to the groove.

    Lengths are in the pixels of `Groove.scratch`, whose size is `Groove.mm_per_px`.
    """

    rows: np.ndarray
    columns: np.ndarray
    along_px: np.ndarray  # Arc length from the start of the path.
    across_px: np.ndarray  # Signed lateral distance from the path.
    lateral_directions: np.ndarray  # (N, 3) unit tangents of the surface, towards increasing across_px.
    footprint_px: np.ndarray  # Lateral extent of the image pixel on the surface.


@dataclass(frozen=True, eq=False)
class Groove:
    """A scratch on the surface of a part."""

    scratch: Scratch
    points_mm: np.ndarray  # (N, 3) path on the surface, with a spacing of mm_per_px.
    normals: np.ndarray  # (N, 3) surface normals along the path.
    mm_per_px: float
    parameters: GrooveParameters

    @classmethod
    def project_onto_part(
        cls,
        scratch: Scratch,
        parameters: GrooveParameters,
        part: Part,
        anchor_mm: np.ndarray,
        axes: np.ndarray,
        mm_per_px: float,
    ) -> "Groove | None":
        """Project a planar scratch orthographically onto a part, and clip it at the nearest edges.

        Args:
            scratch: A scratch whose path is relative to the anchor.
            parameters: The groove's physical properties.
            part: The part.
            anchor_mm: (3,) surface point to which the path's origin maps.
            axes: (3, 3) rows: the directions of the path's x and y axes, and the direction of projection.
            mm_per_px: Size of one pixel of `scratch`.

        Returns:
            The groove, or None if fewer than three points of the path remain.
        """
        offsets_mm = scratch.path_px * mm_per_px
        anchor_distances = np.linalg.norm(offsets_mm, axis=1, keepdims=True)
        ray_heights = anchor_distances * _MAX_SURFACE_SLOPE + mm_per_px
        hits = part.cast_rays(anchor_mm + offsets_mm @ axes[:2] - ray_heights * axes[2], axes[2])

        step_lengths = np.linalg.norm(np.diff(hits.points, axis=0), axis=1)
        is_smooth = np.einsum("ij,ij->i", hits.normals[1:], hits.normals[:-1]) > _SHARP_EDGE_COSINE
        is_continuous = hits.is_hit[1:] & hits.is_hit[:-1] & is_smooth & (step_lengths < mm_per_px * _MAX_STEP_PX)
        break_indices = np.flatnonzero(~is_continuous)
        anchor_index = anchor_distances.argmin()
        start = break_indices[break_indices < anchor_index].max(initial=-1) + 1
        stop = break_indices[break_indices >= anchor_index].min(initial=len(step_lengths)) + 1
        if stop - start < _MIN_POINT_COUNT:
            return None
        points_mm = hits.points[start:stop]
        return cls.from_surface_points(scratch, parameters, points_mm, hits.normals[start:stop], mm_per_px)

    @classmethod
    def from_surface_points(
        cls,
        scratch: Scratch,
        parameters: GrooveParameters,
        points_mm: np.ndarray,
        normals: np.ndarray,
        mm_per_px: float,
    ) -> "Groove":
        """Create a groove along a polyline on the surface.

        Args:
            scratch: The scratch that defines the cross-section. Its path is replaced by `points_mm`.
            parameters: The groove's physical properties.
            points_mm: (N, 3) vertices of the polyline.
            normals: (N, 3) surface normals at `points_mm`.
            mm_per_px: Size of one pixel of `scratch`.

        Returns:
            The groove, resampled at a spacing of `mm_per_px`.
        """
        path_px = resample_path(points_mm.astype(float) / mm_per_px)
        arc_lengths_px = np.linalg.norm(np.diff(points_mm, axis=0), axis=1).cumsum() / mm_per_px
        segment_indices = np.searchsorted(arc_lengths_px, np.arange(len(path_px)))
        scratch = replace(scratch, path_px=path_px)
        return cls(scratch, path_px * mm_per_px, normals[segment_indices], mm_per_px, parameters)

    def project_to_image(self, part: Part, camera: Camera, margin_px: float = 1.0) -> GrooveProjection:
        """Find the pixels that show the groove by casting their camera rays, which accounts for occlusion.

        Args:
            part: The part that the groove lies on.
            camera: The camera.
            margin_px: Width of the surrounding surface to include, in image pixels.

        Returns:
            The pixels and their coordinates relative to the groove.
        """
        image_mm_per_px = camera.compute_mm_per_px(self.points_mm)
        radius_mm = self.scratch.reach_px * self.mm_per_px + margin_px * max(0, image_mm_per_px.max())
        radius_px = min(_SEARCH_RADIUS_FACTOR * radius_mm / max(image_mm_per_px.min(), 1e-9), max(camera.size))
        rows, columns = find_pixels_near_path(camera.project_points(self.points_mm), radius_px, camera.shape)
        hits = part.cast_rays(*camera.generate_rays(np.column_stack([columns, rows])))

        hit_indices, path_indices = find_nearest_path_vertices(hits.points, self.points_mm, radius_mm)
        offsets_px = (hits.points[hit_indices] - self.points_mm[path_indices]) / self.mm_per_px
        is_on_surface = _is_same_surface(offsets_px, self.normals[path_indices], hits.normals[hit_indices])
        is_valid = hits.is_hit[hit_indices] & is_on_surface
        hit_indices = hit_indices[is_valid]
        path_indices = path_indices[is_valid]
        offsets_px = offsets_px[is_valid]

        lateral_directions = unitize(np.cross(self._tangents, self.normals))
        foreshortening = np.linalg.norm(np.cross(lateral_directions, camera.axes[2]), axis=1)
        footprint_px = image_mm_per_px / self.mm_per_px / foreshortening.clip(_MIN_FORESHORTENING)
        return GrooveProjection(
            rows=rows[hit_indices],
            columns=columns[hit_indices],
            along_px=path_indices + np.einsum("ij,ij->i", offsets_px, self._tangents[path_indices]),
            across_px=np.einsum("ij,ij->i", offsets_px, lateral_directions[path_indices]),
            lateral_directions=lateral_directions[path_indices],
            footprint_px=footprint_px[path_indices],
        )

    def compute_height_px(self, along_px: np.ndarray, cross_section: CrossSection) -> np.ndarray:
        """Return the height above the undamaged surface, for a `cross_section` evaluated at arc lengths `along_px`."""
        relative_depth, radius, strength = cross_section
        lip_profile = np.exp(-np.minimum(((radius - _LIP_CENTRE) / _LIP_WIDTH) ** 2, _MAX_LIP_EXPONENT))
        if self.parameters.lips:
            # Displaced material accumulates unevenly along the groove.
            rng = np.random.default_rng([self.scratch.seed, _LIP_NOISE_STREAM])
            noise = sample_smooth_noise(rng, len(self.points_mm), _LIP_NOISE_SCALE_PX)
            lip_profile *= np.interp(along_px, np.arange(len(noise)), np.exp(_LIP_LOG_HEIGHT_STD * noise))
        depth_px = self.parameters.depth_um / 1000 / self.mm_per_px
        return depth_px * (self.parameters.lips * strength * lip_profile - relative_depth)

    @cached_property
    def _tangents(self) -> np.ndarray:
        return unitize(np.gradient(self.points_mm, axis=0))


def _is_same_surface(offsets_px: np.ndarray, groove_normals: np.ndarray, hit_normals: np.ndarray) -> np.ndarray:
    """Return a mask of the hits that lie on the groove's surface, excluding steps and the back of thin walls."""
    plane_distances = np.abs(np.einsum("ij,ij->i", offsets_px, groove_normals))
    max_distances = _MAX_PLANE_DISTANCE_PX + _MAX_PLANE_DISTANCE_SLOPE * np.linalg.norm(offsets_px, axis=1)
    has_similar_normal = np.einsum("ij,ij->i", hit_normals, groove_normals) > _MIN_NORMAL_COSINE
    return (plane_distances < max_distances) & has_similar_normal
