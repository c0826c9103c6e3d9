"""Refinement of a camera pose by registering a preview render to the photograph.

A transform is an array (dx, dy, roll). The roll is the arc length that it moves the image border, so all three
components are in pixels.
"""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import map_coordinates
from scipy.optimize import minimize

from scratchforge.evaluate.calibration.poses import VIEWS_FILENAME
from scratchforge.measure.regions import make_rotation_matrix
from scratchforge.runtime.errors import InputError
from scratchforge.scenes import Camera

_MAX_POSE_ERROR = 0.05  # Fraction of the image's longer side.
_MIN_EDGE_CORRELATION = 0.3  # A lower correlation means that the photograph is not aligned with the part.
_MIN_SILHOUETTE_CORRELATION = 0.5  # A lower correlation means that the silhouette is not visible.
_MAX_SAMPLE_POINTS = 6000
_SILHOUETTE_BAND_PX = 13
_TRANSFORM_PENALTY = 0.15  # Cost of the largest allowed transform; it prevents drift along a straight silhouette.
_GRID_SEARCH_STEPS = 21
_TOLERANCE_PX = 0.02
_EDGE_BLUR_PX = 1.0
_LOG_INTENSITY_OFFSET = 10  # 8-bit intensity; it limits the edge strength of noise in shadows.
_EPSILON = 1e-9


class _EdgeCorrelation:
    """Correlation between the edge maps of a preview and a photograph, over a region of the preview."""

    def __init__(self, preview_edges: np.ndarray, photograph_edges: np.ndarray, region_mask: np.ndarray) -> None:
        stride = region_mask.sum() // _MAX_SAMPLE_POINTS + 1
        rows, columns = np.argwhere(region_mask)[::stride].T
        samples = preview_edges[rows, columns]
        self._standardized_samples = (samples - samples.mean()) / (samples.std() + _EPSILON)
        self._centre = (np.array(region_mask.shape[::-1]) - 1) / 2
        self._centred_points = np.column_stack([columns, rows]) - self._centre
        self._photograph_edges = photograph_edges

    def __call__(self, transform: np.ndarray) -> float:
        rotation = _make_roll_matrix(transform, max(self._photograph_edges.shape))
        points = self._centred_points @ rotation.T + self._centre + transform[:2]
        samples = map_coordinates(self._photograph_edges, points.T[::-1], order=1, mode="nearest")
        return float((self._standardized_samples * samples).mean() / (samples.std() + _EPSILON))


def register_camera(
    camera: Camera, *, preview: np.ndarray, silhouette_mask: np.ndarray, photograph: np.ndarray, image_path: Path
) -> Camera:
    """Translate and roll a camera so that the part's silhouette coincides with the photograph's.

    Edges of highlights are not used, because they depend on the finish, which is not yet known.

    Args:
        camera: The initial camera.
        preview: The greyscale render from `camera`, shape (H, W), in 8-bit intensity.
        silhouette_mask: Boolean mask of the part's edges in `preview`.
        photograph: The greyscale photograph, with the shape and intensity range of `preview`.
        image_path: The photograph's file, for error messages.

    Returns:
        The refined camera. It keeps the initial pose if the photograph does not show the silhouette.

    Raises:
        InputError: The edges do not correlate, or the pose error exceeds 5% of the image's longer side.
    """
    max_offset_px = _MAX_POSE_ERROR * max(camera.size)
    preview_edges, photograph_edges = _compute_edge_strength(preview), _compute_edge_strength(photograph)
    band_kernel = np.ones((_SILHOUETTE_BAND_PX, _SILHOUETTE_BAND_PX), np.uint8)
    band_mask = cv2.dilate(silhouette_mask.view(np.uint8), band_kernel).view(bool)
    correlate_silhouette = _EdgeCorrelation(preview_edges, photograph_edges, band_mask)
    correlate_image = _EdgeCorrelation(preview_edges, photograph_edges, np.ones_like(silhouette_mask))

    transform = _find_transform(correlate_silhouette, max_offset_px)
    if correlate_silhouette(transform) <= _MIN_SILHOUETTE_CORRELATION:
        transform = np.zeros(3)
    correlation = max(correlate_silhouette(transform), correlate_image(transform))
    offset_px = np.abs(transform).max()
    message = f"{image_path}: is not aligned with the part at its pose in {VIEWS_FILENAME}"
    if correlation < _MIN_EDGE_CORRELATION:
        raise InputError(f"{message} (edge correlation {correlation:.2f}; the minimum is {_MIN_EDGE_CORRELATION})")
    if offset_px > max_offset_px:
        raise InputError(f"{message} (silhouette offset {offset_px:.0f} px; the limit is {max_offset_px:.0f} px)")
    return _apply_transform(camera, transform)


def _find_transform(correlate_edges: _EdgeCorrelation, max_offset_px: float) -> np.ndarray:
    """Maximise the edge correlation with a grid search over translations, followed by Nelder-Mead."""

    def compute_cost(transform: np.ndarray) -> float:
        penalty = _TRANSFORM_PENALTY * float(np.linalg.norm(transform)) / max_offset_px
        return penalty - correlate_edges(transform)

    offsets = np.linspace(-2 * max_offset_px, 2 * max_offset_px, _GRID_SEARCH_STEPS)
    translations = (np.array([dx, dy, 0]) for dx in offsets for dy in offsets)
    initial_transform = min(translations, key=compute_cost)
    initial_simplex = initial_transform + np.vstack([np.zeros(3), np.eye(3)])
    options = {"initial_simplex": initial_simplex, "xatol": _TOLERANCE_PX}
    return minimize(compute_cost, initial_transform, method="Nelder-Mead", options=options).x


def _apply_transform(camera: Camera, transform: np.ndarray) -> Camera:
    """Return the camera whose image is moved by `transform`."""
    image_axes, forward_axis = camera.axes[:2], camera.axes[2]
    translation_mm = transform[:2] @ image_axes * camera.compute_mm_per_px(np.zeros(3))
    rolled_axes = _make_roll_matrix(transform, max(camera.size)) @ image_axes
    return replace(camera, position_mm=camera.position_mm - translation_mm, axes=np.vstack([rolled_axes, forward_axis]))


def _make_roll_matrix(transform: np.ndarray, long_side_px: int) -> np.ndarray:
    """Return the 2×2 rotation matrix of a transform."""
    radius_px = (long_side_px - 1) / 2
    return make_rotation_matrix(transform[2] / radius_px)


def _compute_edge_strength(grey_image: np.ndarray) -> np.ndarray:
    """Return the gradient magnitude of log intensity, which is the same for an edge in shadow and in a highlight."""
    log_intensity = np.log(cv2.GaussianBlur(grey_image, (0, 0), _EDGE_BLUR_PX) + _LOG_INTENSITY_OFFSET)
    gradient_magnitude = np.hypot(*np.gradient(log_intensity))
    return cv2.GaussianBlur(gradient_magnitude, (0, 0), _EDGE_BLUR_PX)
