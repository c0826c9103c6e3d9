"""Images for display: mask contours, thumbnails and image grids."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from scratchforge.data.images import to_uint8

type Colour = tuple[int, int, int]  # RGB

SCRATCH_COLOUR: Colour = (255, 64, 48)
IGNORED_COLOUR: Colour = (64, 160, 255)
GROUND_TRUTH_COLOUR: Colour = (48, 220, 96)
_DETAIL_WINDOW_PX = 448
# The contour thickness grows by one pixel per this many pixels of the image's longer side.
_IMAGE_PX_PER_LINE_PX = 2000


def draw_contours(image: np.ndarray, *layers: tuple[np.ndarray | None, Colour]) -> np.ndarray:
    """Draw a contour one pixel outside each mask, which leaves the masked pixels visible.

    Args:
        image: H×W×1 or H×W×3, uint8 or uint16.
        layers: Pairs of an H×W bool mask and its colour, in drawing order. A mask of None is skipped.

    Returns:
        A new H×W×3 uint8 RGB image.
    """
    canvas = to_uint8(image)
    canvas = cv2.cvtColor(canvas, cv2.COLOR_GRAY2RGB) if canvas.shape[2] == 1 else canvas.copy()
    thickness = 1 + max(canvas.shape[:2]) // _IMAGE_PX_PER_LINE_PX
    for mask, colour in layers:
        if mask is not None:
            dilated_mask = cv2.dilate(mask.view(np.uint8), np.ones((3, 3), np.uint8))
            contours, _ = cv2.findContours(dilated_mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
            cv2.drawContours(canvas, contours, -1, colour, thickness)
    return canvas


def find_densest_window(mask: np.ndarray) -> tuple[slice, slice]:
    """Select a window to show at full resolution, because downscaling a large frame removes thin scratches.

    Args:
        mask: H×W bool.

    Returns:
        Row and column slices of 448 px around the highest density of mask pixels, or around the centre of an
        empty mask.
    """
    half_size = _DETAIL_WINDOW_PX // 2
    if mask.any():
        density = cv2.blur(mask.astype(np.float32), (half_size, half_size))
        centre = np.array(np.unravel_index(density.argmax(), density.shape))
    else:
        centre = np.array(mask.shape) // 2
    max_offset = np.maximum(np.subtract(mask.shape, _DETAIL_WINDOW_PX), 0)
    top, left = np.clip(centre - half_size, 0, max_offset)
    return slice(top, top + _DETAIL_WINDOW_PX), slice(left, left + _DETAIL_WINDOW_PX)


def resize_to_fit(image: np.ndarray, side_px: int) -> np.ndarray:
    """Return `image` as H×W×C, resized with its aspect ratio so that its longer side is `side_px`."""
    scale = side_px / max(image.shape[:2])
    height, width = (max(1, round(side * scale)) for side in image.shape[:2])
    return np.atleast_3d(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA))


def make_image_grid(images: Sequence[np.ndarray], columns: int, gap_px: int = 4) -> np.ndarray:
    """Arrange images in rows on a white background.

    Args:
        images: H×W×1 or H×W×3 images, uint8 or uint16, of any sizes.
        columns: The number of images in a row.
        gap_px: The spacing between cells.

    Returns:
        An H×W×3 uint8 RGB image.
    """
    cell_height = max(image.shape[0] for image in images) + gap_px
    cell_width = max(image.shape[1] for image in images) + gap_px
    row_count = math.ceil(len(images) / columns)
    grid = np.full((row_count * cell_height - gap_px, columns * cell_width - gap_px, 3), 255, np.uint8)
    for index, image in enumerate(images):
        row, column = divmod(index, columns)
        top, left = row * cell_height, column * cell_width
        grid[top : top + image.shape[0], left : left + image.shape[1]] = to_uint8(image)
    return grid
