"""Inspection of one frame: its defects, and a verdict for each product."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

import numpy as np
from pydantic import Field

from scratchforge.data.images import to_greyscale
from scratchforge.data.pixel_range import is_all_black, is_all_white
from scratchforge.measure import MIN_DEFECT_AREA_PX, RegionProperties, find_regions, measure_region
from scratchforge.runtime.config import Fraction, Positive, Settings
from scratchforge.segment.product_grid import Product, find_products, parse_layout
from scratchforge.segment.segmenter import Segmenter


class PredictionConfig(Settings):
    """The inspection options. The docstring of `predict` describes each field."""

    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    pixel_size_mm: Positive | None = None
    products: str = "1x1"
    min_area_px: Annotated[int, Field(ge=1)] = MIN_DEFECT_AREA_PX
    min_coverage: Fraction | None = None
    overlays: bool = True


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    NOT_INSPECTED = "not inspected"


@dataclass(frozen=True)
class DetectedDefect:
    """A connected component of the predicted mask."""

    product: Product  # The product that contains most of the defect's pixels.
    x_px: float  # `x_px` and `y_px` are the coordinates of the centroid.
    y_px: float
    area_px: int
    properties: RegionProperties


@dataclass(frozen=True)
class ProductResult:
    product: Product
    defect_count: int  # The number of defects that overlap the product.
    coverage: float  # The fraction of the product's area within the model's crop.
    reason: str | None  # The reason for the verdict "not inspected"; None for pass and fail.

    @property
    def verdict(self) -> Verdict:
        if self.defect_count:
            return Verdict.FAIL
        return Verdict.NOT_INSPECTED if self.reason else Verdict.PASS


@dataclass(frozen=True)
class FrameResult:
    mask: np.ndarray  # H×W bool
    defects: list[DetectedDefect]
    products: list[ProductResult]


def inspect_frame(segmenter: Segmenter, image: np.ndarray, config: PredictionConfig) -> FrameResult:
    """Segment a frame, measure its defects and give each product a verdict.

    Args:
        segmenter: The model.
        image: H×W×C, in the full range of uint8 or uint16.
        config: The threshold, product layout and limits.

    Returns:
        The result. An all-black or all-white frame has an empty mask, and its products are not inspected.
    """
    crop_window = segmenter.settings.preprocessing.get_crop_window(image.shape)
    if _describe_blank_image(image[crop_window]):
        mask = np.zeros(image.shape[:2], bool)
    else:
        mask = segmenter.predict_mask(image, config.threshold)
    products = find_products(image, parse_layout(config.products), mask)
    defects, defect_counts = _measure_defects(image, mask, products, config.min_area_px)
    # With one product in the frame, the crop is that product's region of interest.
    default_min_coverage = 1.0 if len(products) > 1 else 0.0
    min_coverage = default_min_coverage if config.min_coverage is None else config.min_coverage
    product_results = []
    for product, defect_count in zip(products, defect_counts, strict=True):
        visible_pixels = image[_intersect_windows(product.window, crop_window)]
        coverage = visible_pixels.size / max(1, image[product.window].size)
        reason = None if defect_count else _describe_inspection_failure(visible_pixels, coverage, min_coverage)
        product_results.append(ProductResult(product, defect_count, coverage, reason))
    return FrameResult(mask, defects, product_results)


def _intersect_windows(first_window: tuple[slice, slice], second_window: tuple[slice, slice]) -> tuple[slice, ...]:
    return tuple(
        slice(max(first_axis.start, second_axis.start), min(first_axis.stop, second_axis.stop))
        for first_axis, second_axis in zip(first_window, second_window, strict=True)
    )


def _describe_blank_image(image: np.ndarray) -> str | None:
    if is_all_black(image):
        return "all black"
    return "all white" if is_all_white(image) else None


def _describe_inspection_failure(visible_pixels: np.ndarray, coverage: float, min_coverage: float) -> str | None:
    """Return the reason for the verdict "not inspected" of a defect-free product, or None if it passes."""
    if coverage == 0:
        return "outside the model's crop"
    if coverage < min_coverage:
        return "partly outside the model's crop (see --min-coverage)"
    return _describe_blank_image(visible_pixels)


def _measure_defects(
    image: np.ndarray, mask: np.ndarray, products: list[Product], min_area_px: int
) -> tuple[list[DetectedDefect], list[int]]:
    """Return the components of at least `min_area_px`, and the number of components that overlap each product."""
    grey_image = to_greyscale(image)
    defects = []
    defect_counts = np.zeros(len(products), int)
    boxes = np.array([(product.left, product.top, product.right, product.bottom) for product in products])
    left, top, right, bottom = boxes.T[..., None]
    for region in find_regions(mask, min_area_px):
        y, x = (np.argwhere(region.mask) + region.top_left).T
        is_inside = (left <= x) & (x < right) & (top <= y) & (y < bottom)  # The shape is (products, pixels).
        pixel_counts = is_inside.sum(axis=1)
        defect_counts += pixel_counts > 0
        properties = measure_region(region, grey_image, mask)
        main_product = products[pixel_counts.argmax()]
        defects.append(DetectedDefect(main_product, float(x.mean()), float(y.mean()), len(x), properties))
    return defects, defect_counts.tolist()
