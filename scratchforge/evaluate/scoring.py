"""The `evaluate` command: scores of a model, or of any tool's predictions, on labelled images."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import Field

from scratchforge.data import Dataset, DatasetItem, DatasetLike, open_dataset
from scratchforge.data.bit_depth import assign_bit_depth, choose_bit_depth
from scratchforge.data.images import list_images
from scratchforge.data.leaks import require_unseen
from scratchforge.data.prediction_maps import PredictionMaps
from scratchforge.evaluate.scores import ImageCounts, Scores, aggregate_scores
from scratchforge.runtime.files import PathLike
from scratchforge.runtime.manifest import Manifest
from scratchforge.runtime.progress import track_progress

# The `segment` package defines these names too, but importing it loads torch, which scoring masks does not need.
_MODEL_CONFIG_FILENAME, _BASE_MODEL_NAME, _MASKS_DIRECTORY = "config.json", "base", "masks"


class _PredictionRecord(Manifest):
    """The fields of `predict`'s manifest that scoring needs."""

    FILENAME: ClassVar[str] = "predictions.json"
    KIND: ClassVar[str] = "predictions"

    bit_depth: int | None = None
    trained_on: list[str] = Field(default_factory=list)
    signatures: list[str] = Field(default_factory=list)


@dataclass(frozen=True)
class _Predictor:
    """A source of predicted masks, and the record of the data that it was trained on."""

    items: list[DatasetItem]  # The test images, with the bit depth at which they are to be read.
    predict_mask: Callable[[DatasetItem, np.ndarray], np.ndarray]
    trained_on: list[str]
    signatures: list[str]


def evaluate(
    model_or_predictions: PathLike,
    photos: DatasetLike,
    *,
    device: str = "auto",
    prune: int | None = None,
    bit_depth: int | None = None,
) -> Scores:
    """Score a model, or stored predictions, on labelled images.

    Args:
        model_or_predictions: A model directory, "base" for the shipped model, the output directory of `predict`, or a
            directory of masks or score maps that are named after the images.
        photos: The labelled test images.
        device: "auto", "cpu" or "gpu". It applies only if `model_or_predictions` is a model.
        prune: For a U-Net++ model, the level from 1 to 3 at which to predict.
        bit_depth: The significant bits of 16-bit photographs. The default is the model's value, or is inferred.

    Returns:
        The pooled scores and the scores of each image.

    Raises:
        InputError: An input is invalid, an image has no prediction, or an image matches the model's training data.
    """
    source = Path(model_or_predictions)
    dataset = open_dataset(photos, bit_depth=bit_depth)
    if _is_prediction_directory(source):
        predictor = _open_predictions(source, dataset, bit_depth=bit_depth)
    else:
        predictor = _load_model(source, dataset, device=device, prune=prune, bit_depth=bit_depth)
    require_unseen(predictor.items, image_hashes=predictor.trained_on, signatures=predictor.signatures, source=source)
    counts_by_name = {}
    for item in track_progress("Scoring", predictor.items):
        labelled = item.load()
        counts_by_name[item.name] = ImageCounts.from_prediction(labelled, predictor.predict_mask(item, labelled.image))
    return aggregate_scores(counts_by_name, simulated=bool(dataset.provenance))


def _is_prediction_directory(source: Path) -> bool:
    """Return whether `source` is a directory of predictions rather than a model."""
    if (source / _MASKS_DIRECTORY).is_dir():
        return True
    if not source.is_dir() or (source / _MODEL_CONFIG_FILENAME).exists():
        return False
    return str(source) != _BASE_MODEL_NAME or bool(list_images(source))


def _load_model(
    model_path: Path, dataset: Dataset, *, device: str, prune: int | None, bit_depth: int | None
) -> _Predictor:
    from scratchforge.segment.segmenter import Segmenter, resolve_model_directory

    segmenter = Segmenter.load(resolve_model_directory(model_path), device, prune)
    return _Predictor(
        items=assign_bit_depth(dataset.items, segmenter.choose_bit_depth(dataset.items, bit_depth)),
        predict_mask=lambda _, image: segmenter.predict_mask(image),
        trained_on=segmenter.trained_on,
        signatures=segmenter.signatures,
    )


def _open_predictions(directory: Path, dataset: Dataset, *, bit_depth: int | None) -> _Predictor:
    mask_directory = directory / _MASKS_DIRECTORY if (directory / _MASKS_DIRECTORY).is_dir() else directory
    record = _read_prediction_record(mask_directory.resolve().parent)
    items = assign_bit_depth(dataset.items, choose_bit_depth(dataset.items, bit_depth, stored=record.bit_depth))
    prediction_maps = PredictionMaps.from_directory(mask_directory, items, dataset.classes)
    return _Predictor(
        items=items,
        predict_mask=lambda item, image: prediction_maps.read_mask(item, image.shape[:2]),
        trained_on=record.trained_on,
        signatures=record.signatures,
    )


def _read_prediction_record(directory: Path) -> _PredictionRecord:
    """Return `predict`'s manifest in `directory`, or an empty record for the output of another tool."""
    return _PredictionRecord.read(directory) if _PredictionRecord.exists_in(directory) else _PredictionRecord()
