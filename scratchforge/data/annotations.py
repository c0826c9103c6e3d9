"""Labels stored as shapes, each rasterized by the convention of the tool that wrote it."""

import base64
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
from PIL import Image, ImageDraw
from pycocotools import mask as coco_mask

from scratchforge.data.classes import BACKGROUND_NAMES, IGNORE_NAMES, normalize_class_name
from scratchforge.data.contours import convert_to_pixel_indices
from scratchforge.data.run_lengths import decode_run_lengths, list_foreground_indices
from scratchforge.runtime.errors import InputError

_BACKGROUND, _SCRATCH, _IGNORED = range(3)  # Values of the canvas that shapes are painted on.
_LABELME_LINE_WIDTH_PX = 10
_LABELME_POINT_RADIUS_PX = 5
# Limit on a coordinate, as a multiple of the image's longer side. Rasterization time grows with the coordinates.
_MAX_COORDINATE_FACTOR = 2


class Shape(Protocol):
    """One labelled region."""

    @property
    def label(self) -> str:
        """The class name, as written in the label file."""

    def paint(self, canvas: np.ndarray, value: int) -> None:
        """Set the shape's pixels in the H×W uint8 `canvas` to `value`, or raise ValueError if it is invalid."""


def _require_near_image(points: np.ndarray, canvas: np.ndarray) -> None:
    if not np.abs(points).max() <= _MAX_COORDINATE_FACTOR * max(canvas.shape):
        raise ValueError("a vertex lies far outside the image")


def scale_vertices(coordinates: list[float], scale: tuple[int, int] = (1, 1)) -> np.ndarray:
    """Return a flat x, y, x, y... list as an N×2 array, multiplied by `scale` (width, height).

    Raises:
        ValueError: `coordinates` has an odd length.
    """
    if len(coordinates) % 2:
        raise ValueError(f"a polygon has an odd number of coordinates ({len(coordinates)})")
    return np.reshape(coordinates, (-1, 2)) * scale


# The three `__repr__` methods below return the text that format 1 hashed into the keys of stored runs.


