"""Run-length encoded masks, decoded in time proportional to their foreground.

pycocotools decodes every annotation into a whole image, and leaves the tail of a truncated one uninitialised.
"""

from collections.abc import Sequence

import numpy as np

# COCO's compressed RLE stores each count in 5-bit groups, least significant first, as characters from "0".
_FIRST_CHARACTER = ord("0")
_GROUP_BITS = 5
_GROUP_MASK, _SIGN_BIT, _CONTINUATION_BIT = 0x1F, 0x10, 0x20


def decode_run_lengths(encoded: bytes) -> np.ndarray:
    """Return the int64 counts of a compressed COCO RLE.

    Raises:
        ValueError: If `encoded` has an invalid character or ends inside a count.
    """
    codes = np.frombuffer(encoded, np.uint8).astype(np.int64) - _FIRST_CHARACTER
    if not codes.size or codes.min() < 0 or codes.max() >= 2 * _CONTINUATION_BIT or codes[-1] & _CONTINUATION_BIT:
        raise ValueError("its RLE is truncated or corrupt")
    end_indices = np.flatnonzero((codes & _CONTINUATION_BIT) == 0)
    group_counts = np.diff(end_indices, prepend=-1)
    start_indices = end_indices - group_counts + 1
    shifts = _GROUP_BITS * (np.arange(codes.size) - np.repeat(start_indices, group_counts))
    counts = np.add.reduceat((codes & _GROUP_MASK) << shifts, start_indices)
    counts -= np.where(codes[end_indices] & _SIGN_BIT, 1 << (_GROUP_BITS * group_counts), 0)
    # For i >= 3, counts[i] is stored as its difference from counts[i - 2].
    counts[1::2] = counts[1::2].cumsum()
    counts[2::2] = counts[2::2].cumsum()
    return counts


def list_foreground_indices(counts: Sequence[int] | np.ndarray, pixel_count: int | None = None) -> np.ndarray:
    """Return the flat indices of the foreground, given alternating background and foreground run lengths.

    Raises:
        ValueError: If a count is negative, or the counts do not add up to `pixel_count`.
    """
    run_lengths = np.asarray(counts, np.int64)
    if (run_lengths < 0).any():
        raise ValueError("its RLE is corrupt: a run length is negative")
    if pixel_count is not None and run_lengths.sum() != pixel_count:
        raise ValueError(
            f"its RLE is truncated or for an image of another size: it has {run_lengths.sum()} of {pixel_count} pixels"
        )
    foreground_lengths = run_lengths[1::2]
    preceding_background = run_lengths[0::2].cumsum()[: foreground_lengths.size]
    return np.arange(foreground_lengths.sum()) + np.repeat(preceding_background, foreground_lengths)
