"""A `SampleSource` that streams generated images through a ring buffer on the training device."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

_CAPACITY_BATCHES = 64
_MAX_SAMPLE_COUNT = 1 << 40
_LOG_GAIN_RANGE = (-0.5, 0.15)
_DIHEDRAL_COUNT = 8


class _GeneratedSamples(Dataset[torch.Tensor]):
    def __init__(self, generate_sample: Callable[[int], np.ndarray]) -> None:
        self._generate_sample = generate_sample

    def __getitem__(self, index: int) -> torch.Tensor:
        return torch.from_numpy(self._generate_sample(index))


def _limit_worker_threads(_worker_index: int) -> None:
    cv2.setNumThreads(0)


class ReplayBuffer:
    """Each step adds `new_count` samples, prefetched by `worker_count` processes, then samples a batch.

    `generate_sample(index)` returns H×W×5 uint8: the RGB image, target and pixel weight. A resumed run continues
    from the sample index of its step, with an empty buffer.
    """

    def __init__(
        self,
        generate_sample: Callable[[int], np.ndarray],
        *,
        batch_size: int,
        new_count: int,
        worker_count: int,
        first_step: int,
        device: torch.device,
    ) -> None:
        indices = range(first_step * new_count, _MAX_SAMPLE_COUNT)
        loader = DataLoader(
            _GeneratedSamples(generate_sample),
            new_count,
            sampler=indices,
            num_workers=worker_count,
            worker_init_fn=_limit_worker_threads,
        )
        self._new_samples: Iterator[torch.Tensor] = iter(loader)
        self._batch_size = batch_size
        self._capacity = _CAPACITY_BATCHES * batch_size // new_count * new_count
        self._buffer = torch.empty((self._capacity, *generate_sample(0).shape), dtype=torch.uint8, device=device)
        self._added_count = 0

    def sample_batch(self, step: int, progress: float, rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        self._add_samples()
        device = self._buffer.device
        indices = torch.randint(min(self._added_count, self._capacity), (self._batch_size,), device=device)
        first_transform = int(rng.integers(_DIHEDRAL_COUNT))
        groups = enumerate(self._buffer[indices].chunk(_DIHEDRAL_COUNT), first_transform)
        samples = torch.cat([_apply_dihedral_transform(group, index) for index, group in groups])
        gains = torch.empty((self._batch_size, 1, 1, 1), device=device).uniform_(*_LOG_GAIN_RANGE).exp()
        images = samples[..., :3].roll(int(rng.integers(3)), 3) * gains
        return images.clamp_(max=255), samples[..., 3:] / 255

    def _add_samples(self) -> None:
        samples = next(self._new_samples)
        start_index = self._added_count % self._capacity
        self._buffer[start_index : start_index + len(samples)] = samples
        self._added_count += len(samples)


def _apply_dihedral_transform(samples: torch.Tensor, index: int) -> torch.Tensor:
    """Return N×H×W×C `samples` under the symmetry of the square that the lowest three bits of `index` select."""
    flipped_samples = samples.flip([axis for axis in (1, 2) if index & axis])
    return flipped_samples.transpose(1, 2) if index & 4 else flipped_samples
