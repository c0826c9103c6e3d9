"""Validation of the input photographs of `auto`, and selection of the validation split."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from scratchforge.data import Dataset, DatasetItem, DatasetLike, LabelledImage, map_images, open_dataset
from scratchforge.data.dataset import hash_items, open_backgrounds
from scratchforge.data.images import hash_image
from scratchforge.data.similarity import ImageFeatures, find_originals
from scratchforge.data.splits import split_validation_items
from scratchforge.evaluate.calibration.poses import read_poses
from scratchforge.runtime.errors import InputError, raise_input_errors
from scratchforge.workflows.automatic import policy
from scratchforge.workflows.camera_bit_depth import apply_bit_depth, choose_camera_bit_depth


class ImageSummary(NamedTuple):
    """The properties of a decoded image that `auto` uses."""

    image_hash: str
    is_scratched: bool
    shape: tuple[int, ...]
    features: ImageFeatures


@dataclass(frozen=True)
class InputImages:
    """The labelled and the clean photographs of a run, with their common bit depth and a summary of each."""

    photos: Dataset
    clean_items: list[DatasetItem]
    bit_depth: int | None
    summaries: dict[DatasetItem, ImageSummary]

    @classmethod
    def load(cls, photos: DatasetLike, clean_directory: Path | None, bit_depth: int | None = None) -> Self:
        """Decode and validate every image in `photos` and `clean_directory`.

        Args:
            photos: Labelled photographs.
            clean_directory: Defect-free photographs, if any. Pixels that they label are not used as background.
            bit_depth: The significant bits of 16-bit files. By default it is inferred from all photographs.

        Returns:
            The items and their summaries.

        Raises:
            InputError: A file is unreadable, an image is too small, or no mask in `photos` contains a scratch.
        """
        datasets = [open_dataset(photos, bit_depth=bit_depth)]
        if clean_directory:
            datasets.append(open_backgrounds(clean_directory, bit_depth=bit_depth))
        bit_depth = choose_camera_bit_depth(datasets, bit_depth)
        datasets = [apply_bit_depth(dataset, bit_depth) for dataset in datasets]
        dataset = datasets[0]
        clean_items = datasets[1].items if clean_directory else []
        read_poses(dataset.directory)  # This call raises InputError if views.json is invalid.
        items = dataset.items + clean_items
        summaries = dict(zip(items, map_images(items, _summarize_image), strict=True))
        errors = [
            f"{item.image}: is {summary.shape[1]}×{summary.shape[0]} px; "
            f"each side must be at least {policy.MIN_IMAGE_SIDE_PX} px"
            for item, summary in summaries.items()
            if min(summary.shape) < policy.MIN_IMAGE_SIDE_PX
        ]
        raise_input_errors(errors)
        if not any(summaries[item].is_scratched for item in dataset.items):
            raise InputError(f"{dataset.directory}: every mask is empty; photos must contain a labelled scratch")
        return cls(dataset, clean_items, bit_depth, summaries)

    @cached_property
    def clean_hash(self) -> str:
        """The content hash of `clean_items`."""
        return hash_items(self.clean_items)

    @property
    def min_side_px(self) -> int:
        return min(min(summary.shape) for summary in self.summaries.values())

    @property
    def max_side_px(self) -> int:
        return max(max(summary.shape) for summary in self.summaries.values())

    def select_validation_items(self, seed: int) -> list[DatasetItem]:
        """Return the validation split of `photos`, in dataset order.

        It contains no copy of a training or clean photograph, and is empty unless it contains a scratch.
        """
        background_hashes = {self.summaries[item].image_hash for item in self.clean_items}
        candidates = [item for item in self.photos.items if self.summaries[item].image_hash not in background_hashes]
        # Sorting by content makes the split independent of file names.
        candidates.sort(key=lambda item: self.summaries[item].image_hash)
        selected_items = split_validation_items(
            candidates,
            image_hashes=[self.summaries[item].image_hash for item in candidates],
            scratched=[self.summaries[item].is_scratched for item in candidates],
            fraction=policy.VALIDATION_FRACTION,
            min_scratched_groups=policy.MIN_SCRATCHED_PHOTOS_TO_SPLIT,
            max_groups_per_class=policy.MAX_VALIDATION_GROUPS_PER_CLASS,
            seed=seed,
        )
        while copies := self._find_training_copies(selected_items):
            selected_items = [item for item in selected_items if item not in copies]
        if not any(self.summaries[item].is_scratched for item in selected_items):
            return []
        return [item for item in self.photos.items if item in selected_items]

    def _find_training_copies(self, validation_items: list[DatasetItem]) -> list[DatasetItem]:
        """Return the `validation_items` that are resized or recompressed copies of any other input image."""
        training_items = [item for item in self.summaries if item not in validation_items]
        signatures = [self.summaries[item].features.encode_signature() for item in training_items]
        features = [self.summaries[item].features for item in validation_items]
        original_indices = find_originals(features, signatures)
        return [item for item, index in zip(validation_items, original_indices, strict=True) if index is not None]


def _summarize_image(labelled: LabelledImage) -> ImageSummary:
    return ImageSummary(
        image_hash=hash_image(labelled.image),
        is_scratched=bool(labelled.mask.any()),
        shape=labelled.mask.shape,
        features=ImageFeatures.from_image(labelled.image),
    )
