"""Random training patches that favour defects, from images that are decoded on demand."""

import math
from collections.abc import Hashable
from typing import NamedTuple, Protocol

import cv2
import numpy as np
from cachetools import LRUCache

from scratchforge.data import LabelledImage
from scratchforge.data.images import to_float_image
from scratchforge.measure.regions import make_rotation_matrix
from scratchforge.segment.augmentation import reflect_min_defect_corner
from scratchforge.segment.config import TrainSettings
from scratchforge.segment.preprocessing import Preprocessing

CACHE_BYTES = 256 << 20
_MAX_ANCHORS = 512
_MAX_ANCHOR_OFFSET = 0.45  # The unit is the side length of a patch.
_MIRRORED_CORNER_PROBABILITY = 0.35  # Applies to a patch that contains a defect although it was not centred on one.
_MAX_LOG_SCALE = 0.25
_MAX_LOG_STRETCH = 0.1
# Most patches keep the orientation of the photographs, and the rotated patches cover the other orientations.
_QUARTER_TURN_PROBABILITY = 0.25
_OBLIQUE_PROBABILITY = 0.3
_MAX_OBLIQUE_RAD = 0.8


class Loadable(Hashable, Protocol):
    def load(self) -> LabelledImage: ...


class PatchRequest(NamedTuple):
    item: Loadable
    near: tuple[int, int] | None = None  # A point (x, y) that the patch must contain.


class PreparedImage(NamedTuple):
    image: np.ndarray
    label: np.ndarray  # H×W×2, 0 or 255: defect pixels, and valid pixels.
    anchors: np.ndarray  # N×2 points (x, y) on which patches are centred.

    @property
    def byte_count(self) -> int:
        return sum(array.nbytes for array in self)


def stack_label_planes(mask: np.ndarray, ignore: np.ndarray | None) -> np.ndarray:
    """Return an H×W×2 uint8 label: 255 for defect pixels in the first plane, and for valid pixels in the second."""
    valid_mask = np.ones_like(mask) if ignore is None else ~ignore
    return np.dstack([mask, valid_mask]).view(np.uint8) * np.uint8(255)


class PatchSampler:
    """Keeps at most `cache_bytes` of decoded images, so memory use does not depend on the dataset's size."""

    def __init__(
        self, settings: TrainSettings, preprocessing: Preprocessing, channel_count: int, cache_bytes: int
    ) -> None:
        self._settings = settings
        self._preprocessing = preprocessing
        self._channel_count = channel_count
        # The size of an entry is capped, because `LRUCache` rejects an entry larger than `cache_bytes`.
        self.cache: LRUCache[PatchRequest, PreparedImage] = LRUCache(
            cache_bytes, lambda prepared_image: min(prepared_image.byte_count, cache_bytes * 3 // 4)
        )

    def sample_patch(
        self, request: PatchRequest, rng: np.random.Generator, centre_on_defect: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a randomly warped patch: H×W×C float32 intensities, and its H×W×2 uint8 label."""
        source_image = self.get_prepared_image(request)
        side_px = self._settings.patch_px
        image_size = np.array(source_image.image.shape[1::-1])
        log_stretch = rng.uniform(-_MAX_LOG_STRETCH, _MAX_LOG_STRETCH, 2)
        scale = np.exp(log_stretch + rng.uniform(-_MAX_LOG_SCALE, _MAX_LOG_SCALE))
        angle = _sample_rotation(rng)
        is_anchored = len(source_image.anchors) > 0 and (
            centre_on_defect or request.near is not None or rng.random() < self._settings.defect_share
        )
        if is_anchored:
            anchor = source_image.anchors[rng.integers(len(source_image.anchors))]
            centre = anchor + rng.uniform(-_MAX_ANCHOR_OFFSET, _MAX_ANCHOR_OFFSET, 2) * side_px
        else:
            centre = rng.uniform(0, image_size)
        half_extent = np.minimum(side_px * scale, image_size) / 2
        centre = np.clip(centre, half_extent, image_size - half_extent) - 0.5
        linear_transform = scale[:, None] * make_rotation_matrix(angle) * [rng.choice([-1, 1]), 1]
        affine_matrix = np.column_stack([linear_transform, centre - linear_transform.sum(axis=1) * (side_px - 1) / 2])
        image = _warp_patch(source_image.image, affine_matrix, side_px)
        label = _warp_patch(source_image.label, affine_matrix, side_px)
        if not is_anchored and label[..., 0].any() and rng.random() < _MIRRORED_CORNER_PROBABILITY:
            image, label = reflect_min_defect_corner(image, label)
        return to_float_image(image), label

    def get_prepared_image(self, request: PatchRequest) -> PreparedImage:
        """Return the preprocessed image of `request`, or only the window around `request.near`."""
        prepared_image = self.cache.get(request)
        if prepared_image is None:
            prepared_image = (
                self._crop_window(request.item, request.near) if request.near else self._prepare_image(request.item)
            )
            self.cache[request] = prepared_image
        return prepared_image

    def _prepare_image(self, item: Loadable) -> PreparedImage:
        image, mask, ignore = item.load()
        label = self._preprocessing.apply_to_label(stack_label_planes(mask, ignore))
        defect_pixels = np.argwhere(label[..., 0])[:, ::-1]
        anchors = defect_pixels[:: len(defect_pixels) // _MAX_ANCHORS + 1].copy()
        image = self._preprocessing.apply_to_image(image, self._channel_count)
        return PreparedImage(np.ascontiguousarray(image), np.ascontiguousarray(label), anchors)

    def _crop_window(self, item: Loadable, point: tuple[int, int]) -> PreparedImage:
        """Return the window that contains all patches near `point`, so that the full image can be evicted."""
        image, label, _ = self.get_prepared_image(PatchRequest(item))
        side_px = 7 * self._settings.patch_px // 4
        max_corner = np.maximum(np.subtract(image.shape[1::-1], side_px), 0)
        left, top = np.clip(np.subtract(point, side_px // 2), 0, max_corner)
        window = np.s_[top : top + side_px, left : left + side_px]
        return PreparedImage(image[window].copy(), label[window].copy(), np.subtract([point], (left, top)))


def _sample_rotation(rng: np.random.Generator) -> float:
    quarter_turns = 2 * rng.integers(2) + (rng.random() < _QUARTER_TURN_PROBABILITY)
    oblique_angle = rng.uniform(-_MAX_OBLIQUE_RAD, _MAX_OBLIQUE_RAD) if rng.random() < _OBLIQUE_PROBABILITY else 0
    return float(quarter_turns * math.pi / 2 + oblique_angle)


def _warp_patch(pixels: np.ndarray, matrix: np.ndarray, side_px: int) -> np.ndarray:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.atleast_3d(cv2.warpAffine(pixels, matrix, (side_px, side_px), flags=flags, borderMode=cv2.BORDER_REFLECT))
