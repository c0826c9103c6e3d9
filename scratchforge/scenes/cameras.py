"""Cameras in OpenCV's conventions: x right, y down, z forward, and pixel centres at integer coordinates."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypedDict

import cv2
import numpy as np
from pydantic import field_validator

from scratchforge.runtime.config import Positive, Settings
from scratchforge.runtime.errors import InputError

_RATIONAL_COEFFICIENT_COUNT = 8  # Shorter distortion vectors are zero-padded to this length.
_EXTENDED_COEFFICIENT_COUNTS = (12, 14)  # OpenCV's thin-prism and tilted-sensor models.
_UNDISTORT_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-4)
_MIN_DEPTH_MM = 1e-9

# The undistorted camera is sized from, and the lens model validated on, a square grid of pixels.
_LENS_GRID_SIZE = 33
_UNDISTORTED_MARGIN_PX = 3
_MAX_REPROJECTION_ERROR_PX = 0.1
_MAX_UNDISTORTED_HALF_SIZE_RATIO = 1.5  # Relative to the longer side of the distorted frame.

_MAX_REFERENCE_AXIS_COSINE = 0.95  # Above this, the x axis is too close to the optical axis to define the roll.


class Intrinsics(Settings):
    """Camera intrinsics as `cv2.calibrateCamera` returns them, in pixels of the rendered size."""

    fx: Positive
    fy: Positive
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()  # k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4, τx, τy

    @field_validator("distortion", mode="before")
    @classmethod
    def _flatten_distortion(cls, distortion: object) -> object:
        """Flatten a `distortion` array or nested list of shape (1, N) or (N, 1) to a list of N coefficients."""
        coefficients = np.array(distortion, dtype=object)
        is_vector = coefficients.ndim == 1 or (coefficients.ndim == 2 and 1 in coefficients.shape)
        if coefficients.ndim > 1 and not is_vector:
            raise ValueError(f"expected a vector of coefficients, got an array of shape {coefficients.shape}")
        return coefficients.ravel().tolist() if is_vector else distortion

    @field_validator("distortion")
    @classmethod
    def _validate_coefficient_count(cls, distortion: tuple[float, ...]) -> tuple[float, ...]:
        if len(distortion) > _RATIONAL_COEFFICIENT_COUNT and len(distortion) not in _EXTENDED_COEFFICIENT_COUNTS:
            raise ValueError(f"expected up to 8, or 12 or 14 coefficients, got {len(distortion)}")
        return distortion

    def to_opencv(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the (3, 3) camera matrix and the distortion vector of length 8, 12 or 14."""
        camera_matrix = np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])
        padding = max(0, _RATIONAL_COEFFICIENT_COUNT - len(self.distortion))
        return camera_matrix, np.pad(np.array(self.distortion, float), (0, padding))


class CameraMetadata(TypedDict):
    """A camera's pose and focal length, as stored in metadata.jsonl."""

    position_mm: list[float]
    axes: list[list[float]]
    focal_px: float
    telecentric: bool


