"""The validation split that training and `auto` share."""

from collections.abc import Hashable, Sequence

import numpy as np

from scratchforge.data.types import DatasetItem


def split_validation_items(
    items: Sequence[DatasetItem],
    *,
    image_hashes: Sequence[str],
    scratched: Sequence[bool],
    fraction: float,
    min_scratched_groups: int,
    max_groups_per_class: int | None = None,
    seed: int = 0,
) -> list[DatasetItem]:
    """Select validation items, stratified into scratched and clean, without dividing a group.

    A group is all copies of one image, or all renders of one view under different finishes. It is scratched if any of
    its items is.

    Args:
        items: The candidate items. The result depends on their order.
        image_hashes: The `hash_image` of each item.
        scratched: Whether each item's mask contains a scratch.
        fraction: The fraction of each class's groups to select. At least one scratched group is selected.
        min_scratched_groups: With fewer scratched groups than this, the result is empty.
        max_groups_per_class: The maximum number of scratched groups, and of clean groups, to select.
        seed: The seed of the random selection.

    Returns:
        The items of the selected scratched groups, then those of the selected clean groups. The list is empty if
        `fraction` is 0.
    """
    groups: dict[Hashable, list[DatasetItem]] = {}
    scratched_keys: set[Hashable] = set()
    for item, image_hash, is_scratched in zip(items, image_hashes, scratched, strict=True):
        key = _get_group_key(item, image_hash)
        groups.setdefault(key, []).append(item)
        if is_scratched:
            scratched_keys.add(key)
    if fraction == 0 or len(scratched_keys) < min_scratched_groups:
        return []

    scratched_groups = [group for key, group in groups.items() if key in scratched_keys]
    clean_groups = [group for key, group in groups.items() if key not in scratched_keys]
    rng = np.random.default_rng(seed)
    validation_items = []
    for class_groups, min_group_count in ((scratched_groups, 1), (clean_groups, 0)):
        group_count = max(min_group_count, round(fraction * len(class_groups)))
        if max_groups_per_class is not None:
            group_count = min(group_count, max_groups_per_class)
        for index in rng.permutation(len(class_groups))[:group_count]:
            validation_items += class_groups[index]
    return validation_items


def _get_group_key(item: DatasetItem, image_hash: str) -> Hashable:
    """Return the dataset and view index of a generated sample, or `image_hash` for any other image."""
    view_index = item.metadata.get("view", {}).get("index")
    if view_index is None:
        return image_hash
    return item.image.parent, view_index
