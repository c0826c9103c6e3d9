"""Connected components of a mask, and their centre line, width, length and direction."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import dijkstra
from skimage.morphology import skeletonize

from scratchforge.measure.contrast import (
    RING_INNER_PX,
    RING_OUTER_PX,
    Contrast,
    ContrastProbe,
    compute_distance_map,
    compute_ring_mask,
)

# A smaller connected component is not counted, measured or listed as a defect.
MIN_DEFECT_AREA_PX = 8

_WINDOW_MARGIN_PX = RING_OUTER_PX + RING_INNER_PX + 1
# Below this width the distance map cannot separate 1 px from 2 px, so the width is computed as area / length.
_HAIRLINE_WIDTH_PX = 2.5
_MAX_HAIRLINE_CORRECTION_PX = 0.5
# Distances are between pixel centres, which overestimates the half-width by this much on average.
_HALF_WIDTH_BIAS_PX = 0.25
_MAX_SKELETON_PADDING_PX = 32
_MIN_SMOOTHING_SIGMA_PX = 1.5
_MIN_POLYLINE_TOLERANCE_PX = 2.0
# Row and column offsets to four of a pixel's eight neighbours, which list each undirected edge once.
_NEIGHBOUR_OFFSETS = np.array([(0, 1), (1, -1), (1, 0), (1, 1)])

type Window = tuple[slice, slice]  # Rows and columns of an image.


@dataclass(frozen=True)
class Region:
    """The pixels of one scratch.

    Attributes:
        window: The bounding box in the image, with a margin that contains the contrast ring.
        mask: The scratch's bool mask, cropped to `window`.
    """

    window: Window
    mask: np.ndarray

    @classmethod
    def from_mask(cls, mask: np.ndarray) -> Self:
        """Return all pixels of the H×W bool `mask` as one region, whether or not they are connected."""
        window = _expand_bounding_box(*cv2.boundingRect(mask.view(np.uint8)))
        return cls(window, mask[window])

    @property
    def top_left(self) -> np.ndarray:
        """The row and column at which the window starts."""
        return np.array([self.window[0].start, self.window[1].start])

    @cached_property
    def centre_line(self) -> np.ndarray:
        """Return the N×2 window coordinates (row, column) of the longest path through each skeleton component."""
        # Edge padding extends a scratch that the image border truncates, which prevents skeleton branches at the
        # border.
        padding = int(min(_MAX_SKELETON_PADDING_PX, self.half_width_px.max())) + 1
        padded_skeleton = skeletonize(np.pad(self.mask, padding, mode="edge"), method="lee")
        skeleton = padded_skeleton[padding:-padding, padding:-padding] & self.mask
        if not skeleton.any():
            skeleton = self.half_width_px == self.half_width_px.max()
        label_count, labels = cv2.connectedComponents(skeleton.astype(np.uint8))
        return np.concatenate([_find_longest_path(labels == label) for label in range(1, label_count)])

    @cached_property
    def half_width_px(self) -> np.ndarray:
        """Return each window pixel's distance to the mask boundary. On the centre line, this is the half-width."""
        distances = np.minimum(compute_distance_map(~self.mask), max(self.mask.shape))
        return distances - _HALF_WIDTH_BIAS_PX

    def create_contrast_probe(self, all_scratches_mask: np.ndarray) -> ContrastProbe:
        """Locate the centre line and the ring.

        Args:
            all_scratches_mask: H×W bool mask of the whole image. The ring excludes these pixels.

        Returns:
            The probe, in image coordinates.
        """
        centre = self.centre_line + self.top_left
        ring_mask = compute_ring_mask(self.mask, all_scratches_mask[self.window])
        ring = np.argwhere(ring_mask) + self.top_left
        return ContrastProbe((centre[:, 0], centre[:, 1]), (ring[:, 0], ring[:, 1]))


@dataclass(frozen=True)
class RegionProperties:
    """The measured shape and contrast of a region.

    Attributes:
        width_px: Mean width along the centre line.
        length_px: Length from end to end, along the centre line.
        direction_deg: From 0 to 180; 0 is along a row and 90 is along a column.
        segments: Number of straight segments that approximate the centre line.
        bend_deg: Length-weighted standard deviation of the segments' directions.
        contrast: Contrast against the surrounding ring.
    """

    width_px: float
    length_px: float
    direction_deg: float
    segments: int
    bend_deg: float
    contrast: Contrast


def make_rotation_matrix(angle: float) -> np.ndarray:
    """Return the 2×2 matrix that rotates the x axis towards the y axis by `angle` radians."""
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def find_regions(mask: np.ndarray, min_area_px: int = 1) -> Iterator[Region]:
    """Split a mask into its 8-connected components.

    Args:
        mask: H×W bool mask of the scratches.
        min_area_px: The minimum area of a component, in pixels. Smaller components are skipped.

    Yields:
        One region for each component.
    """
    label_count, labels, statistics, _ = cv2.connectedComponentsWithStats(np.ascontiguousarray(mask).view(np.uint8))
    for label in range(1, label_count):
        left, top, width, height, area = statistics[label].tolist()
        if area >= min_area_px:
            window = _expand_bounding_box(left, top, width, height)
            yield Region(window, labels[window] == label)


