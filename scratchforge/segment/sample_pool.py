"""Random selection of training images, within the capacity of the image cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from scratchforge.data import (
    DatasetItem,
)
from scratchforge.segment.image_summary import ImageSummary
from scratchforge.segment.patch_sampler import CACHE_BYTES

_WINDOW_CACHE_FRACTION = 0.6
_DECODED_BYTES_PER_STEP = 1.5e6
_MIN_DEFECTIVE_FRACTION = 0.6  # Minimum fraction of defective images among those sampled from a pool.


@dataclass(frozen=True, eq=False)
class SamplePool:
    """Images to draw from. If they exceed the cache, each step draws from a slowly moving window of them."""

    items: list[DatasetItem]
    defective_items: list[DatasetItem]
    window_size: int
    items_per_step: float  # The number of items by which the window advances at each step.

    @classmethod
    def from_items(
        cls, items: Sequence[DatasetItem], summaries: dict[DatasetItem, ImageSummary], pool_count: int, seed: int
    ) -> Self:
        item_bytes = np.mean([summaries[item].pixel_count * (summaries[item].channel_count + 2) for item in items])
        window_size = int(np.clip(_WINDOW_CACHE_FRACTION * CACHE_BYTES / pool_count / item_bytes, 1, len(items)))
        shuffled = [items[index] for index in np.random.default_rng(seed).permutation(len(items)).tolist()]
        defective = [item for item in shuffled if summaries[item].defects]
        return cls(shuffled, defective, window_size, float(_DECODED_BYTES_PER_STEP / pool_count / item_bytes))

    def sample_item(self, step: int, rng: np.random.Generator) -> DatasetItem:
        """Return a random item. Defective ones are oversampled up to `_MIN_DEFECTIVE_FRACTION`."""
        fraction = len(self.defective_items) / len(self.items)
        if 0 < fraction < _MIN_DEFECTIVE_FRACTION and rng.random() < 1 - (1 - _MIN_DEFECTIVE_FRACTION) / (1 - fraction):
            return self.sample_defective_item(step, rng)
        return self._sample_from_window(self.items, self.window_size, step, rng)

    def sample_defective_item(self, step: int, rng: np.random.Generator) -> DatasetItem:
        is_fully_cached = self.window_size == len(self.items)
        window_size = len(self.defective_items) if is_fully_cached else max(1, self.window_size // 2)
        return self._sample_from_window(self.defective_items, window_size, step, rng)

    def _sample_from_window(
        self, items: list[DatasetItem], window_size: int, step: int, rng: np.random.Generator
    ) -> DatasetItem:
        return items[(int(step * self.items_per_step) + rng.integers(window_size)) % len(items)]
