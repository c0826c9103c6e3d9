"""Tracing masks into polygons, and recognising polygons that another program traced.

Polygons follow one of two conventions, and COCO and YOLO files do not record it. A drawn polygon has continuous
coordinates and encloses its pixels. A contour from `cv2.findContours` passes through its boundary pixels, so filling
it as a drawn polygon loses one pixel of width, which is all of a hairline.
"""

from collections import defaultdict
from typing import NamedTuple

import cv2
import numpy as np

_MAX_PIXEL_INDEX = 1 << 29  # Keeps the differences between an invalid polygon's vertices within int32.


class PolygonTraits(NamedTuple):
    """The properties of a polygon's vertices that indicate whether it was traced or drawn."""

    # The vertices are on the pixel grid, in an outer contour's winding order. Polygon simplification preserves this
    # property.
    may_be_contour: bool
    is_chain: bool  # `may_be_contour` is true, and each edge is horizontal, vertical or diagonal.
    is_certain_contour: bool  # All edges are chain edges, and the polygon has zero area or a one-pixel diagonal step.


_DRAWN_POLYGON = PolygonTraits(False, False, False)


def classify_polygon(vertices: np.ndarray, tolerance_px: float = 0) -> PolygonTraits:
    """Compare N×2 `vertices` with the output of `cv2.findContours`, allowing a rounding error of `tolerance_px`."""
    indices = convert_to_pixel_indices(vertices)
    offsets = vertices - indices
    if all(np.abs(offsets - grid_offset).max() > tolerance_px for grid_offset in (0, 0.5)):
        return _DRAWN_POLYGON
    area = _compute_signed_area(indices)
    dx, dy = np.abs(np.roll(indices, -1, axis=0) - indices).T
    has_chain_edges = bool(((dx == 0) | (dy == 0) | (dx == dy)).all())
    # The cut to a hole may also be one diagonal step, but it is traversed in both directions.
    has_diagonal_step = bool(((dx == 1) & (dy == 1)).any()) and not has_staircase_outline(indices)
    is_certain_contour = has_chain_edges and (has_diagonal_step or area == 0)
    return PolygonTraits(area <= 0, area <= 0 and has_chain_edges, is_certain_contour)


def convert_to_pixel_indices(vertices: np.ndarray) -> np.ndarray:
    """Return a contour's vertices as int32 indices, whether they were stored as indices or as pixel centres."""
    return np.floor(np.clip(vertices + 0.25, -_MAX_PIXEL_INDEX, _MAX_PIXEL_INDEX)).astype(np.int32)


def has_staircase_outline(indices: np.ndarray) -> bool:
    """Return whether every slanted edge of a polygon is a cut of zero width, as in an outline of pixels' edges."""
    corners = [(x, y) for x, y in indices.tolist()]
    edges = set(zip(corners, corners[1:] + corners[:1], strict=True))
    return all(start[0] == end[0] or start[1] == end[1] or (end, start) in edges for start, end in edges)


def select_contours(
    polygons: list[PolygonTraits], allow_simplified: bool, *, chains_are_contours: bool = False
) -> list[bool]:
    """Decide which of a dataset's polygons are contours.

    Args:
        polygons: Every polygon of the dataset.
        allow_simplified: Classify all `polygons` as contours if `may_be_contour` is true for all of them.
        chains_are_contours: Whether the dataset is known to contain contours, possibly among drawn polygons.

    Returns:
        For each polygon, whether its vertices are boundary pixels.
    """
    has_contours = chains_are_contours or any(polygon.is_certain_contour for polygon in polygons)
    if allow_simplified and all(polygon.may_be_contour for polygon in polygons):
        return [True] * len(polygons)
    return [polygon.is_certain_contour or (has_contours and polygon.is_chain) for polygon in polygons]


