"""Leak checks, which reject test images that match a model's training data.

Training data is recorded as a list of signatures, which models, predictions and generated datasets store under the key
`signatures`. Lists are merged by set union. Each signature is a string `KIND:VALUE`:

- `image`: identifies copies of an image, also when resized or recompressed (see `data.similarity`).
- `scene`: identifies generated samples with the same view or scratches, whatever their quality, finish or method.
- `pixels`: the `hash_image` of a photograph that was a background or donor of generated samples.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from scratchforge.data.dataset import Dataset
from scratchforge.data.images import compute_image_hashes, hash_image
from scratchforge.data.parallel import map_items
from scratchforge.data.similarity import ImageFeatures, find_originals
from scratchforge.data.types import DatasetItem
from scratchforge.runtime.errors import InputError, raise_input_errors

_IMAGE_PREFIX, _SCENE_PREFIX, _PIXELS_PREFIX = "image:", "scene:", "pixels:"
_SCENE_HASH_LENGTH = 16
_POSE_DECIMALS = 3  # Coarser than the stored pose, so that the hash is independent of processor rounding.
_PROGRESS_LABEL = "Checking images"


def compute_image_signature(image: np.ndarray) -> str:
    """Return the signature of a uint8 or uint16 image of shape (H, W, C)."""
    return _IMAGE_PREFIX + ImageFeatures.from_image(image).encode_signature()


def list_source_signatures(items: Iterable[DatasetItem], datasets: Iterable[Dataset] = ()) -> list[str]:
    """Return the signatures that come from metadata. No image is decoded.

    Args:
        items: Training images. Each generated image contributes its scene.
        datasets: The datasets of `items`. Each contributes the backgrounds and donors that it was generated from.

    Returns:
        Distinct signatures, sorted.
    """
    signatures = {signature for item in items if (signature := _compute_scene_signature(item))}
    for dataset in datasets:
        signatures.update(_PIXELS_PREFIX + image_hash for image_hash in dataset.provenance.get("backgrounds") or ())
        signatures.update(dataset.provenance.get("signatures") or ())
    return sorted(signatures)


def require_unseen(
    test_items: Sequence[DatasetItem], *, image_hashes: Iterable[str], signatures: Iterable[str], source: Path
) -> None:
    """Check test images against the stored record of a model's training data.

    Args:
        test_items: The test images. They and their labels are decoded, unless the record is empty.
        image_hashes: The model's `trained_on`.
        signatures: The model's `signatures`, which format 1 lacks.
        source: The model or predictions directory that holds the record.

    Raises:
        InputError: A test image matches the training data or is unreadable, or a signature is malformed.
    """
    all_signatures = [*(_PIXELS_PREFIX + image_hash for image_hash in image_hashes), *signatures]
    origins = dict.fromkeys(all_signatures, f"an image that the model trained on ({source})")
    _require_no_match(test_items, origins, source)


def require_disjoint(
    test_items: Sequence[DatasetItem], training_items: Sequence[DatasetItem], training_datasets: Iterable[Dataset] = ()
) -> None:
    """Check test images against training data, before any model is trained on it.

    Args:
        test_items: The test images.
        training_items: The training images, which are all decoded.
        training_datasets: Generated datasets, whose backgrounds and donors are also treated as training data.

    Raises:
        InputError: A test image matches the training data, or an image is unreadable. The message names both files.
    """
    origins: dict[str, str] = {}
    for dataset in training_datasets:
        origin = f"a background or donor of the training dataset {dataset.directory}"
        origins |= dict.fromkeys(list_source_signatures((), [dataset]), origin)
    signatures_by_item = map_items(list(training_items), _compute_item_signatures, _PROGRESS_LABEL)
    for item, signatures in zip(training_items, signatures_by_item, strict=True):
        origins |= dict.fromkeys(signatures, f"the training image {item.image}")
    _require_no_match(test_items, origins, "training data")


@dataclass(frozen=True)
class _TestImageSummary:
    pixel_signatures: list[str]
    scene_signature: str | None
    features: ImageFeatures

    @classmethod
    def from_item(cls, item: DatasetItem) -> Self:
        image = item.load().image
        # A 16-bit file may have been read with another bit depth during training.
        image_hashes = {hash_image(image)} if image.dtype == np.uint8 else compute_image_hashes(item.image)
        pixel_signatures = [_PIXELS_PREFIX + image_hash for image_hash in image_hashes]
        return cls(pixel_signatures, _compute_scene_signature(item), ImageFeatures.from_image(image))


def _compute_item_signatures(item: DatasetItem) -> list[str]:
    image = item.load().image
    return [_PIXELS_PREFIX + hash_image(image), compute_image_signature(image), *list_source_signatures([item])]


def _compute_scene_signature(item: DatasetItem) -> str | None:
    """Return the signature of a generated sample's scene, or None for a photograph or a clean 2-D sample.

    The seed and the view index determine the scene's random numbers. The pose of a render, or the scratch sizes of a
    2-D sample, separate the scenes that different parts or scratch distributions make from those numbers.
    """
    view = item.metadata.get("view")
    if not isinstance(view, dict) or "seed" not in item.metadata or "index" not in view:
        return None
    if "position_mm" in view:
        geometry = [view["position_mm"], *view["axes"]]
    else:
        geometry = [[scratch["width_px"], scratch["length_px"]] for scratch in item.metadata.get("scratches", ())]
    if not geometry:
        return None
    rounded_geometry = np.round(geometry, _POSE_DECIMALS) + 0.0  # Adding zero turns -0.0 into 0.0.
    content = json.dumps([item.metadata["seed"], view["index"], rounded_geometry.tolist()])
    return _SCENE_PREFIX + hashlib.sha256(content.encode()).hexdigest()[:_SCENE_HASH_LENGTH]


def _require_no_match(test_items: Sequence[DatasetItem], origins: Mapping[str, str], source: Path | str) -> None:
    """Raise an error for each test image that matches a key of `origins`, whose values describe the training images."""
    if not origins:
        return
    summaries = map_items(list(test_items), _TestImageSummary.from_item, _PROGRESS_LABEL)
    image_signatures = [signature for signature in origins if signature.startswith(_IMAGE_PREFIX)]
    encoded_images = [signature.removeprefix(_IMAGE_PREFIX) for signature in image_signatures]
    try:
        original_indices = find_originals([summary.features for summary in summaries], encoded_images)
    except ValueError as error:
        raise InputError(f"{source}: the stored signatures are corrupt ({error})") from error
    errors = []
    for item, summary, original_index in zip(test_items, summaries, original_indices, strict=True):
        if pixel_signature := next(filter(origins.__contains__, summary.pixel_signatures), None):
            origin = origins[pixel_signature]
            errors.append(f"{item.image}: has the same pixels as {origin}; remove it from the test set")
        elif summary.scene_signature is not None and summary.scene_signature in origins:
            origin = origins[summary.scene_signature]
            errors.append(f"{item.image}: shows the same scene as {origin}; generate the test set with another seed")
        elif original_index is not None:
            origin = origins[image_signatures[original_index]]
            errors.append(f"{item.image}: is a resized or recompressed copy of {origin}; remove it from the test set")
    raise_input_errors(errors)
