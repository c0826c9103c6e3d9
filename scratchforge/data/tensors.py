"""A labelled dataset as a torch Dataset, for the user's own trainer."""

from collections.abc import Callable, Sequence
from typing import Any, TypedDict

import numpy as np
import torch
from torchvision import tv_tensors

from scratchforge.data.dataset import DatasetLike, open_dataset
from scratchforge.data.images import to_float_image

_MAX_INTENSITY = 255


class TensorSample(TypedDict):
    """One sample in torchvision's tensor types, so that a `transforms.v2` transform applies to all three tensors."""

    image: tv_tensors.Image  # C×H×W float32, from 0 to 1
    mask: tv_tensors.Mask  # H×W uint8, 1 on scratches
    ignore: tv_tensors.Mask  # H×W uint8, 1 on pixels to exclude from the loss
    name: str


class ScratchDataset(torch.utils.data.Dataset[Any]):
    """A dataset whose items are `TensorSample` dicts, or the results of `transform` on them.

    Args:
        dataset: A labelled dataset in any layout.
        transform: A function that is applied to each sample.
        channels: Convert the images to 1 or 3 channels. By default the channel count is unchanged.
        tiers: Keep only the graded renders of these tiers.

    Raises:
        InputError: If `dataset` cannot be opened, or `tiers` is set and it is not graded.
    """

    def __init__(
        self,
        dataset: DatasetLike,
        transform: Callable[[TensorSample], Any] | None = None,
        *,
        channels: int | None = None,
        tiers: Sequence[str] = (),
    ) -> None:
        source = open_dataset(dataset)
        self.items = source.select_tiers(tiers) if tiers else source.items
        self.transform = transform
        self.channels = channels

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Any:
        item = self.items[index]
        image, mask, ignore = item.load()
        channels_first = to_float_image(image, self.channels).transpose(2, 0, 1)
        sample = TensorSample(
            image=tv_tensors.Image(channels_first / _MAX_INTENSITY),
            mask=tv_tensors.Mask(mask, dtype=torch.uint8),
            ignore=tv_tensors.Mask(np.zeros_like(mask) if ignore is None else ignore, dtype=torch.uint8),
            name=item.name,
        )
        return self.transform(sample) if self.transform else sample
