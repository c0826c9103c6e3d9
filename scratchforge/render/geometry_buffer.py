"""Per-pixel geometry of a scene, which is independent of its finish and lighting."""

from typing import NamedTuple

import numpy as np

from scratchforge.scenes import Camera, Part, Scene
from scratchforge.scenes.grooves import Groove, GrooveParameters
from scratchforge.scenes.parts import RayHits

TEXELS_PER_PX = 2  # Supersampling factor of the normal and roughness maps, along each axis.
_MAX_GROOVE_SLOPE = 1.5
_SMOOTH_SURFACE_COSINE = np.cos(np.radians(12))  # A larger angle between adjacent pixels' normals is an edge.
# Index expressions for vertically and horizontally adjacent pixels.
_NEIGHBOUR_SLICES = (np.s_[:-1, :], np.s_[1:, :]), (np.s_[:, :-1], np.s_[:, 1:])


class GrooveTexels(NamedTuple):
    """The N texels of the supersampled frame that a groove affects."""

    parameters: GrooveParameters
    rows: np.ndarray
    columns: np.ndarray
    slopes: np.ndarray  # Derivative of the height along lateral_directions.
    lateral_directions: np.ndarray  # (N, 3) unit vectors.
    relative_depths: np.ndarray  # 1 on the centre line of a uniform scratch.
    pixel_indices: np.ndarray  # Sorted flat indices of the image pixels that contain the texels.
    pixel_groups: np.ndarray  # For each texel, the index of its pixel in pixel_indices.

    @classmethod
    def from_groove(cls, groove: Groove, part: Part, camera: Camera) -> "GrooveTexels":
        """Sample `groove`, which lies on `part`, at `TEXELS_PER_PX` times the resolution of `camera`."""
        projection = groove.project_to_image(part, camera.upscale(TEXELS_PER_PX))
        rows, columns, along_px, across_px, lateral_directions, footprint_px = projection
        # Sample both edges of each texel as well as its centre, so that a sub-texel scratch is not missed.
        left_section, centre_section, right_section = (
            groove.scratch.compute_cross_section(along_px, across_px + footprint_px * offset)
            for offset in (-0.5, 0, 0.5)
        )
        height_differences = groove.compute_height_px(along_px, right_section) - groove.compute_height_px(
            along_px, left_section
        )
        slopes = np.clip(height_differences / footprint_px, -_MAX_GROOVE_SLOPE, _MAX_GROOVE_SLOPE)
        relative_depths = (left_section.depth + 2 * centre_section.depth + right_section.depth) / 4
        flat_indices = rows // TEXELS_PER_PX * camera.size[0] + columns // TEXELS_PER_PX
        pixel_indices, pixel_groups = np.unique(flat_indices, return_inverse=True)
        return cls(
            groove.parameters, rows, columns, slopes, lateral_directions, relative_depths, pixel_indices, pixel_groups
        )

    def scale_amplitudes(self, depth_factor: float, colour_factor: float) -> "GrooveTexels":
        """Return a copy with the slopes multiplied by `depth_factor` and the contrast by `colour_factor`."""
        parameters = self.parameters._replace(contrast=self.parameters.contrast * colour_factor)
        return self._replace(slopes=self.slopes * depth_factor, parameters=parameters)

    def average_over_pixels(self, texel_values: np.ndarray) -> np.ndarray:
        """Return the mean of `texel_values` in each pixel of `pixel_indices`, with unaffected texels counted as 0."""
        return np.bincount(self.pixel_groups, texel_values) / TEXELS_PER_PX**2


class GeometryBuffer:
    """The result of casting one ray through each pixel of a scene's undistorted camera.

    Attributes:
        hits: The H × W intersections, in row-major order.
        part_mask: (H, W) bool mask of the pixels that show the part.
        normals: (H, W, 3) float32 shading normals.
        edge_mask: (H, W) bool mask of the pixels that a sharp edge or a silhouette may cross.
        groove_texels: The texels of each machining mark and groove.
    """

    def __init__(self, scene: Scene) -> None:
        camera = scene.camera.undistorted
        self.hits = scene.part.cast_rays(*camera.generate_rays(camera.get_pixel_grid()))
        self.part_mask = self.hits.is_hit.reshape(camera.shape)
        self.normals = scene.part.compute_shading_normals(self.hits).reshape(*camera.shape, 3)
        self.edge_mask = _detect_edges(camera, self.hits, self.normals)
        self.groove_texels = [
            GrooveTexels.from_groove(groove, scene.part, camera) for groove in scene.machining_marks + scene.grooves
        ]


def _detect_edges(camera: Camera, hits: RayHits, normals: np.ndarray) -> np.ndarray:
    """Return a mask of both pixels of each adjacent pair that differs in coverage, normal or depth."""
    part_mask = hits.is_hit.reshape(camera.shape)
    points = hits.points.reshape(*camera.shape, 3)
    pixel_size_mm = camera.compute_mm_per_px(hits.points[hits.is_hit][:1]).max(initial=0)
    edge_mask = np.zeros(camera.shape, bool)
    for pixel_slice, neighbour_slice in _NEIGHBOUR_SLICES:
        is_crease = np.einsum("yxi,yxi->yx", normals[pixel_slice], normals[neighbour_slice]) < _SMOOTH_SURFACE_COSINE
        is_step = (
            np.abs(np.einsum("yxi,yxi->yx", normals[pixel_slice], points[pixel_slice] - points[neighbour_slice]))
            > pixel_size_mm
        )
        is_silhouette = part_mask[pixel_slice] != part_mask[neighbour_slice]
        is_edge = is_silhouette | (part_mask[pixel_slice] & (is_crease | is_step))
        edge_mask[pixel_slice] |= is_edge
        edge_mask[neighbour_slice] |= is_edge
    return edge_mask
