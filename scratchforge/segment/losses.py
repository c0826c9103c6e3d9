"""Segmentation losses, and weighted sums of them such as "tversky + 0.5*focal"."""

import re
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

# Takes logits, target and valid_mask: float tensors of one shape. valid_mask is 0 at ignored pixels and 1 elsewhere.
Loss = Callable[[Tensor, Tensor, Tensor], Tensor]
_FOCAL_GAMMA = 2
_TVERSKY_SMOOTHING = 1
_TERM_PATTERN = re.compile(r"\s*(?:(?P<weight>\d*\.?\d+)\s*\*\s*)?(?P<name>\w+)\s*")


def _compute_bce_loss(logits: Tensor, target: Tensor, valid_mask: Tensor) -> Tensor:
    loss_sum = F.binary_cross_entropy_with_logits(logits, target, valid_mask, reduction="sum")
    return loss_sum / valid_mask.sum().clamp(min=1)


def _compute_focal_loss(logits: Tensor, target: Tensor, valid_mask: Tensor) -> Tensor:
    cross_entropy = F.binary_cross_entropy_with_logits(logits, target, reduction="none")
    modulation = (logits.sigmoid() - target) ** _FOCAL_GAMMA
    return (modulation * cross_entropy * valid_mask).sum() / valid_mask.sum().clamp(min=1)


def _compute_tversky_loss(logits: Tensor, target: Tensor, valid_mask: Tensor, *, alpha: float, beta: float) -> Tensor:
    """Return 1 − the Tversky index of the batch. `alpha` weights false positives, and `beta` false negatives."""
    probabilities = logits.sigmoid() * valid_mask
    true_positives = (probabilities * target).sum()
    false_positives = probabilities.sum() - true_positives
    false_negatives = (target * valid_mask).sum() - true_positives
    weighted_errors = alpha * false_positives + beta * false_negatives
    return weighted_errors / (true_positives + weighted_errors + _TVERSKY_SMOOTHING)


LOSSES: dict[str, Loss] = {
    "bce": _compute_bce_loss,
    "dice": partial(_compute_tversky_loss, alpha=0.5, beta=0.5),
    "iou": partial(_compute_tversky_loss, alpha=1, beta=1),
    "focal": _compute_focal_loss,
    "tversky": partial(_compute_tversky_loss, alpha=0.3, beta=0.7),
}


def parse_loss(formula: str) -> Loss:
    """Return the loss that `formula` describes.

    Args:
        formula: A sum of names from `LOSSES`, each with an optional weight, such as "bce + 0.5*dice".

    Raises:
        ValueError: `formula` is malformed, or contains a name that is not in `LOSSES`.
    """
    terms = []
    for term in formula.lower().split("+"):
        match = _TERM_PATTERN.fullmatch(term)
        if not match or match["name"] not in LOSSES:
            raise ValueError(f"expected a sum such as 'bce + 0.5*dice' of {', '.join(LOSSES)}, not {formula!r}")
        terms.append((float(match["weight"] or 1), LOSSES[match["name"]]))

    def compute_weighted_sum(logits: Tensor, target: Tensor, valid_mask: Tensor) -> Tensor:
        return torch.stack([weight * loss(logits, target, valid_mask) for weight, loss in terms]).sum()

    return compute_weighted_sum
