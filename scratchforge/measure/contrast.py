"""Contrast: the mean intensity on a scratch's centre line minus the mean intensity of a ring around its mask."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

# Distances of the ring's edges from the mask.
RING_INNER_PX = 2
RING_OUTER_PX = 7
_MAX_DISTANCE_PX = 1e6  # The distance map of an empty mask has this value.
_DISTANCE_DECIMALS = 3  # The last bit of OpenCV's distance transform varies between runs.

type PixelIndices = tuple[np.ndarray, np.ndarray]  # Row indices and column indices.


class Contrast(NamedTuple):
    """A scratch's signed contrast and the standard deviation of its ring, both in 8-bit intensity units."""

    intensity_difference: float
    ring_std: float

    @property
    def is_shallow(self) -> bool:
        """Whether the absolute contrast is below the ring's standard deviation."""
        return abs(self.intensity_difference) < self.ring_std


@dataclass(frozen=True)
class ContrastProbe:
    """The pixels at which one scratch's contrast is measured."""

    centre: PixelIndices
    ring: PixelIndices

    def measure_contrast(self, grey_image: np.ndarray) -> Contrast:
        """Measure the scratch in an image.

        Args:
            grey_image: H×W float intensities.

        Returns:
            The contrast, which is zero if the ring has no pixels.
        """
        ring_values = grey_image[self.ring]
        if not ring_values.size:
            return Contrast(0.0, 0.0)
        intensity_difference = grey_image[self.centre].mean() - ring_values.mean()
        return Contrast(float(intensity_difference), float(ring_values.std()))

    def shift_origin(self, top: int, left: int) -> "ContrastProbe":
        """Return the probe in the coordinates of a crop that starts at row `top` and column `left`."""
        centre = (self.centre[0] - top, self.centre[1] - left)
        ring = (self.ring[0] - top, self.ring[1] - left)
        return ContrastProbe(centre, ring)


def compute_distance_map(mask: np.ndarray) -> np.ndarray:
    """Compute each pixel's Euclidean distance to the nearest pixel of a mask.

    Args:
        mask: H×W bool mask of the source pixels.

    Returns:
        H×W float32 distances in pixels, zero inside the mask.
    """
    distances = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return np.minimum(distances, _MAX_DISTANCE_PX).round(_DISTANCE_DECIMALS)


def compute_ring_mask(scratch_mask: np.ndarray, all_scratches_mask: np.ndarray) -> np.ndarray:
    """Compute the ring around one scratch.

    Args:
        scratch_mask: H×W bool mask of the scratch.
        all_scratches_mask: H×W bool mask of every scratch in the image.

    Returns:
        H×W bool: the pixels within RING_OUTER_PX of the scratch and beyond RING_INNER_PX of every scratch.
    """
    within_outer_edge = compute_distance_map(scratch_mask) <= RING_OUTER_PX
    beyond_inner_edge = compute_distance_map(all_scratches_mask | scratch_mask) > RING_INNER_PX
    return within_outer_edge & beyond_inner_edge
