"""`pretrain`: a base model from a stream of generated images."""

import hashlib
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scratchforge.data import DatasetItem, DatasetLike, open_dataset
from scratchforge.data.dataset import hash_items
from scratchforge.data.leaks import list_source_signatures
from scratchforge.procedural import ProceduralGenerator
from scratchforge.runtime.config import Fraction, Settings
from scratchforge.runtime.errors import InputError
from scratchforge.runtime.files import PathLike
from scratchforge.runtime.resources import get_core_count
from scratchforge.runtime.rng import create_rng
from scratchforge.segment.augmentation import apply_photometric_jitter
from scratchforge.segment.config import TrainSettings
from scratchforge.segment.networks import build_network
from scratchforge.segment.patch_sampler import PatchRequest, PatchSampler, stack_label_planes
from scratchforge.segment.preprocessing import Preprocessing
from scratchforge.segment.replay_buffer import ReplayBuffer
from scratchforge.segment.segmenter import Segmenter
from scratchforge.segment.training_run import TrainingRun, TrainResult
from scratchforge.training.devices import select_device
from scratchforge.training.loop import TrainingLoop

_CHANNEL_COUNT = 3
_DEFAULT_STEPS = 8550  # The length of the shipped model's training.
_DEFAULT_BATCH = {"cpu": 8, "cuda": 64}
_DEFAULT_SAMPLE_PX = {"cpu": 160, "cuda": 256}
_LEARNING_RATE = {"cpu": 2e-3, "cuda": 3e-3}
_DRAWS_PER_SAMPLE = {"cpu": 2, "cuda": 5}  # A GPU trains faster than 16 cores generate.
_CACHE_BYTES = 16 << 20
_SMALL_COMPONENT_PX = 60
# A sample with more defect pixels than this gets a lower weight, so that wide patches do not dominate the loss.
_FULL_WEIGHT_AREA_PX = 900


class _Mix(Settings):
    dataset_share: Fraction = 0.2


@dataclass(frozen=True)
class _SampleMixer:
    """Sample i, as `ReplayBuffer` takes it: a procedural image, or a random patch of one of the datasets."""

    generator: ProceduralGenerator
    datasets: list[list[DatasetItem]]
    dataset_share: float
    sampler: PatchSampler

    def __call__(self, index: int) -> np.ndarray:
        rng = create_rng(self.generator.seed, index, "mix")
        if self.datasets and rng.random() < self.dataset_share:
            items = self.datasets[rng.integers(len(self.datasets))]
            image, label = self.sampler.sample_patch(PatchRequest(items[rng.integers(len(items))]), rng)
            image = apply_photometric_jitter(image, rng)
        else:
            image, mask, ignore = self.generator.generate(index).labelled
            label = stack_label_planes(mask, ignore)
        sample = np.empty((*image.shape[:2], _CHANNEL_COUNT + 2), np.uint8)
        sample[..., :_CHANNEL_COUNT] = image
        sample[..., -2] = label[..., 0]
        area_px = max(_FULL_WEIGHT_AREA_PX, int(np.count_nonzero(label[..., 0])))
        sample[..., -1] = label[..., 1] * np.float32(math.sqrt(_FULL_WEIGHT_AREA_PX / area_px))
        return sample


def pretrain(
    datasets: Sequence[DatasetLike] = (),
    *,
    out: PathLike,
    steps: int | None = None,
    minutes: float | None = None,
    dataset_share: float | None = None,
    network: str | None = None,
    encoder: str | None = None,
    pretrained: bool | None = None,
    batch: int | None = None,
    patch_px: int | None = None,
    learning_rate: float | None = None,
    seed: int | None = None,
    device: str = "auto",
) -> TrainResult:
    """Train a base model on generated images, or resume a run. An argument that is None takes its default.

    Args:
        datasets: Rendered or diffusion datasets to mix into the stream of procedural images.
        out: The model directory.
        steps: The budget in steps. The default is that of the shipped model.
        minutes: The budget in minutes. Mutually exclusive with `steps`.
        dataset_share: The fraction of the samples that come from `datasets`, in equal parts.
        network: The architecture's name.
        encoder: A timm encoder that replaces the network's default.
        pretrained: False starts from random weights rather than an ImageNet encoder.
        batch: Images in a step: 64 on a GPU and 8 on a CPU by default.
        patch_px: Their side: 256 on a GPU and 160 on a CPU by default.
        learning_rate: The peak learning rate.
        seed: The seed of every random draw.
        device: "auto", "cpu" or "gpu".

    Returns:
        The model directory, and a summary of the run.

    Raises:
        InputError: A setting is invalid, a dataset holds photographs, or `out` contains other files or another run.
        RunError: The encoder cannot be downloaded, or the training diverged.
    """
    start_time = time.monotonic()
    torch_device = select_device(device)
    mix = _Mix.parse({"dataset_share": dataset_share})
    settings = TrainSettings.parse(
        {
            "steps": steps,
            "minutes": minutes,
            "network": network,
            "encoder": encoder,
            "pretrained": pretrained,
            "procedural": True,
            "strategy": "synthetic",
            "batch": _DEFAULT_BATCH[torch_device.type] if batch is None else batch,
            "learning_rate": learning_rate,
            "seed": seed,
        }
    )
    opened_datasets = [open_dataset(dataset) for dataset in datasets]
    for dataset in opened_datasets:
        if not dataset.synthetic:
            raise InputError(f"{dataset.directory}: holds photographs; pretrain takes rendered or diffusion datasets")
    sample_settings = settings.replace(patch_px=_DEFAULT_SAMPLE_PX[torch_device.type] if patch_px is None else patch_px)
    sampler = PatchSampler(sample_settings, Preprocessing(), _CHANNEL_COUNT, _CACHE_BYTES)
    generator = ProceduralGenerator(sample_settings.patch_px, settings.seed)
    mixer = _SampleMixer(generator, [dataset.items for dataset in opened_datasets], mix.dataset_share, sampler)

    def create_source(_model: Segmenter, loop: TrainingLoop) -> ReplayBuffer:
        return ReplayBuffer(
            mixer,
            batch_size=settings.batch,
            new_count=math.ceil(settings.batch / _DRAWS_PER_SAMPLE[torch_device.type]),
            worker_count=get_core_count() - 1 if torch_device.type == "cuda" else 0,
            first_step=loop.step,
            device=torch_device,
        )

    dataset_hashes = [hash_items(dataset.items) for dataset in opened_datasets]
    run = TrainingRun(
        output_directory=Path(out),
        settings=settings,
        channel_count=_CHANNEL_COUNT,
        data_hash=hashlib.sha256(repr((dataset_hashes, mix.dataset_share, generator)).encode()).hexdigest()[:16],
        initial_weights_hash=None,
        default_steps=_DEFAULT_STEPS,
        default_learning_rate=_LEARNING_RATE[torch_device.type],
        signatures=list_source_signatures((item for items in mixer.datasets for item in items), opened_datasets),
        small_component_px=_SMALL_COMPONENT_PX,
    )
    return run.execute(
        lambda is_resumed: build_network(
            settings.network, settings.encoder, _CHANNEL_COUNT, settings.pretrained and not is_resumed
        ),
        create_source,
        torch_device,
        start_time,
    )