def _compute_signed_area(vertices: np.ndarray) -> float:
    """Return the signed area of `vertices`: negative for an outer contour, and positive for a hole contour."""
    x, y = vertices.T.astype(np.float64)
    return float(x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2


def trace_polygons(mask: np.ndarray, *, inset: bool = False) -> list[np.ndarray]:
    """Trace each 8-connected component of a mask as one polygon, in time linear in the pixels.

    Neither COCO nor YOLO has holes, so each hole is joined to its outline by a cut of zero width inside the mask.

    Args:
        mask: H×W bool.
        inset: Offset the vertices a quarter of a pixel inside the outline. Rasterizers that truncate coordinates and
            include the outline, as Ultralytics does, then draw the same pixels as those that test pixel centres.

    Returns:
        An N×2 array of x and y for each component: integers on the pixels' outer edges, or floats with `inset`.
    """
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    if not width:
        return []
    # At twice the resolution every pixel has four corner subpixels, so that a hairline's contour has an area.
    window = mask[top : top + height, left : left + width]
    subpixels = np.pad(window.repeat(2, axis=0).repeat(2, axis=1), 2)
    contours, _ = cv2.findContours(subpixels.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    polygons = []
    for ring in _join_holes([contour[:, 0] for contour in contours], subpixels.shape[1]):
        vertices = (ring + 0.5) / 2 if inset else (ring + 1) // 2
        polygons.append(_remove_redundant_vertices(vertices + np.array([left - 1, top - 1])))
    return polygons


def _join_holes(contours: list[np.ndarray], width: int) -> list[np.ndarray]:
    """Splice each hole into the contour directly to the left of its first point.

    `width` is the image width in pixels.
    """
    is_hole = [cv2.contourArea(contour, oriented=True) > 0 for contour in contours]
    if not any(is_hole):
        return contours
    offsets = np.cumsum([0, *map(len, contours)])
    points = np.concatenate(contours).astype(np.int64)
    successors = np.concatenate([np.roll(contour, -1, axis=0) for contour in contours])
    # A contour moves down exactly where the background is on the left, which is where a foreground run starts.
    run_starts = np.flatnonzero((successors - points == (0, 1)).all(axis=1))
    run_keys = points[run_starts, 1] * width + points[run_starts, 0]
    sort_indices = np.argsort(run_keys)
    hole_indices = np.flatnonzero(is_hole)
    hole_keys = points[offsets[hole_indices], 1] * width + points[offsets[hole_indices], 0]
    anchor_indices = run_starts[sort_indices[np.searchsorted(run_keys[sort_indices], hole_keys, side="right") - 1]]
    parent_indices = np.searchsorted(offsets, anchor_indices, side="right") - 1
    children: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for hole_index, parent_index, anchor_index in zip(
        hole_indices.tolist(), parent_indices.tolist(), anchor_indices.tolist(), strict=True
    ):
        children[parent_index].append((anchor_index - offsets[parent_index], hole_index))
    outer_indices = np.flatnonzero(np.logical_not(is_hole)).tolist()
    return [_splice_contours(index, contours, children) for index in outer_indices]


def _splice_contours(root: int, contours: list[np.ndarray], children: dict[int, list[tuple[int, int]]]) -> np.ndarray:
    """Concatenate a tree of contours in depth-first order from `root`.

    `children` maps a contour index to the (vertex index, contour index) pairs of its holes.
    """
    segments = []
    stack: list[int | np.ndarray] = [root]
    while stack:
        entry = stack.pop()
        if isinstance(entry, np.ndarray):
            segments.append(entry)
            continue
        contour = contours[entry]
        pending_entries: list[int | np.ndarray] = []
        start_index = 0
        for vertex_index, child_index in sorted(children.get(entry, ())):
            pending_entries += [contour[start_index : vertex_index + 1], child_index]
            start_index = vertex_index
        pending_entries += [contour[start_index:], contour[:1]]
        stack += reversed(pending_entries)
    return np.concatenate(segments)


def _remove_redundant_vertices(vertices: np.ndarray) -> np.ndarray:
    """Return `vertices` without duplicate vertices and collinear interior vertices."""
    vertices = vertices[(vertices != np.roll(vertices, -1, axis=0)).any(axis=1)]
    directions = np.sign(np.roll(vertices, -1, axis=0) - vertices)
    return vertices[(directions != np.roll(directions, 1, axis=0)).any(axis=1)]
