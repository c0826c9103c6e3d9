"""Optimisation of a segmenter on any `SampleSource`, with the selection of its weights and threshold."""

import math
from pathlib import Path
from typing import TypedDict

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from scratchforge.data import DatasetItem
from scratchforge.measure import ConfusionCounts
from scratchforge.runtime.files import write_bytes, write_document
from scratchforge.runtime.rng import create_rng
from scratchforge.segment.losses import parse_loss
from scratchforge.segment.networks import get_ensemble_members
from scratchforge.segment.sample_source import SampleSource
from scratchforge.segment.segmenter import Segmenter, normalize_batch
from scratchforge.training.curves import save_training_curves
from scratchforge.training.devices import use_mixed_precision
from scratchforge.training.loop import TrainingLoop, serialize_weights

CHECKPOINT_FILENAME = "checkpoint.safetensors"
BEST_WEIGHTS_FILENAME = "best.safetensors"
DEFAULT_THRESHOLD = 0.5
_VALIDATION_PROGRESS = (0.2, 0.4, 0.6, 0.8, 1.0)  # Fractions of the budget.
_THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
# A small validation split is noisy. The last weights and the default threshold are kept unless an alternative raises
# the IoU by this margin, divided by the square root of the number of images.
_SELECTION_MARGIN = 0.15


class _Validation(TypedDict):
    step: int
    threshold: float
    iou: float


def optimize_segmenter(
    loop: TrainingLoop, model: Segmenter, source: SampleSource, validation_items: list[DatasetItem], directory: Path
) -> float | None:
    """Train until the budget is exhausted, select the weights and the threshold, and write the training curves.

    Args:
        loop: The training loop, with its network and budget.
        model: The segmenter that is updated with the selected weights and threshold.
        source: The source of training batches.
        validation_items: The validation split, which may be empty.
        directory: The model directory.

    Returns:
        The selected weights' IoU on `validation_items`, or None if the validation split is empty.
    """
    device = next(loop.network.parameters()).device
    members = get_ensemble_members(loop.network)
    loss_function = parse_loss(model.settings.loss)

    def sample_batch(step: int) -> list[Tensor]:
        """Return the batch of `step` as a flat list with an image tensor and a label tensor for each member."""
        rng = create_rng(model.settings.seed, step, "batch")
        return [tensor for _ in members for tensor in source.sample_batch(step, loop.progress, rng)]

    def compute_member_loss(network: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
        with use_mixed_precision(device):
            outputs = network(normalize_batch(images))
        head_logits = (
            outputs if isinstance(outputs, list) else [outputs]
        )  # Deep supervision returns one output per head.
        return torch.stack([loss_function(logits[:, 0].float(), *labels.unbind(3)) for logits in head_logits]).mean()

    def compute_loss(*batch: Tensor) -> Tensor:
        return torch.stack(list(map(compute_member_loss, members, batch[::2], batch[1::2]))).mean()

    validations: list[_Validation] = loop.log.setdefault("held_out", [])
    for _ in loop.run("Training", sample_batch, compute_loss):
        if validation_items and loop.progress >= _VALIDATION_PROGRESS[len(validations)]:
            threshold, iou = _select_threshold(model, validation_items)
            if all(iou > previous_validation["iou"] for previous_validation in validations):
                write_bytes(directory / BEST_WEIGHTS_FILENAME, serialize_weights(model.network.state_dict()))
            validations.append(_Validation(step=loop.step, threshold=threshold, iou=iou))
    iou_curve = [(validation["step"], validation["iou"]) for validation in validations]
    save_training_curves(directory / "curves.png", loop.log["loss"], iou_curve)
    write_document(directory / "curves.json", {"loss": loop.log["loss"], "held_out": validations})
    if not validations:
        return None
    margin = _SELECTION_MARGIN / math.sqrt(len(validation_items))
    selected_validation = max(
        validations, key=lambda validation: validation["iou"] + margin * (validation is validations[-1])
    )
    if selected_validation is not validations[-1]:
        model.network.load_state_dict(load_file(directory / BEST_WEIGHTS_FILENAME))
    model.threshold = selected_validation["threshold"]
    return selected_validation["iou"]


def _select_threshold(model: Segmenter, items: list[DatasetItem]) -> tuple[float, float]:
    """Return the threshold that maximises the pooled IoU on `items`, and that IoU."""
    thresholds = [model.settings.threshold] if model.settings.threshold else _THRESHOLDS
    counts_by_threshold = dict.fromkeys(thresholds, ConfusionCounts())
    for item in items:
        image, mask, ignore = item.load()
        probabilities = model.predict_probabilities(image)
        for threshold in thresholds:
            counts_by_threshold[threshold] += ConfusionCounts.from_masks(
                model.postprocess_mask(probabilities, threshold), mask, ignore
            )
    iou_by_threshold = {threshold: counts_by_threshold[threshold].iou or 0.0 for threshold in thresholds}
    margin = _SELECTION_MARGIN / math.sqrt(len(items))
    selected_threshold = max(
        thresholds, key=lambda threshold: iou_by_threshold[threshold] + margin * (threshold == DEFAULT_THRESHOLD)
    )
    return selected_threshold, iou_by_threshold[selected_threshold]
