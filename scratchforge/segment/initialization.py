"""The initial weights of a training run: the base model, another segmenter, or an ImageNet encoder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from scratchforge.runtime.errors import InputError
from scratchforge.runtime.files import PathLike
from scratchforge.segment.config import TrainSettings
from scratchforge.segment.networks import NETWORKS, get_ensemble_members
from scratchforge.segment.segmenter import BASE_MODEL_DIRECTORY, SegmenterManifest, resolve_model_directory

IMAGENET = "imagenet"
_ARCHITECTURE_FIELDS = ("network", "encoder", "members")
_INHERITED_FIELDS = {*_ARCHITECTURE_FIELDS, "patch_px", "preprocessing", "procedural"}


def resolve_initial_model(init: PathLike | None, requested: TrainSettings, output_directory: Path) -> Path | None:
    """Return the directory of the model to start from, or None to build a new network.

    Without `init` it is the base model, unless `requested` specifies another architecture or no pretraining, or
    `output_directory` holds a run that started from a new network.
    """
    if init is not None:
        return None if str(init) == IMAGENET else resolve_model_directory(init)
    if SegmenterManifest.exists_in(output_directory) and SegmenterManifest.read(output_directory).init is None:
        return None
    base = SegmenterManifest.read(BASE_MODEL_DIRECTORY).settings
    return BASE_MODEL_DIRECTORY if requested.pretrained and _has_architecture(requested, base) else None


def inherit_settings(initial: TrainSettings, requested: TrainSettings) -> TrainSettings:
    """Return `requested` with the initial model's architecture and, where none is requested, its input settings.

    Raises:
        InputError: `requested` states another architecture.
    """
    if not _has_architecture(requested, initial):
        raise InputError(f"init: the model is a {initial.network}; leave out the network, encoder and members")
    overrides: dict[str, Any] = requested.model_dump(exclude_unset=True, exclude=set(_ARCHITECTURE_FIELDS))
    if not overrides.get("preprocessing"):
        overrides.pop("preprocessing", None)
    return TrainSettings.parse(initial.model_dump(include=_INHERITED_FIELDS) | overrides)


def _has_architecture(requested: TrainSettings, model: TrainSettings) -> bool:
    """Return whether every architecture field that `requested` states agrees with `model`."""
    actual: Mapping[str, object] = {
        "network": model.network,
        "encoder": model.encoder or NETWORKS[model.network].encoder,
        "members": model.members,
    }
    return all(getattr(requested, name) == actual[name] for name in requested.model_fields_set & actual.keys())


def convert_to_greyscale_input(network: nn.Module) -> None:
    """Sum each member's first convolution over its RGB inputs. Its output for a grey image does not change."""
    for member in get_ensemble_members(network):
        stem = next(module for module in member.modules() if isinstance(module, nn.Conv2d))
        stem.weight = nn.Parameter(stem.weight.detach().sum(dim=1, keepdim=True))
        stem.in_channels = 1


def freeze_batch_norm_statistics(network: nn.Module) -> None:
    """Make every batch norm use its stored statistics, also in training mode. Its scale and shift still train."""

    def select_evaluation_mode(module: nn.Module, _inputs: tuple[torch.Tensor, ...]) -> None:
        module.training = False

    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.register_forward_pre_hook(select_evaluation_mode)
