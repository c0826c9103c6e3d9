"""Sampling of an image's scratches and of their positions."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from scratchforge.synth.config import GenerateSettings
from scratchforge.textures import Scratch
from scratchforge.textures.defects.rasterize import rasterize_scratch

_POSITION_CANDIDATE_COUNT = 6
_CENTRE_POSITION_RANGE = (0.08, 0.92)  # Relative to the image size.
# A position is avoided if the shading under it is this far from the median, as on the backdrop beside a part.
_MAX_SHADING_DIFFERENCE = 60
_SHADING_KERNEL_PX = (15, 15)
_MEDIAN_SAMPLE_STRIDE = 4
# With more overlap, a scratch could reach its contrast only by cancelling the other scratch.
_MAX_OVERLAP_FRACTION = 0.3
_STD_BLOCK_PX = 32


class ScratchLayout(NamedTuple):
    """N scratches in image coordinates, with their N×H×W float32 depth profiles and N×H×W bool masks."""

    scratches: list[Scratch]
    depths: np.ndarray
    masks: np.ndarray


def sample_layout(grey_image: np.ndarray, settings: GenerateSettings, rng: np.random.Generator) -> ScratchLayout:
    """Sample the scratches of one image, and position and rasterize them.

    Args:
        grey_image: H×W float32 background.
        settings: The source of `scratches`, `contrast`, `clean_share` and `size`.
        rng: Source of randomness.

    Returns:
        The layout, which is empty with probability `clean_share`.
    """
    is_clean = rng.random() < settings.clean_share
    sampled_scratches = (
        [] if is_clean else settings.scratches.sample(rng, settings.size, _estimate_local_std(grey_image))
    )
    shading = cv2.blur(grey_image, _SHADING_KERNEL_PX)
    median_shading = np.median(shading[::_MEDIAN_SAMPLE_STRIDE, ::_MEDIAN_SAMPLE_STRIDE])
    shading_differences = np.abs(shading - median_shading)

    scratches, depths = [], []
    masks: list[np.ndarray] = []
    for sampled_scratch in sampled_scratches:
        path_px = _position_path(sampled_scratch.path_px, shading_differences, rng)
        contrast = sampled_scratch.contrast if settings.contrast is None else settings.contrast
        scratch = replace(sampled_scratch, path_px=path_px, contrast=contrast)
        depth, mask = rasterize_scratch(scratch, settings.shape)
        if mask.any() and not any(_exceeds_overlap_limit(mask, other_mask) for other_mask in masks):
            scratches.append(scratch)
            depths.append(depth)
            masks.append(mask)

    stack_shape = (len(scratches), *settings.shape)
    return ScratchLayout(
        scratches, np.array(depths, np.float32).reshape(stack_shape), np.array(masks, bool).reshape(stack_shape)
    )


def _position_path(path_px: np.ndarray, shading_differences: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Translate `path_px` to the first random position whose shading difference is at most _MAX_SHADING_DIFFERENCE.

    If no candidate position meets that limit, use the candidate with the minimum difference.
    """
    height, width = shading_differences.shape
    centres = rng.uniform(*_CENTRE_POSITION_RANGE, (_POSITION_CANDIDATE_COUNT, 1, 2)) * (width, height)

    def compute_cost(candidate_path: np.ndarray) -> float:
        differences = map_coordinates(shading_differences, candidate_path.T[::-1], order=0, mode="nearest")
        return max(_MAX_SHADING_DIFFERENCE, float(differences.max()))

    return min(path_px + centres, key=compute_cost)


def _exceeds_overlap_limit(mask: np.ndarray, other_mask: np.ndarray) -> bool:
    """Return whether the intersection of `mask` and `other_mask` exceeds _MAX_OVERLAP_FRACTION of the smaller area."""
    return bool((mask & other_mask).sum() > _MAX_OVERLAP_FRACTION * min(mask.sum(), other_mask.sum()))


def _estimate_local_std(grey_image: np.ndarray) -> float:
    """Return the median standard deviation of the square blocks of `grey_image`, an estimate of the local noise."""
    row_count, column_count = (side // _STD_BLOCK_PX for side in grey_image.shape)
    cropped_image = grey_image[: row_count * _STD_BLOCK_PX, : column_count * _STD_BLOCK_PX]
    blocks = cropped_image.reshape(row_count, _STD_BLOCK_PX, column_count, _STD_BLOCK_PX)
    return float(np.median(blocks.std(axis=(1, 3))))
