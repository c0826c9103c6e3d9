"""Tile positions and blending weights for sliding-window prediction, computed for one axis at a time."""

import math
from collections.abc import Sequence

import numpy as np

from scratchforge.segment.networks import STRIDE_PX

_MAX_TILE_PX = 768
_MIN_TILE_PX = 2 * STRIDE_PX
_MIN_CONTEXT_PX = 256  # The minimum tile size, unless the image is smaller.
_MAX_OVERLAP_PX = 64
_MIN_TILE_TO_OVERLAP_RATIO = 4


def _get_max_tile_size(length: int, fixed_size_px: int | None) -> int:
    if fixed_size_px:
        return fixed_size_px
    # Rounding down gives two tiles instead of one padded tile, because reflection padding can resemble a scratch.
    rounded_length = length // STRIDE_PX * STRIDE_PX
    return min(max(rounded_length, _MIN_TILE_PX), _MAX_TILE_PX)


def compute_tile_overlap(length: int, fixed_size_px: int | None) -> int:
    """Return the minimum overlap in pixels of adjacent tiles. The arguments are those of `compute_tile_positions`."""
    return min(_MAX_OVERLAP_PX, _get_max_tile_size(length, fixed_size_px) // _MIN_TILE_TO_OVERLAP_RATIO)


def compute_tile_positions(length: int, fixed_size_px: int | None) -> tuple[int, list[int]]:
    """Return the size and offsets of the minimum number of overlapping tiles that cover `length` pixels.

    For example, 1,000 px need two tiles that overlap by 64 px or more. Each needs 532 px, which rounds up to 544,
    and they start at 0 and 456.

    Args:
        length: The image's size along the axis, in pixels.
        fixed_size_px: The tile size that the network requires, or None if it accepts any multiple of `STRIDE_PX`.

    Returns:
        The tile size, and each tile's offset. A single tile may be longer than the axis.
    """
    max_size = _get_max_tile_size(length, fixed_size_px)
    overlap = compute_tile_overlap(length, fixed_size_px)
    tile_count = max(1, math.ceil((length - overlap) / (max_size - overlap)))
    total_length = length + (tile_count - 1) * overlap
    required_size = math.ceil(total_length / (tile_count * STRIDE_PX)) * STRIDE_PX
    tile_size = fixed_size_px or min(max_size, max(required_size, _MIN_CONTEXT_PX))
    offsets = np.linspace(0, max(0, length - tile_size), tile_count).astype(int)
    return tile_size, offsets.tolist()


def compute_tile_weights(length: int, tile_size: int, offsets: Sequence[int], overlap: int) -> list[np.ndarray]:
    """Compute blending weights that rise quadratically from each end of a tile.

    Args:
        length: The image's size along the axis, in pixels.
        tile_size: The tile size that `compute_tile_positions` returns.
        offsets: The tile offsets that `compute_tile_positions` returns.
        overlap: The distance from a tile's end at which its weight stops rising.

    Returns:
        For each tile, `min(tile_size, length)` float32 weights. At each pixel the tiles' weights sum to 1.
    """
    distance_from_start = np.arange(1, tile_size + 1)
    distance_from_ends = np.minimum(distance_from_start, distance_from_start[::-1])
    ramp = np.minimum(distance_from_ends, overlap)[:length] ** 2.0
    weight_sums = np.zeros(length)
    for offset in offsets:
        weight_sums[offset : offset + tile_size] += ramp
    return [(ramp / weight_sums[offset : offset + tile_size]).astype(np.float32) for offset in offsets]
