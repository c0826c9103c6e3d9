"""`train`: a segmenter from any mix of rendered, diffusion and real data."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from torch import nn

from scratchforge.data import DatasetLike
from scratchforge.runtime.files import PathLike
from scratchforge.runtime.hashing import hash_files
from scratchforge.segment.config import Strategy, TrainSettings
from scratchforge.segment.initialization import (
    convert_to_greyscale_input,
    freeze_batch_norm_statistics,
    inherit_settings,
    resolve_initial_model,
)
from scratchforge.segment.networks import build_network
from scratchforge.segment.preprocessing import Preprocessing
from scratchforge.segment.sample_source import FileSampleSource
from scratchforge.segment.schedule import choose_schedule, choose_working_scale
from scratchforge.segment.segmenter import WEIGHTS_FILENAME, Segmenter
from scratchforge.segment.training_data import TrainingData
from scratchforge.segment.training_run import TrainingRun, TrainResult
from scratchforge.training.devices import select_device


def train(
    datasets: DatasetLike | Sequence[DatasetLike] = (),
    *,
    out: PathLike,
    real: DatasetLike | Sequence[DatasetLike] = (),
    init: PathLike | None = None,
    device: str = "auto",
    preset: str | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    network: str | None = None,
    encoder: str | None = None,
    members: int | None = None,
    pretrained: bool | None = None,
    procedural: bool | None = None,
    loss: str | None = None,
    strategy: Strategy | None = None,
    real_share: float | None = None,
    final_share: float | None = None,
    tier: str | Sequence[str] | None = None,
    batch: int | None = None,
    patch_px: int | None = None,
    defect_share: float | None = None,
    learning_rate: float | None = None,
    holdout: float | None = None,
    threshold: float | None = None,
    mirrors: int | None = None,
    preprocessing: Preprocessing | Mapping[str, float | None] | None = None,
    bit_depth: int | None = None,
    seed: int | None = None,
) -> TrainResult:
    """Train a segmenter, or resume an interrupted run. An argument that is None takes its default.

    Args:
        datasets: Rendered or diffusion datasets. One without a dataset.json counts as photographs.
        out: The model directory.
        real: Labelled photographs, and directories of clean images without masks.
        init: A model directory, "base", or "imagenet" for a new network on an ImageNet encoder. The default is "base",
            or "imagenet" if another architecture is requested.
        device: "auto", "cpu" or "gpu".
        preset: "patch-split" or "whole-image". Other arguments override its settings.
        steps: The budget in steps.
        minutes: The budget in minutes. Mutually exclusive with `steps`.
        network: The architecture's name.
        encoder: A timm encoder, or one for each member, separated by commas.
        members: The size of the ensemble.
        pretrained: False starts from random weights.
        procedural: Whether procedural defects join every batch. The default is that of the initial model.
        loss: A weighted sum such as "bce + 0.5*dice".
        strategy: How real and synthetic datasets are mixed.
        real_share: The photographs' fraction of a batch, or of the budget for the strategy "finetune".
        final_share: Their fraction at the end of the strategy "gradual".
        tier: The quality tiers of the renders to use.
        batch: Patches in a step.
        patch_px: The side of a patch.
        defect_share: The probability that a patch of a defective image is centred near a defect.
        learning_rate: The peak learning rate.
        holdout: The fraction of the images in the validation split.
        threshold: A fixed threshold. By default it is selected on the validation split.
        mirrors: The number of flips that prediction averages: 1, 2 or 4.
        preprocessing: `crop_px`, `clahe`, and `resize_px` or `scale`.
        bit_depth: The significant bits of 16-bit photographs. By default they are inferred from all of them.
        seed: The seed of every random draw.

    Returns:
        The model directory, and a summary of the run.

    Raises:
        InputError: A setting or a file is invalid, or `out` contains other files or another run.
        RunError: The encoder cannot be downloaded, or the training diverged.
    """
    options = {name: value for name, value in locals().items() if name in TrainSettings.model_fields}
    start_time = time.monotonic()
    output_directory = Path(out)
    settings = TrainSettings.from_options(preset, **options)
    torch_device = select_device(device)
    initial_directory = resolve_initial_model(init, settings, output_directory)
    initial = Segmenter.load(initial_directory, "cpu") if initial_directory else None
    if initial:
        settings = inherit_settings(initial.settings, settings)
    data = TrainingData.from_datasets(
        _to_list(datasets), _to_list(real), settings, bit_depth, initial.bit_depth if initial else None
    )
    settings = _set_working_scale(settings, data)
    channel_count = data.channel_count
    if initial and not initial.settings.procedural:
        channel_count = initial.channels
    elif initial:
        channel_count = min(initial.channels, data.channel_count)
    schedule = choose_schedule(settings, data.defective_image_count)

    def create_network(is_resumed: bool) -> nn.Module:
        if initial is None:
            load_encoder = settings.pretrained and not is_resumed
            return build_network(settings.network, settings.encoder, channel_count, load_encoder, settings.members)
        if channel_count < initial.channels:
            convert_to_greyscale_input(initial.network)
        if settings.procedural:
            freeze_batch_norm_statistics(initial.network)
        return initial.network

    run = TrainingRun(
        output_directory=output_directory,
        settings=settings,
        channel_count=channel_count,
        data_hash=data.data_hash,
        initial_weights_hash=hash_files(initial_directory / WEIGHTS_FILENAME) if initial_directory else None,
        default_steps=schedule.steps,
        default_learning_rate=schedule.learning_rate,
        trained_on=sorted({*data.image_hashes, *(initial.trained_on if initial else ())}),
        signatures=sorted({*data.signatures, *(initial.signatures if initial else ())}),
        bit_depth=data.bit_depth,
        small_component_px=data.small_component_px or (initial.speck_px if initial else 0),
        validation_items=data.validation_items,
    )
    return run.execute(
        create_network, lambda model, loop: FileSampleSource(data, schedule, model, loop.log), torch_device, start_time
    )


def _to_list(datasets: DatasetLike | Sequence[DatasetLike]) -> list[DatasetLike]:
    return [datasets] if isinstance(datasets, DatasetLike) else list(datasets)


def _set_working_scale(settings: TrainSettings, data: TrainingData) -> TrainSettings:
    """Choose the scale from the labels, for a run on procedural data that neither states nor inherits a size."""
    if not settings.procedural or settings.preprocessing.scale or settings.preprocessing.resize_px:
        return settings
    return settings.replace(preprocessing={"scale": choose_working_scale(data.target_defects)})
