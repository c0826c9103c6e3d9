"""Random defect-free crops of clean or labelled photographs."""

from operator import attrgetter
from typing import NamedTuple

import cv2
import numpy as np
from cachetools import LRUCache, cachedmethod

from scratchforge.data import DatasetItem, LabelledImage, map_images
from scratchforge.data.images import hash_image, to_float_image
from scratchforge.data.leaks import compute_image_signature
from scratchforge.runtime.errors import InputError
from scratchforge.synth.inpainting import compute_exclusion_mask, inpaint_defects

_MAX_INPAINTED_FRACTION = 0.45
_CACHED_IMAGE_COUNT = 8


class _ImageSummary(NamedTuple):
    has_valid_crop: bool
    channel_count: int
    image_hash: str
    signature: str


class _DecodedImage(NamedTuple):
    image: np.ndarray
    exclusion_mask: np.ndarray
    valid_corners: np.ndarray


class BackgroundSampler:
    """Samples defect-free crops of one size.

    Attributes:
        items: The images that have at least one valid crop.
        channel_count: 3 if any image is in colour, and 1 otherwise.
        image_hashes: The hash of every image, for leak checks.
        signatures: The `data.leaks` signature of every image.
    """

    def __init__(self, items: list[DatasetItem], size: tuple[int, int], *, inpaint: bool = False) -> None:
        """Decode and validate every image of `items`.

        Args:
            items: Clean or labelled images.
            size: Width and height of a crop.
            inpaint: Whether a crop may overlap labelled defects, which are then inpainted.

        Raises:
            InputError: An image is unreadable, or no image has a valid crop.
        """
        width, height = size
        self._shape = (height, width)
        self._max_excluded_fraction = _MAX_INPAINTED_FRACTION if inpaint else 0.0
        self._cache: LRUCache[object, _DecodedImage] = LRUCache(_CACHED_IMAGE_COUNT)
        summaries = map_images(items, self._summarize_image)
        self.items = [item for item, summary in zip(items, summaries, strict=True) if summary.has_valid_crop]
        if not self.items:
            raise InputError(f"{items[0].image.parent}: no image has a scratch-free area of {width}×{height} px")
        self.channel_count = max(summary.channel_count for summary in summaries)
        self.image_hashes = [summary.image_hash for summary in summaries]
        self.signatures = [summary.signature for summary in summaries]

    def sample_crop(self, rng: np.random.Generator, item: DatasetItem | None = None) -> np.ndarray:
        """Sample a randomly mirrored crop.

        Args:
            rng: Source of randomness.
            item: The image to crop; if None, it is sampled from `items`.

        Returns:
            H×W×`channel_count` float32 intensities, from 0 to 255.
        """
        item = item or self.items[rng.integers(len(self.items))]
        image, exclusion_mask, valid_corners = self._decode_item(item)

        # A uniform centre samples the image's borders, which contain hard negatives, more often than a uniform corner.
        centre = rng.integers(0, exclusion_mask.shape)
        max_corner = np.subtract(valid_corners.shape, 1)
        top, left = np.clip(centre - np.floor_divide(self._shape, 2), 0, max_corner)
        if not valid_corners[top, left]:
            top, left = np.unravel_index(rng.choice(np.flatnonzero(valid_corners)), valid_corners.shape)
        height, width = self._shape
        window = np.s_[top : top + height, left : left + width]

        row_step, column_step = rng.choice([-1, 1], 2)
        crop = to_float_image(image[window], self.channel_count)
        if exclusion_mask[window].any():
            crop = inpaint_defects(crop, exclusion_mask[window], rng)
        return crop[::row_step, ::column_step].copy()

    def _summarize_image(self, labelled_image: LabelledImage) -> _ImageSummary:
        has_valid_crop = self._find_valid_corners(compute_exclusion_mask(labelled_image)).any()
        image = labelled_image.image
        return _ImageSummary(bool(has_valid_crop), image.shape[2], hash_image(image), compute_image_signature(image))

    @cachedmethod(attrgetter("_cache"))
    def _decode_item(self, item: DatasetItem) -> _DecodedImage:
        labelled_image = item.load()
        exclusion_mask = compute_exclusion_mask(labelled_image)
        return _DecodedImage(labelled_image.image, exclusion_mask, self._find_valid_corners(exclusion_mask))

    def _find_valid_corners(self, exclusion_mask: np.ndarray) -> np.ndarray:
        """Return a mask of the top-left corners whose crop has at most `_max_excluded_fraction` excluded pixels."""
        height, width = self._shape
        integral_image = cv2.integral(exclusion_mask.view(np.uint8))
        excluded_counts = (
            integral_image[height:, width:]
            + integral_image[:-height, :-width]
            - integral_image[height:, :-width]
            - integral_image[:-height, width:]
        )
        return excluded_counts <= self._max_excluded_fraction * height * width
