"""The properties of a training image that are measured once, before training."""

from typing import NamedTuple

import cv2
import numpy as np

from scratchforge.data import (
    LabelledImage,
)
from scratchforge.data.images import hash_image, to_greyscale
from scratchforge.data.leaks import compute_image_signature
from scratchforge.measure import find_regions
from scratchforge.measure.regions import Region


class DefectSummary(NamedTuple):
    area_px: int
    width_px: float
    is_bright: bool


class ImageSummary(NamedTuple):
    image_hash: str
    label_hash: str
    channel_count: int
    defects: list[DefectSummary]
    pixel_count: int
    signature: str

    def format_for_hashing(self) -> str:
        """Return the text from which format 1 derives the `data` hash that a resumed run must match."""
        areas = [defect.area_px for defect in self.defects]
        return (
            f"_Facts(image={self.image_hash!r}, label={self.label_hash!r}, channels={self.channel_count}, "
            f"areas={areas}, pixels={self.pixel_count})"
        )


def _summarize_defect(region: Region, image: np.ndarray) -> DefectSummary:
    mask = region.mask.view(np.uint8)
    # Across a strip, the mean distance to the nearest pixel outside is a quarter of the width plus half a pixel.
    mean_distance = cv2.distanceTransform(np.pad(mask, 1), cv2.DIST_L2, 3)[1:-1, 1:-1][region.mask].mean()
    grey = to_greyscale(image[region.window])
    surroundings = cv2.dilate(mask, np.ones((9, 9), np.uint8))
    is_bright = cv2.mean(grey, mask)[0] > cv2.mean(grey, surroundings)[0]
    return DefectSummary(int(region.mask.sum()), max(1.0, 4 * float(mean_distance) - 2), is_bright)


def summarize_image(labelled: LabelledImage) -> ImageSummary:
    image, mask, ignore = labelled
    label = mask.view(np.uint8) + (0 if ignore is None else 2 * ignore.view(np.uint8))
    defects = [_summarize_defect(region, image) for region in find_regions(mask)]
    return ImageSummary(
        hash_image(image), hash_image(label), image.shape[2], defects, mask.size, compute_image_signature(image)
    )
