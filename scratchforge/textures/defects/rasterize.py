"""Rasterization of defects in image coordinates."""

import cv2
import numpy as np

from scratchforge.textures.defects.defect import Defect
from scratchforge.textures.defects.scratch import find_nearest_path_vertices

_THICKNESS_MARGIN_PX = 4  # Covers the rounding and the simplification of the path.
_SIMPLIFICATION_TOLERANCE_PX = 0.5
_MAX_COORDINATE_PX = 1e6  # Keeps coordinates within the range of int32.


def find_pixels_near_path(
    path_px: np.ndarray, reach_px: float, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Find a superset of the pixels within a distance of a path.

    Args:
        path_px: N×2 points (x, y), which may lie outside the image.
        reach_px: Maximum distance from the path, in pixels.
        shape: Height and width of the image.

    Returns:
        The row indices and the column indices.
    """
    thickness = int(2 * reach_px) + _THICKNESS_MARGIN_PX
    points = np.rint(np.clip(path_px, -_MAX_COORDINATE_PX, _MAX_COORDINATE_PX)).astype(np.int32)
    box_start = np.maximum(points.min(axis=0) - thickness, 0)
    box_end = np.minimum(points.max(axis=0) + thickness, shape[::-1])
    box_width, box_height = np.maximum(box_end - box_start, 1)

    canvas = np.zeros((box_height, box_width), np.uint8)
    polyline = cv2.approxPolyDP(points - box_start, _SIMPLIFICATION_TOLERANCE_PX, closed=False)
    cv2.polylines(canvas, [polyline], isClosed=False, color=1, thickness=thickness)
    box_rows, box_columns = np.divmod(np.flatnonzero(canvas.view(bool)), box_width)

    rows = box_rows + box_start[1]
    columns = box_columns + box_start[0]
    is_in_image = (rows < shape[0]) & (columns < shape[1])
    return rows[is_in_image], columns[is_in_image]


def rasterize_scratch(defect: Defect, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Rasterize a scratch, or any other defect, into an image.

    Args:
        defect: A defect whose path is in the image's pixel coordinates.
        shape: Height and width of the image.

    Returns:
        The H×W float32 relative depth, and the H×W bool label mask.
    """
    candidate_rows, candidate_columns = find_pixels_near_path(defect.path_px, defect.reach_px, shape)
    candidates = np.column_stack([candidate_columns, candidate_rows])
    point_indices, vertex_indices = find_nearest_path_vertices(candidates, defect.path_px, defect.reach_px)
    points = candidates[point_indices]

    # Project each point's offset from its nearest vertex onto the path's tangent and normal.
    tangents = np.gradient(defect.path_px, axis=0)
    tangents /= np.linalg.norm(tangents, axis=1, keepdims=True)
    tangent_x, tangent_y = tangents[vertex_indices].T
    dx, dy = (points - defect.path_px[vertex_indices]).T
    along = vertex_indices + dx * tangent_x + dy * tangent_y
    across = dy * tangent_x - dx * tangent_y

    columns, rows = points.T
    depth = np.zeros(shape, np.float32)
    depth[rows, columns] = defect.compute_cross_section(along, across).depth
    mask = np.zeros(shape, bool)
    mask[rows, columns] = defect.compute_label_mask(along, across)
    return depth, mask
