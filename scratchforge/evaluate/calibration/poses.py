"""Camera poses of reference photographs, from `views.json` or from a flat part's geometry."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self

import cv2
import numpy as np
from pydantic import Field, model_validator

from scratchforge.data.images import IMAGE_SUFFIXES
from scratchforge.runtime.config import Positive, Settings
from scratchforge.runtime.errors import InputError
from scratchforge.runtime.files import read_document
from scratchforge.scenes import Camera, Part
from scratchforge.scenes.camera_sampling import CameraConfig, set_camera_distance
from scratchforge.scenes.cameras import Intrinsics, compute_camera_axes

VIEWS_FILENAME = "views.json"
_MAX_REPROJECTION_ERROR = 0.02  # Fraction of the image's longer side.
_MAX_DETERMINANT_ERROR = 0.01  # Allowed difference from 1 of the determinant of `axes`.
_NON_POSE_KEYS = ("index", "whole")  # Keys of a render's `view` metadata that are not `Pose` fields.

_Vector3 = tuple[float, float, float]
_Correspondence = tuple[float, float, float, float, float]  # x and y in the image, then x, y and z in the mesh file.


class Pose(Settings):
    """An entry of views.json: camera parameters as in `metadata.jsonl`, or 2-D to 3-D point correspondences."""

    position_mm: _Vector3 | None = None
    axes: tuple[_Vector3, _Vector3, _Vector3] | None = None
    focal_px: Positive | None = None
    telecentric: bool = False
    points: Annotated[tuple[_Correspondence, ...], Field(min_length=4)] | None = None

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if not self.points and not (self.position_mm and self.axes and self.focal_px):
            raise ValueError("expected points, or all of position_mm, axes and focal_px")
        if self.axes and abs(np.linalg.det(self.axes) - 1) > _MAX_DETERMINANT_ERROR:
            raise ValueError("axes must be orthonormal vectors in the order right, down, forward")
        return self

    @classmethod
    def from_view(cls, view: Mapping[str, object], source_path: Path) -> Self:
        """Parse an entry of views.json, or a render's `view` metadata. Errors name `source_path`."""
        return cls.parse({key: value for key, value in view.items() if key not in _NON_POSE_KEYS}, source_path)

    def create_camera(self, config: CameraConfig, part: Part, size: tuple[int, int], image_path: Path) -> Camera:
        """Return the camera at this pose.

        Args:
            config: The recipe's camera settings, which supply the intrinsics.
            part: The part, which defines the units and origin of `points`.
            size: The image's width and height in pixels.
            image_path: The photograph, for error messages.

        Raises:
            InputError: `points` are degenerate, or a reprojection error exceeds `_MAX_REPROJECTION_ERROR`.
        """
        if self.points:
            return self._solve_camera(config, part, size, image_path)
        assert self.focal_px  # Guaranteed by _validate_fields.
        position_mm, axes = np.array(self.position_mm), np.array(self.axes)
        return Camera(size, position_mm, axes, self.focal_px, self.telecentric, config.intrinsics)

    def _solve_camera(self, config: CameraConfig, part: Part, size: tuple[int, int], image_path: Path) -> Camera:
        """Solve the perspective-n-point problem for `points`."""
        width, height = size
        focal_px = self.focal_px or _compute_default_focal_px(config, size)
        intrinsics = config.intrinsics or Intrinsics(fx=focal_px, fy=focal_px, cx=(width - 1) / 2, cy=(height - 1) / 2)
        image_points, mesh_points = np.hsplit(np.array(self.points), [2])
        points_mm = (mesh_points - part.file_centre) * part.mm_per_file_unit
        try:
            _, rotation_vector, translation = cv2.solvePnP(
                points_mm, image_points.copy(), *intrinsics.to_opencv(), flags=cv2.SOLVEPNP_SQPNP
            )
        except cv2.error as error:
            raise InputError(
                f"{image_path}: its points in {VIEWS_FILENAME} are degenerate; distribute them over the part"
            ) from error
        axes, _ = cv2.Rodrigues(rotation_vector)
        position_mm = -translation[:, 0] @ axes
        camera = Camera(size, position_mm, axes, intrinsics.fx, intrinsics=config.intrinsics)
        error_px = np.abs(camera.project_points(points_mm) - image_points).max()
        max_error_px = _MAX_REPROJECTION_ERROR * max(size)
        if error_px > max_error_px:
            raise InputError(
                f"{image_path}: its points in {VIEWS_FILENAME} have a reprojection error of {error_px:.0f} px; "
                f"the limit is {max_error_px:.0f} px"
            )
        return camera


def read_poses(dataset_directory: Path) -> dict[str, Pose]:
    """Read a dataset's views.json.

    Returns:
        A mapping from image stem to pose, which is empty if the file does not exist.

    Raises:
        InputError: The file or one of its entries is invalid.
    """
    path = dataset_directory / VIEWS_FILENAME
    if not path.exists():
        return {}
    poses = {}
    for name, entry in read_document(path).items():
        if not isinstance(entry, dict):
            raise InputError(f"{path}: {name} must be an object with points, or with position_mm, axes and focal_px")
        stem = Path(name).stem if name.lower().endswith(IMAGE_SUFFIXES) else name
        poses[stem] = Pose.from_view(entry, path)
    return poses


def create_frontal_camera(config: CameraConfig, part: Part, size: tuple[int, int]) -> Camera:
    """Return a camera on the normal through a flat part's centre, with the geometric mean of the field range."""
    normal = part.flat_face_normal
    assert normal is not None
    face_centre = normal * float((part.vertices @ normal).max())
    axes = compute_camera_axes(-normal, 0)
    camera = Camera(size, face_centre, axes, _compute_default_focal_px(config, size), intrinsics=config.intrinsics)
    field_mm = float(np.sqrt(np.prod(config.get_field_range_mm(part))))
    return set_camera_distance(camera, part, field_mm, config.is_telecentric)


def _compute_default_focal_px(config: CameraConfig, size: tuple[int, int]) -> float:
    """Return the focal length of `config.intrinsics` if set, and otherwise that of the mean of `config.angle_deg`."""
    if config.intrinsics:
        return config.intrinsics.fx
    half_angle = np.radians(np.mean(config.angle_deg)) / 2
    return max(size) / 2 / np.tan(half_angle)
