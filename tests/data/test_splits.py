from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scratchforge.data import DatasetItem
from scratchforge.data.splits import split_validation_items


def select_validation_indices(image_hashes, scratch_flags, view_indices=None, **options):
    items = [
        DatasetItem(
            Path(f"{index}.png"), None, metadata={"view": {"index": view_indices[index]}} if view_indices else {}
        )
        for index in range(len(image_hashes))
    ]
    validation_items = split_validation_items(items, image_hashes=image_hashes, scratched=scratch_flags, **options)
    return [items.index(item) for item in validation_items]


@pytest.mark.parametrize(
    ("options", "expected_counts"),
    [
        ({"fraction": 0.2}, (4, 2)),
        ({"fraction": 0.2, "max_groups_per_class": 3}, (3, 2)),
        ({"fraction": 0.01}, (1, 0)),
        ({"fraction": 0}, (0, 0)),
        ({"fraction": 0.2, "min_scratched_groups": 21}, (0, 0)),
    ],
)
def test_split_is_stratified(options, expected_counts):
    scratch_flags = [True] * 20 + [False] * 10
    indices = select_validation_indices(
        list(map(str, range(30))), scratch_flags, **({"min_scratched_groups": 4} | options)
    )
    scratched_count = sum(scratch_flags[index] for index in indices)
    assert (scratched_count, len(indices) - scratched_count) == expected_counts


@given(st.lists(st.integers(0, 9), min_size=1, max_size=40), st.integers(0, 100), st.booleans())
def test_validation_and_training_groups_are_disjoint(group_ids, seed, group_by_view):
    image_hashes = list(map(str, range(len(group_ids)) if group_by_view else group_ids))
    view_indices = group_ids if group_by_view else None
    scratch_flags = [index % 3 == 0 for index in range(len(group_ids))]
    indices = select_validation_indices(
        image_hashes, scratch_flags, view_indices, fraction=0.3, min_scratched_groups=1, seed=seed
    )
    validation_groups = {group_ids[index] for index in indices}
    training_groups = {group_id for index, group_id in enumerate(group_ids) if index not in indices}
    assert validation_groups
    assert not validation_groups & training_groups
