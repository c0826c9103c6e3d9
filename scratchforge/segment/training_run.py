"""One resumable training run and its model directory, shared by `train` and `pretrain`."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import nn

from scratchforge.data import DatasetItem
from scratchforge.data.bit_depth import MIN_BIT_DEPTH
from scratchforge.runtime.log import logger
from scratchforge.runtime.manifest import require_same_settings
from scratchforge.runtime.outputs import lock_output_directory, remove_outputs
from scratchforge.segment.config import TrainSettings
from scratchforge.segment.optimization import (
    BEST_WEIGHTS_FILENAME,
    CHECKPOINT_FILENAME,
    DEFAULT_THRESHOLD,
    optimize_segmenter,
)
from scratchforge.segment.sample_source import SampleSource
from scratchforge.segment.segmenter import Segmenter, SegmenterManifest, TrainingSummary, move_to_device
from scratchforge.training.devices import describe_device
from scratchforge.training.loop import TrainingLoop


@dataclass(frozen=True)
class TrainResult:
    out: Path
    steps: int
    seconds: float
    threshold: float
    held_out_iou: float | None
    device: str


@dataclass(frozen=True)
class TrainingRun:
    output_directory: Path
    settings: TrainSettings
    channel_count: int
    data_hash: str
    initial_weights_hash: str | None
    default_steps: int
    default_learning_rate: float
    trained_on: list[str] = field(default_factory=list)
    signatures: list[str] = field(default_factory=list)
    bit_depth: int = MIN_BIT_DEPTH
    small_component_px: int = 0
    validation_items: list[DatasetItem] = field(default_factory=list)

    def execute(
        self,
        create_network: Callable[[bool], nn.Module],
        create_source: Callable[[Segmenter, TrainingLoop], SampleSource],
        device: torch.device,
        start_time: float,
    ) -> TrainResult:
        """Train, resume, or return the stored result of a finished run.

        Args:
            create_network: A factory of the initial network. Its argument is True if a checkpoint will be loaded.
            create_source: A factory of the batch source, which takes the model and the training loop.
            device: The training device.
            start_time: `time.monotonic()` when the command started.
        """
        directory = self.output_directory
        identity_fields = {
            "channels": self.channel_count,
            "settings": self.settings,
            "data": self.data_hash,
            "init": self.initial_weights_hash,
        }
        with lock_output_directory(directory, SegmenterManifest.exists_in):
            if SegmenterManifest.exists_in(directory):
                stored_manifest = SegmenterManifest.read(directory)
                require_same_settings(directory, stored_manifest, identity_fields)
                if stored_manifest.training and stored_manifest.threshold:
                    logger.info(f"{directory} is already trained")
                    return TrainResult(
                        directory, threshold=stored_manifest.threshold, **stored_manifest.training.model_dump()
                    )
            torch.manual_seed(self.settings.seed)
            network = create_network((directory / CHECKPOINT_FILENAME).exists())
            SegmenterManifest.model_validate(identity_fields).write(directory)
            logger.info(f"Training {self.settings.network} on {describe_device(device)}")
            loop = self._create_loop(move_to_device(network, device))
            model = self._create_model(loop.averaged_network)
            iou = optimize_segmenter(loop, model, create_source(model, loop), self.validation_items, directory)
            seconds = round(loop.previous_runs_s + time.monotonic() - start_time, 1)
            summary = TrainingSummary(
                steps=loop.step, seconds=seconds, held_out_iou=iou, device=describe_device(device)
            )
            model.save(directory, identity_fields | {"training": summary})
            remove_outputs(directory, (CHECKPOINT_FILENAME, BEST_WEIGHTS_FILENAME))
        return TrainResult(directory, threshold=model.threshold, **summary.model_dump())

    def _create_loop(self, network: nn.Module) -> TrainingLoop:
        settings = self.settings
        return TrainingLoop(
            network,
            self.output_directory / CHECKPOINT_FILENAME,
            learning_rate=settings.learning_rate or self.default_learning_rate,
            steps=settings.steps or (None if settings.minutes else self.default_steps),
            minutes=settings.minutes,
            seed=settings.seed,
        )

    def _create_model(self, network: nn.Module) -> Segmenter:
        return Segmenter(
            network,
            self.settings,
            self.channel_count,
            threshold=self.settings.threshold or DEFAULT_THRESHOLD,
            trained_on=self.trained_on,
            speck_px=self.small_component_px,
            bit_depth=self.bit_depth,
            signatures=self.signatures,
        )
