"""The range of an image's pixel values, measured so that hot and dead pixels have no effect."""

import cv2
import numpy as np

BIT_DEPTHS = (8, 10, 12, 14, 16)
# 8-bit intensities. The margins cover a sensor's black level and dark noise.
BLACK_LEVEL, WHITE_LEVEL = 4, 251
# This count covers clusters of hot pixels, and the frame counters that some cameras write into the first pixels of a
# frame.
_MAX_OUTLIER_COUNT = 32
_MAX_OUTLIER_FRACTION = 0.01  # This fraction limits the outlier count in images under 3,200 pixels.
_NEIGHBOUR_KERNEL = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)


def _is_only_outliers(selection: np.ndarray) -> bool:
    """Return whether an H×W×C bool array selects only isolated pixels and a limited number of adjacent pixels."""
    selected_count = np.count_nonzero(selection)
    if selected_count == 0 or selected_count > selection.size / 2:  # These common cases need no dilation.
        return bool(selected_count == 0)
    mask = selection.any(axis=2)
    neighbour_mask = cv2.dilate(mask.view(np.uint8), _NEIGHBOUR_KERNEL).view(bool)
    clustered_count = np.count_nonzero(mask & neighbour_mask)
    return bool(clustered_count <= min(_MAX_OUTLIER_COUNT, _MAX_OUTLIER_FRACTION * mask.size))


def get_max_value(bit_depth: int) -> int:
    """Return the largest value that `bit_depth` bits hold."""
    return (1 << bit_depth) - 1


def estimate_bit_depth(image: np.ndarray) -> int:
    """Return the smallest of `BIT_DEPTHS` that holds an H×W×C image's values, ignoring outliers."""
    return next(depth for depth in BIT_DEPTHS if _is_only_outliers(image > get_max_value(depth)))


def scale_to_full_range(image: np.ndarray, bit_depth: int) -> np.ndarray:
    """Scale uint16 values of `bit_depth` bits to 0..65535, and clip larger values.

    A uint8 `image` is returned unchanged.
    """
    if image.dtype == np.uint8 or bit_depth == 16:
        return image
    clipped_image = np.minimum(image, get_max_value(bit_depth))
    shift_bits = 16 - bit_depth
    # Repeating the high bits in the low bits maps the largest value to exactly 65535.
    return clipped_image << shift_bits | clipped_image >> (bit_depth - shift_bits)


def is_all_black(image: np.ndarray) -> bool:
    """Return whether a full-range H×W×C image is at most `BLACK_LEVEL` everywhere, ignoring outliers."""
    intensity_step = np.iinfo(image.dtype).max // 255
    return _is_only_outliers(image > BLACK_LEVEL * intensity_step)


def is_all_white(image: np.ndarray) -> bool:
    """Return whether a full-range H×W×C image is at least `WHITE_LEVEL` everywhere, ignoring outliers."""
    intensity_step = np.iinfo(image.dtype).max // 255
    return _is_only_outliers(image < WHITE_LEVEL * intensity_step)
