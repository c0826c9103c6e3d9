"""Division of a frame into the products that it shows."""

import itertools
import re
from typing import NamedTuple

import numpy as np

from scratchforge.runtime.errors import InputError
from scratchforge.segment.straight_bands import Band, find_bands

_MAX_INTENSITY_DIFFERENCE = 0.25  # Difference between the gaps of one grid, as a fraction of their contrast.
_MAX_WIDTH_RATIO = 2.5  # Ratio of the maximum to the minimum gap width in one grid.
_MAX_SIZE_RATIO = 1.15  # Ratio of the maximum to the minimum product size in an evenly spaced row or column.


class Product(NamedTuple):
    """A product's row and column, counted from 1, and its box in pixels. `right` and `bottom` are exclusive."""

    row: int
    column: int
    left: int
    top: int
    right: int
    bottom: int

    @property
    def window(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)


def parse_layout(layout: str) -> tuple[int, int] | None:
    """Return the row and column counts of a layout such as "2x3", or None for "auto".

    Raises:
        InputError: If `layout` is neither "auto" nor of the form ROWSxCOLUMNS.
    """
    normalised_layout = layout.strip().lower()
    if normalised_layout == "auto":
        return None
    if not (match := re.fullmatch(r"([1-9]\d?)\s*[x×]\s*([1-9]\d?)", normalised_layout)):
        raise InputError(f"products: expected auto, or ROWSxCOLUMNS such as 2x3; got {layout!r}")
    return int(match[1]), int(match[2])


def find_products(image: np.ndarray, grid: tuple[int, int] | None, defect_mask: np.ndarray) -> list[Product]:
    """Divide a frame into products.

    Args:
        image: H×W×C, uint8 or uint16.
        grid: The row and column counts of an even division, or None to divide at the gaps in the image.
        defect_mask: H×W bool, the predicted defects, which help to distinguish scratches from gaps.

    Returns:
        The products in row-major order. Their boxes cover the frame.
    """
    height, width = image.shape[:2]
    if grid:
        row_boundaries = np.linspace(0, height, grid[0] + 1)
        column_boundaries = np.linspace(0, width, grid[1] + 1)
    else:
        gaps = _select_gaps(find_bands(image, defect_mask))
        row_boundaries = _get_boundaries(gaps, axis=0) * height
        column_boundaries = _get_boundaries(gaps, axis=1) * width
    return [
        Product(row, column, left, top, right, bottom)
        for row, (top, bottom) in enumerate(_list_intervals(row_boundaries), 1)
        for column, (left, right) in enumerate(_list_intervals(column_boundaries), 1)
    ]


def _list_intervals(boundaries: np.ndarray) -> list[tuple[int, int]]:
    return list(itertools.pairwise(np.rint(boundaries).astype(int).tolist()))


def _get_boundaries(gaps: list[Band], axis: int) -> np.ndarray:
    """Return 0, the positions of the gaps along `axis`, and 1."""
    return np.array([0, *(gap.position for gap in gaps if gap.axis == axis), 1])


def _select_gaps(bands: list[Band]) -> list[Band]:
    """Return the bands that are gaps between products, and not scratches.

    A dark band of constant width that the model does not predict as a defect is a gap. Any other band is a gap
    only if it matches such a band, or forms a grid with bands that match it.
    """
    dark_gaps = [band for band in bands if band.is_dark_background and band.has_constant_width]
    if dark_gaps:
        return [band for band in bands if any(_have_same_appearance(band, gap) for gap in dark_gaps)]
    groups = [[other_band for other_band in bands if _have_same_appearance(band, other_band)] for band in bands]
    return max(filter(_is_grid, groups), key=len, default=[])


def _have_same_appearance(band: Band, reference_band: Band) -> bool:
    intensity_difference = abs(band.intensity - reference_band.intensity)
    min_width_px, max_width_px = sorted((band.width_px, reference_band.width_px))
    has_same_intensity = intensity_difference <= _MAX_INTENSITY_DIFFERENCE * abs(reference_band.contrast)
    # A dark product widens the measured gap beside it, so widths are compared only if either band may be a scratch.
    has_same_width = max_width_px <= _MAX_WIDTH_RATIO * min_width_px or (
        band.is_dark_background and reference_band.is_dark_background
    )
    return has_same_intensity and has_same_width


def _is_grid(bands: list[Band]) -> bool:
    """Return whether `bands` has both axes, or divides the frame evenly and cannot be a single scratch."""
    if len({band.axis for band in bands}) == 2:
        return True
    if len(bands) == 1 and (bands[0].is_defect or not bands[0].has_constant_width):
        return False
    product_sizes = np.diff(_get_boundaries(bands, bands[0].axis))
    return bool(product_sizes.max() <= _MAX_SIZE_RATIO * product_sizes.min())
