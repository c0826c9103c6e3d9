"""The interface from which the trainer draws its batches, and its implementation over dataset files."""

import math
from typing import Any, Protocol

import numpy as np
import torch

from scratchforge.segment.augmentation import apply_photometric_jitter, paste_defects
from scratchforge.segment.hard_negatives import HardNegativeMiner
from scratchforge.segment.patch_sampler import CACHE_BYTES, PatchRequest, PatchSampler
from scratchforge.segment.procedural_patches import ProceduralPatches
from scratchforge.segment.sample_pool import SamplePool
from scratchforge.segment.schedule import Schedule
from scratchforge.segment.segmenter import Segmenter
from scratchforge.segment.training_data import TrainingData


class SampleSource(Protocol):
    def sample_batch(self, step: int, progress: float, rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        """Return N×H×W×C intensities from 0 to 255, and N×H×W×2 targets and pixel weights from 0 to 1."""


class FileSampleSource:
    """Patches of dataset files, with hard negatives and with the synthetic defects that `schedule` specifies."""

    def __init__(self, data: TrainingData, schedule: Schedule, model: Segmenter, log: dict[str, Any]) -> None:
        self._data = data
        self._schedule = schedule
        self._settings = model.settings
        self._sampler = PatchSampler(model.settings, model.settings.preprocessing, model.channels, CACHE_BYTES)
        self._miner = HardNegativeMiner(model, self._sampler, data.pool_weights, log)
        self._procedural = ProceduralPatches(model.settings, model.channels, data.target_defects)

    def sample_batch(self, step: int, progress: float, rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        self._miner.run_scheduled_search(step, progress)
        replay_count = math.ceil(self._schedule.replay_fraction * self._settings.batch)
        pools = self._data.sample_pools(self._settings, self._settings.batch - replay_count, progress, rng)
        patches = [self._sample_file_patch(pool, step, rng) for pool in pools]
        patches += [self._procedural.sample_patch(step, rng) for _ in range(replay_count)]
        images = np.stack([apply_photometric_jitter(image, rng) for image, _ in patches])
        labels = np.stack([label for _, label in patches]).astype(np.float32) / 255
        return torch.from_numpy(images), torch.from_numpy(labels)

    def _sample_file_patch(
        self, pool: SamplePool, step: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        image, label = self._sampler.sample_patch(self._miner.sample_request(pool, step, rng), rng)
        if pool is not self._data.real or not self._settings.procedural:
            return image, label
        is_defect_free = not label[..., 0].any()
        if is_defect_free and pool.defective_items and rng.random() < self._schedule.paste_probability:
            request = PatchRequest(pool.sample_defective_item(step, rng))
            source_image, source_label = self._sampler.sample_patch(request, rng, centre_on_defect=True)
            paste_defects(image, label, source_image, source_label, rng)
        elif rng.random() < self._schedule.paint_probability:
            image = self._procedural.paint_defects(image, label, rng)
        return image, label