@dataclass(frozen=True)
class PolygonShape:
    """Polygons in continuous coordinates, as pycocotools fills them: a pixel counts if its centre is inside.

    A polygon that contains no pixel centre is drawn as a line, so that its mask is not empty.
    """

    label: str
    rings: list[list[float]]  # Flat (x, y) lists; the origin is the top left corner of the first pixel.
    is_relative: bool = False  # Coordinates are fractions of the image's width and height.

    def __repr__(self) -> str:
        return f"Polygons(label={self.label!r}, rings={self.rings!r}, relative={self.is_relative!r})"

    def paint(self, canvas: np.ndarray, value: int) -> None:
        height, width = canvas.shape
        for ring in self.rings:
            vertices = scale_vertices(ring, (width, height) if self.is_relative else (1, 1))
            _require_near_image(vertices, canvas)
            # pycocotools parses a polygon of two vertices as a box.
            padded_vertices = np.vstack([vertices, vertices[-1:], vertices[-1:]])
            (encoded_rle,) = coco_mask.frPyObjects([padded_vertices.ravel().tolist()], height, width)
            indices = list_foreground_indices(decode_run_lengths(encoded_rle["counts"]))
            if indices.size:
                canvas[indices % height, indices // height] = value
            else:
                cv2.polylines(canvas, [np.floor(vertices).astype(np.int32)], True, value)


@dataclass(frozen=True)
class ContourShape:
    """Polygons whose vertices are the indices of boundary pixels, as OpenCV traces and fills them."""

    label: str
    rings: list[list[float]]
    is_relative: bool = False

    def paint(self, canvas: np.ndarray, value: int) -> None:
        height, width = canvas.shape
        for ring in self.rings:
            vertices = scale_vertices(ring, (width, height) if self.is_relative else (1, 1))
            _require_near_image(vertices, canvas)
            cv2.fillPoly(canvas, [convert_to_pixel_indices(vertices)], value)


@dataclass(frozen=True)
class PolylineShape:
    """An open line without a width, drawn one pixel wide."""

    label: str
    coordinates: list[float]

    def paint(self, canvas: np.ndarray, value: int) -> None:
        vertices = scale_vertices(self.coordinates)
        _require_near_image(vertices, canvas)
        cv2.polylines(canvas, [np.floor(vertices).astype(np.int32)], False, value)


@dataclass(frozen=True)
class RunLengthShape:
    """COCO's run-length encoding of a whole image in column-major order, compressed or not."""

    label: str
    size: tuple[int, int]  # height, width
    counts: str | list[int]

    def __repr__(self) -> str:
        return f"Runs(label={self.label!r}, size={self.size!r}, counts={self.counts!r})"

    def paint(self, canvas: np.ndarray, value: int) -> None:
        height, width = canvas.shape
        if self.size != (height, width):
            raise ValueError(f"its RLE is for an image of another size, {self.size[1]}×{self.size[0]}")
        counts = decode_run_lengths(self.counts.encode()) if isinstance(self.counts, str) else self.counts
        indices = list_foreground_indices(counts, pixel_count=canvas.size)
        canvas[indices % height, indices // height] = value


@dataclass(frozen=True)
class WindowRunLengthShape:
    """CVAT's run-length encoding of a window in row-major order."""

    label: str
    window: tuple[int, int, int, int]  # left, top, width, height
    counts: list[int]

    def paint(self, canvas: np.ndarray, value: int) -> None:
        left, top, width, height = self.window
        _require_near_image(np.array(self.window), canvas)
        indices = list_foreground_indices(self.counts, pixel_count=width * height)
        _paint_pixels(canvas, top + indices // width, left + indices % width, value)


def _paint_pixels(canvas: np.ndarray, rows: np.ndarray, columns: np.ndarray, value: int) -> None:
    is_inside = (rows >= 0) & (rows < canvas.shape[0]) & (columns >= 0) & (columns < canvas.shape[1])
    canvas[rows[is_inside], columns[is_inside]] = value


@dataclass(frozen=True)
class BoxShape:
    """A label that locates a defect without outlining it. It can exclude an area, but cannot be a scratch."""

    label: str
    # The (x, y) coordinates of two opposite corners, or None if the label has no extent.
    corners: tuple[float, float, float, float] | None
    location: str  # Location in the label file, such as "line 3".
    is_relative: bool = False

    def paint(self, canvas: np.ndarray, value: int) -> None:
        if self.corners is not None:
            x0, y0, x1, y1 = self.corners
            PolygonShape(self.label, [[x0, y0, x1, y0, x1, y1, x0, y1]], self.is_relative).paint(canvas, value)


@dataclass(frozen=True)
class LabelMeShape:
    """A shape as LabelMe draws it with Pillow, which includes the outline."""

    label: str
    shape_type: str
    points: list[tuple[float, float]]
    encoded_mask: str | None = None  # A PNG in base64, for the shape type "mask".

    def __repr__(self) -> str:
        fields = f"label={self.label!r}, kind={self.shape_type!r}, points={self.points!r}"
        return f"Drawn({fields}, picture={self.encoded_mask!r})"

    def paint(self, canvas: np.ndarray, value: int) -> None:
        points = np.array(self.points)
        _require_near_image(points, canvas)
        if self.shape_type == "mask" and self.encoded_mask:
            patch = Image.open(io.BytesIO(base64.b64decode(self.encoded_mask))).convert("L")
            left, top = points[0].round().astype(int)
        else:
            left, top, patch = self._draw_patch(points, canvas.shape)
        rows, columns = np.nonzero(np.asarray(patch))
        _paint_pixels(canvas, top + rows, left + columns, value)

    def _draw_patch(self, points: np.ndarray, shape: tuple[int, ...]) -> tuple[int, int, Image.Image]:
        """Return the left and top offsets of a window around the shape, and the rasterized window."""
        radius = np.linalg.norm(points[-1] - points[0]) if self.shape_type == "circle" else _LABELME_POINT_RADIUS_PX
        margin = radius + _LABELME_LINE_WIDTH_PX
        left, top = np.clip(points.min(axis=0) - margin, 0, shape[::-1]).astype(int).tolist()
        right, bottom = np.clip(points.max(axis=0) + margin, 0, shape[::-1]).astype(int).tolist()
        # Pillow's rounding depends on x, so only the rows are shifted.
        points = points - (0, top)
        vertices = points.ravel().tolist()
        image = Image.new("L", (right, bottom - top))
        draw = ImageDraw.Draw(image)
        if self.shape_type in ("polygon", "oriented_rectangle"):
            draw.polygon(vertices, fill=1, outline=1)
        elif self.shape_type in ("line", "linestrip"):
            draw.line([tuple(point) for point in points.tolist()], fill=1, width=_LABELME_LINE_WIDTH_PX, joint="curve")
        elif self.shape_type in ("circle", "point"):
            draw.ellipse([*(points[0] - radius), *(points[0] + radius)], fill=1, outline=1)
        else:
            raise ValueError(f"the shape type {self.shape_type!r} has no area")
        return left, top, image.crop((left, 0, right, bottom - top))


@dataclass(frozen=True, eq=False)
class ImageAnnotations:
    """The shapes of one image, in drawing order."""

    file: Path
    shapes: list[Shape]
    size: tuple[int, int] | None = None  # The image's width and height, if the label file states them.

    def rasterize(self, shape: tuple[int, ...], image_path: Path) -> tuple[np.ndarray, np.ndarray | None]:
        """Rasterize `shapes` in order. A background shape clears the pixels of the preceding shapes.

        Args:
            shape: The image's height and width.
            image_path: The image, for error messages.

        Returns:
            The H×W bool scratch mask, and the mask of ignored pixels or None if there are none.

        Raises:
            InputError: If a shape is invalid or was drawn on an image of another size.
        """
        height, width = shape
        if self.size is not None and self.size != (width, height):
            declared_size = f"{self.size[0]}×{self.size[1]}"
            raise InputError(f"{self.file}: was drawn on {declared_size} px, but {image_path.name} is {width}×{height}")
        canvas = np.zeros(shape, np.uint8)
        canvas_values = [_get_canvas_value(region.label) for region in self.shapes]
        try:
            for region, value in zip(self.shapes, canvas_values, strict=True):
                region.paint(canvas, value)
        except (ValueError, TypeError, OverflowError, OSError) as error:
            raise InputError(f"{self.file}: a label of {image_path.name} cannot be drawn: {error}") from error
        return canvas == _SCRATCH, canvas == _IGNORED if _IGNORED in canvas_values else None


def _get_canvas_value(label: str) -> int:
    name = normalize_class_name(label)
    if name in BACKGROUND_NAMES:
        return _BACKGROUND
    return _IGNORED if name in IGNORE_NAMES else _SCRATCH
