"""Extraction of photographed scratches as patches that can be added to another image."""

from operator import attrgetter
from typing import NamedTuple

import cv2
import numpy as np
from cachetools import LRUCache, cachedmethod

from scratchforge.data import DatasetItem, LabelledImage, map_images
from scratchforge.data.images import hash_image, to_float_image, to_greyscale
from scratchforge.data.leaks import compute_image_signature
from scratchforge.measure.regions import make_rotation_matrix
from scratchforge.runtime.errors import InputError
from scratchforge.synth.inpainting import compute_exclusion_mask, dilate_mask, estimate_shading

# Scratches are extracted one tile at a time, so that the cost does not grow with the image size.
_TILE_PX = 256
_TILE_MARGIN_PX = 192
_CACHED_PATCH_COUNT = 48
_FLANK_WIDTH_PX = 4
_FEATHER_SIGMA_PX = 1.5

# The random transform of a patch. Scales are along the scratches and across them.
_ROTATION_STD_DEG = 3
_LOG_SCALE_MEANS, _LOG_SCALE_STDS = (0.1, -0.1), (0.2, 0.25)
_LOG_GAIN_MEAN, _LOG_GAIN_STD = -0.15, 0.35
_ANCHOR_POSITION_RANGE = (0.1, 0.9)  # Relative to the output size.

type _Tile = tuple[int, int]  # The top and left coordinates of a tile, in pixels.


class DefectPatch(NamedTuple):
    """Scratches, separated from the surface on which they were photographed.

    Attributes:
        residual: H×W×C float32 intensity that the scratches add to the shading.
        alpha: H×W float32, 1 on the scratches and their flanks and falling to 0 outside.
        mask: H×W bool label.
    """

    residual: np.ndarray
    alpha: np.ndarray
    mask: np.ndarray

    @property
    def contrast(self) -> float:
        """The mean absolute residual in the mask, at least 1, with the sign of the mean residual."""
        residuals = to_greyscale(self.residual)[self.mask]
        if not residuals.size:
            return 1.0
        return float(np.copysign(max(1.0, np.abs(residuals).mean()), residuals.mean()))

    @property
    def direction_deg(self) -> float:
        """The dominant direction of the scratches, from the structure tensor of `alpha`."""
        dy, dx = np.gradient(self.alpha)
        double_angle = np.arctan2(-2 * (dy * dx).sum(), (dy**2 - dx**2).sum())
        return float(np.degrees(double_angle) / 2)


class _ImageSummary(NamedTuple):
    scratched_tiles: list[_Tile]
    image_hash: str
    signature: str


class CopyPasteSource:
    """Samples randomly transformed patches of the scratches in labelled photographs.

    Attributes:
        items: The images that have scratches.
        image_hashes: The hash of each image, for leak checks.
        signatures: The `data.leaks` signature of each image.
    """

    def __init__(self, items: list[DatasetItem], size: tuple[int, int], channel_count: int) -> None:
        """Decode every image and locate its scratches.

        Args:
            items: Labelled images.
            size: Width and height of a patch.
            channel_count: Channels of a patch, 1 or 3.

        Raises:
            InputError: An image is unreadable, or no image has a scratch.
        """
        self._size = size
        self._channel_count = channel_count
        self._cache: LRUCache[object, tuple[DefectPatch, float]] = LRUCache(_CACHED_PATCH_COUNT)
        summaries = zip(items, map_images(items, _summarize_image), strict=True)
        self._summaries = {item: summary for item, summary in summaries if summary.scratched_tiles}
        if not self._summaries:
            raise InputError(f"{items[0].image.parent}: the labels mark no scratches, so there are none to transplant")
        self.items = list(self._summaries)
        self.image_hashes = [summary.image_hash for summary in self._summaries.values()]
        self.signatures = [summary.signature for summary in self._summaries.values()]

    def sample_patch(self, rng: np.random.Generator, direction_deg: float | None = None) -> DefectPatch:
        """Sample the scratches of one image, and apply a random affine transform and intensity gain.

        Args:
            rng: Source of randomness.
            direction_deg: Mean direction of the result; by default the direction in the source image.

        Returns:
            A patch of the output size.
        """
        item = self.items[rng.integers(len(self.items))]
        tiles = self._summaries[item].scratched_tiles
        source_patch, source_direction_deg = self._extract_patch(item, tiles[rng.integers(len(tiles))])

        mean_direction_deg = source_direction_deg if direction_deg is None else direction_deg
        output_angle = np.radians(mean_direction_deg + rng.normal(0, _ROTATION_STD_DEG))
        scales = np.exp(rng.normal(_LOG_SCALE_MEANS, _LOG_SCALE_STDS)) * rng.choice([-1, 1], 2)
        source_rotation = make_rotation_matrix(np.radians(source_direction_deg))
        output_to_source = source_rotation @ np.diag(1 / scales) @ make_rotation_matrix(-output_angle)

        # The translation maps one scratch pixel into the output, so that the patch is never empty.
        scratch_points = cv2.findNonZero(source_patch.mask.view(np.uint8)).reshape(-1, 2)
        source_anchor = scratch_points[rng.integers(len(scratch_points))]
        output_anchor = rng.uniform(*_ANCHOR_POSITION_RANGE, 2) * self._size
        transform = np.column_stack([output_to_source, source_anchor - output_to_source @ output_anchor])

        residual, alpha, soft_mask = (self._warp_array(array, transform) for array in source_patch)
        gain = float(np.exp(rng.normal(_LOG_GAIN_MEAN, _LOG_GAIN_STD)))
        return DefectPatch(np.atleast_3d(residual) * gain, alpha, soft_mask >= 0.5)

    def _warp_array(self, array: np.ndarray, output_to_source: np.ndarray) -> np.ndarray:
        """Resample `array` to the output size with the affine map `output_to_source`, reflecting it at its borders."""
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        float_array = array.astype(np.float32)
        return cv2.warpAffine(float_array, output_to_source, self._size, flags=flags, borderMode=cv2.BORDER_REFLECT)

    @cachedmethod(attrgetter("_cache"))
    def _extract_patch(self, item: DatasetItem, tile: _Tile) -> tuple[DefectPatch, float]:
        """Return the patch of the scratches in `tile` of `item`, including a margin, and their direction in degrees."""
        labelled_image = item.load()
        window = tuple(slice(max(0, start - _TILE_MARGIN_PX), start + _TILE_PX + _TILE_MARGIN_PX) for start in tile)
        image = to_float_image(labelled_image.image[window], self._channel_count)
        mask = _compute_scratch_mask(labelled_image)[window].copy()
        alpha = cv2.GaussianBlur(dilate_mask(mask.astype(np.float32), _FLANK_WIDTH_PX), (0, 0), _FEATHER_SIGMA_PX)
        shading = estimate_shading(image, compute_exclusion_mask(labelled_image)[window])
        patch = DefectPatch((image - shading) * alpha[..., None], alpha, mask)
        return patch, patch.direction_deg


def _compute_scratch_mask(labelled_image: LabelledImage) -> np.ndarray:
    """Return the label mask without its ignored pixels."""
    return labelled_image.mask if labelled_image.ignore is None else labelled_image.mask & ~labelled_image.ignore


def _summarize_image(labelled_image: LabelledImage) -> _ImageSummary:
    tile_indices = np.unique(np.argwhere(_compute_scratch_mask(labelled_image)) // _TILE_PX, axis=0)
    tiles = [(top, left) for top, left in (tile_indices * _TILE_PX).tolist()]
    return _ImageSummary(tiles, hash_image(labelled_image.image), compute_image_signature(labelled_image.image))