def measure_region(region: Region, grey_image: np.ndarray, all_scratches_mask: np.ndarray) -> RegionProperties:
    """Measure a region's shape and contrast.

    Args:
        region: A region of the image.
        grey_image: H×W float intensities, from 0 to 255.
        all_scratches_mask: H×W bool mask of every scratch, which the contrast ring excludes.

    Returns:
        The width, length, direction, segment count, bend and contrast of `region`.
    """
    centre_line = region.centre_line
    half_widths = region.half_width_px[centre_line[:, 0], centre_line[:, 1]]
    width_px = 2 * float(half_widths.mean())

    segments = _approximate_segments(centre_line, width_px)
    segment_angles = np.unwrap(np.arctan2(*segments.T))
    segment_lengths = np.hypot(*segments.T) + 1e-9
    angle_variance = np.cov(segment_angles, aweights=segment_lengths, ddof=0)
    overall_angle = np.arctan2(*segments.sum(axis=0))

    # The skeleton ends one half-width before each end of the mask, except where the image border truncates the scratch.
    end_points = centre_line[[0, -1]]
    is_interior_end = ((end_points > 0) & (end_points < np.subtract(region.mask.shape, 1))).all(axis=1)
    end_caps_px = half_widths[[0, -1]] @ is_interior_end
    length_px = float(segment_lengths.sum() + 1 + end_caps_px)

    if width_px < _HAIRLINE_WIDTH_PX:
        width_px = float(np.clip(region.mask.sum() / length_px, 1, width_px + _MAX_HAIRLINE_CORRECTION_PX))
    return RegionProperties(
        width_px=width_px,
        length_px=length_px,
        direction_deg=float(np.degrees(overall_angle) % 180),
        segments=len(segments),
        bend_deg=float(np.degrees(np.sqrt(angle_variance))),
        contrast=region.create_contrast_probe(all_scratches_mask).measure_contrast(grey_image),
    )


def _expand_bounding_box(left: int, top: int, width: int, height: int) -> Window:
    """Return the box, with _WINDOW_MARGIN_PX added on every side, as a window."""
    rows = slice(max(0, top - _WINDOW_MARGIN_PX), top + height + _WINDOW_MARGIN_PX)
    columns = slice(max(0, left - _WINDOW_MARGIN_PX), left + width + _WINDOW_MARGIN_PX)
    return rows, columns


def _approximate_segments(centre_line: np.ndarray, width_px: float) -> np.ndarray:
    """Return the (dy, dx) vector of each segment of a polyline that approximates `centre_line`."""
    sigma = max(_MIN_SMOOTHING_SIGMA_PX, width_px / 2)
    smoothed_line = gaussian_filter1d(centre_line.astype(np.float32), sigma, axis=0, mode="nearest")
    smoothed_line[[0, -1]] = centre_line[[0, -1]]
    tolerance_px = max(_MIN_POLYLINE_TOLERANCE_PX, width_px / 2)
    vertices = cv2.approxPolyDP(smoothed_line, tolerance_px, closed=False)[:, 0]
    if len(vertices) == 1:
        return np.zeros((1, 2))
    return np.diff(vertices, axis=0).astype(float)


def _find_longest_path(skeleton: np.ndarray) -> np.ndarray:
    """Return the N×2 rows and columns of the path between the two most distant pixels of a connected skeleton."""
    points = np.argwhere(skeleton)
    graph = _build_pixel_graph(points, skeleton.shape)
    # In a tree, the node farthest from any node is one end of the longest path.
    end_node = dijkstra(graph, directed=False, indices=0).argmax()
    distances, predecessors = dijkstra(graph, directed=False, indices=end_node, return_predecessors=True)
    path = [distances.argmax()]
    while path[-1] != end_node:
        path.append(predecessors[path[-1]])
    return points[path]


def _build_pixel_graph(points: np.ndarray, shape: tuple[int, ...]) -> csr_array:
    """Return the adjacency matrix of the N×2 pixel coordinates `points`, weighted by Euclidean distance."""
    # A one-pixel border of -1 keeps every neighbour lookup inside the array.
    node_indices = np.full(np.add(shape, 2), -1, np.int32)
    rows, columns = points.T + 1
    node_indices[rows, columns] = np.arange(len(points))
    neighbours = node_indices[rows[:, None] + _NEIGHBOUR_OFFSETS[:, 0], columns[:, None] + _NEIGHBOUR_OFFSETS[:, 1]]
    source_nodes, offset_indices = np.nonzero(neighbours >= 0)
    target_nodes = neighbours[source_nodes, offset_indices]
    edge_lengths = np.hypot(*_NEIGHBOUR_OFFSETS.T)[offset_indices]
    edges = (edge_lengths, (source_nodes.astype(np.int32), target_nodes))
    return coo_array(edges, shape=(len(points), len(points))).tocsr()
