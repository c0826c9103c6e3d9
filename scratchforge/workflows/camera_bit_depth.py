"""Selection of one bit depth for all photographs of a workflow, which are assumed to come from one camera."""

from collections.abc import Sequence
from dataclasses import replace

from scratchforge.data import Dataset
from scratchforge.data.bit_depth import assign_bit_depth, choose_bit_depth
from scratchforge.data.images import is_8_bit_file


def choose_camera_bit_depth(datasets: Sequence[Dataset], requested: int | None) -> int | None:
    """Choose the bit depth with which every stage reads `datasets` and copies of their images.

    Args:
        datasets: The workflow's input images.
        requested: An explicit bit depth, which takes precedence over inference.

    Returns:
        The bit depth, or None if every file has 8 bits.

    Raises:
        InputError: `requested` is not a supported bit depth.
    """
    items = [item for dataset in datasets for item in dataset.items if not is_8_bit_file(item.image)]
    assigned_items = assign_bit_depth(items, choose_bit_depth(items, requested))
    return max((item.bit_depth for item in assigned_items if item.bit_depth), default=None)


def apply_bit_depth(dataset: Dataset, bit_depth: int | None) -> Dataset:
    """Return `dataset` with items that load with `bit_depth`, or `dataset` itself if `bit_depth` is None."""
    if bit_depth is None:
        return dataset
    return replace(dataset, items=assign_bit_depth(dataset.items, bit_depth))