@dataclass(frozen=True, eq=False)
class Camera:
    """A perspective or telecentric camera, posed in the part's coordinate system."""

    size: tuple[int, int]  # Width and height in pixels.
    position_mm: np.ndarray
    axes: np.ndarray  # (3, 3). The rows are the right, down and forward unit vectors.
    focal_px: float  # For a telecentric lens, pixels per millimetre.
    telecentric: bool = False
    intrinsics: Intrinsics | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width of the frame in pixels."""
        return self.size[1], self.size[0]

    @property
    def _centre_px(self) -> np.ndarray:
        return (np.array(self.size, np.float32) - 1) / 2

    def unproject_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """Map pixels to the undistorted image plane.

        Args:
            pixels: (N, 2) x and y coordinates.

        Returns:
            (N, 2) float32 coordinates at unit depth, or in millimetres for a telecentric lens.
        """
        intrinsics = self.intrinsics
        if intrinsics is None or not len(pixels):
            return (pixels.astype(np.float32) - self._centre_px) / np.float32(self.focal_px)
        distorted_pixels = pixels.astype(np.float32)[:, None]
        undistorted_pixels = cv2.undistortImagePoints(
            distorted_pixels, *intrinsics.to_opencv(), None, _UNDISTORT_CRITERIA
        )
        centred_pixels = undistorted_pixels.reshape(-1, 2) - (intrinsics.cx, intrinsics.cy)
        return (centred_pixels / (intrinsics.fx, intrinsics.fy)).astype(np.float32)

    def generate_rays(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Generate the camera ray of each pixel.

        Args:
            pixels: (N, 2) x and y coordinates.

        Returns:
            Origins in millimetres and unnormalised directions, as float32. The shapes are (3,) and (N, 3) for a
            perspective camera, and (N, 3) and (3,) for a telecentric camera.
        """
        axes = self.axes.astype(np.float32)
        position = self.position_mm.astype(np.float32)
        lateral_offsets = self.unproject_pixels(pixels) @ axes[:2]
        if self.telecentric:
            return position + lateral_offsets, axes[2]
        return position, lateral_offsets + axes[2]

    def project_points(self, points_mm: np.ndarray) -> np.ndarray:
        """Return the (N, 2) pixel coordinates of the (N, 3) `points_mm`, including lens distortion."""
        camera_points = (points_mm - self.position_mm) @ self.axes.T
        if self.intrinsics:
            pixels, _ = cv2.projectPoints(camera_points, np.zeros(3), np.zeros(3), *self.intrinsics.to_opencv())
            return pixels[:, 0]
        depth = 1 if self.telecentric else np.maximum(camera_points[:, 2:], _MIN_DEPTH_MM)
        return camera_points[:, :2] / depth * self.focal_px + self._centre_px

    def compute_mm_per_px(self, points_mm: np.ndarray) -> np.ndarray:
        """Return the size of a pixel in millimetres at the depth of each of the (..., 3) `points_mm`."""
        depth = (points_mm - self.position_mm) @ self.axes[2]
        return (np.ones_like(depth) if self.telecentric else depth) / self.focal_px

    def get_pixel_grid(self, column_count: int | None = None, row_count: int | None = None) -> np.ndarray:
        """Return the cell centres of a regular grid over the frame.

        Args:
            column_count: Number of grid columns. The default is one per pixel.
            row_count: Number of grid rows. The default is one per pixel.

        Returns:
            (row_count × column_count, 2) float32 x and y coordinates, in row-major order.
        """
        width, height = self.size
        x = _compute_cell_centres(width, column_count or width)
        y = _compute_cell_centres(height, row_count or height)
        return np.stack(np.meshgrid(x, y), axis=2).reshape(-1, 2)

    def upscale(self, factor: int) -> "Camera":
        """Return this distortion-free camera with `factor` times the resolution along both axes."""
        width, height = self.size
        return replace(self, size=(width * factor, height * factor), focal_px=self.focal_px * factor)

    def crop(self, left: int, top: int) -> "Camera":
        """Return the camera cropped by `left` pixels on both sides and `top` pixels at top and bottom."""
        width, height = self.size
        intrinsics = self.intrinsics
        if intrinsics:
            intrinsics = intrinsics.replace(cx=intrinsics.cx - left, cy=intrinsics.cy - top)
        return replace(self, size=(width - 2 * left, height - 2 * top), intrinsics=intrinsics)

    @cached_property
    def undistorted(self) -> "Camera":
        """The centred, distortion-free camera that Blender renders. Its field of view contains this camera's.

        Raises:
            InputError: If the distortion model is not invertible over the frame, or expands it excessively.
        """
        if not self.intrinsics:
            return self
        width, height = self.size
        x = np.linspace(0, width - 1, _LENS_GRID_SIZE)
        y = np.linspace(0, height - 1, _LENS_GRID_SIZE)
        pixels = np.stack(np.meshgrid(x, y), axis=2).reshape(-1, 2)
        plane_points = self.unproject_pixels(pixels)
        reprojected_pixels = self.project_points(self.position_mm + plane_points @ self.axes[:2] + self.axes[2])
        half_size = np.abs(plane_points).max(axis=0) * self.focal_px + _UNDISTORTED_MARGIN_PX
        is_invertible = np.abs(reprojected_pixels - pixels).max() <= _MAX_REPROJECTION_ERROR_PX
        is_bounded = half_size.max() < _MAX_UNDISTORTED_HALF_SIZE_RATIO * max(self.size)
        if not (is_invertible and is_bounded):
            raise InputError(
                f"view.intrinsics: the lens model cannot be inverted over a frame of {width}×{height} px; "
                "check that size is the resolution at which the camera was calibrated"
            )
        return replace(self, size=(2 * int(half_size[0]), 2 * int(half_size[1])), intrinsics=None)

    def apply_distortion(self, undistorted_image: np.ndarray) -> np.ndarray:
        """Resample an image of the `undistorted` camera into this camera's frame."""
        if not self.intrinsics:
            return undistorted_image
        plane_points = self.unproject_pixels(self.get_pixel_grid())
        source_pixels = plane_points * np.float32(self.focal_px) + self.undistorted._centre_px
        return cv2.remap(undistorted_image, source_pixels.reshape(*self.shape, 2), None, cv2.INTER_LINEAR)

    def to_dict(self) -> CameraMetadata:
        """Return the pose and focal length as rounded, JSON-serialisable values."""
        return CameraMetadata(
            position_mm=self.position_mm.round(5).tolist(),
            axes=self.axes.round(7).tolist(),
            focal_px=round(self.focal_px, 4),
            telecentric=self.telecentric,
        )


def compute_camera_axes(forward: np.ndarray, roll_deg: float) -> np.ndarray:
    """Compute the orientation of a camera.

    Args:
        forward: (3,) viewing direction, of any length.
        roll_deg: Rotation about `forward`. At 0, the right axis is as close as possible to the part's x axis.

    Returns:
        A (3, 3) matrix whose rows are the right, down and forward unit vectors.
    """
    forward = forward / np.linalg.norm(forward)
    reference_axis = (1, 0, 0) if abs(forward[0]) < _MAX_REFERENCE_AXIS_COSINE else (0, 1, 0)
    down = np.cross(forward, reference_axis)
    down /= np.linalg.norm(down)
    roll = np.radians(roll_deg)
    right = np.cos(roll) * np.cross(down, forward) + np.sin(roll) * down
    return np.array([right, np.cross(forward, right), forward])


def _compute_cell_centres(length_px: int, cell_count: int) -> np.ndarray:
    """Return the pixel coordinates of the centres of `cell_count` equal cells that span `length_px`."""
    return (np.arange(cell_count, dtype=np.float32) + 0.5) * (length_px / cell_count) - 0.5
