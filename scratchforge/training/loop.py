"""The optimisation loop of the segmenter and the diffusion model: schedule, weight averaging and checkpoints."""

import copy
import json
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from scratchforge.runtime.errors import InputError, RunError
from scratchforge.runtime.files import write_bytes
from scratchforge.runtime.log import logger
from scratchforge.runtime.progress import report_progress
from scratchforge.training.cuda_graph import TrainStep

_CHECKPOINT_INTERVAL_S = 60
_WARM_UP_FRACTION = 0.05  # Fraction of the budget.
_INITIAL_WARM_UP_FACTOR = 0.1
_SEED_STRIDE = 1_000_003  # This stride separates the per-step seeds of runs with different seeds.
_AVERAGING_DIVISOR = 10  # The moving average spans about the last 1/10 of the steps so far.
_MAX_AVERAGING_DECAY = 0.999
# Key prefixes in a checkpoint. The prefix of an optimiser state is the index of its parameter.
_NETWORK_PREFIX, _AVERAGED_NETWORK_PREFIX = "live", "averaged"


def serialize_weights(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    """Return `tensors` in the safetensors format."""
    return save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, metadata)


def _list_float_tensors(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]


class TrainingLoop:
    """AdamW with warm-up and a cosine schedule, and an exponential moving average of the weights.

    Args:
        network: The module to train, already on its device.
        checkpoint: The checkpoint's path. If the file exists, training resumes from it.
        learning_rate: The peak learning rate.
        steps: The budget in steps. If None, `minutes` applies.
        minutes: The budget in minutes, which includes the previous runs in the checkpoint.
        seed: The base seed, which is combined with the step number to seed torch before each step.

    Attributes:
        averaged_network: A copy of `network` in evaluation mode, with the averaged weights and buffers.
        step: The number of completed steps.
        log: JSON-compatible values that are saved in the checkpoint. "loss" has each step's loss; callers add keys.
        previous_runs_s: The training time of the previous runs in the checkpoint.

    Raises:
        InputError: The checkpoint is corrupt or belongs to another network.
    """

    def __init__(
        self,
        network: nn.Module,
        checkpoint: Path,
        *,
        learning_rate: float,
        steps: int | None,
        minutes: float | None,
        seed: int,
    ) -> None:
        self.network = network
        self.checkpoint = checkpoint
        self.learning_rate = learning_rate
        self.steps = steps
        self.minutes = minutes
        self.seed = seed
        self.averaged_network = copy.deepcopy(network).eval().requires_grad_(False)
        self.optimizer = torch.optim.AdamW(network.parameters(), learning_rate, fused=True)
        self.step = 0
        self.seconds = 0.0
        self.log: dict[str, Any] = {"loss": []}
        self._pending_loss: Tensor | None = None
        if checkpoint.exists():
            try:
                self._load_checkpoint()
            except (SafetensorError, RuntimeError, KeyError, ValueError, TypeError) as error:
                raise InputError(f"{checkpoint}: cannot be loaded ({error}); delete it to train from step 0") from error
            logger.info(f"Resuming from step {self.step}")
        self.previous_runs_s = self.seconds

    @property
    def progress(self) -> float:
        """The fraction of the budget that is consumed."""
        fraction = self.step / self.steps if self.steps else self.seconds / 60 / (self.minutes or 1)
        return min(1.0, fraction)

    def run(
        self, label: str, sample_batch: Callable[[int], Sequence[Tensor]], compute_loss: Callable[..., Tensor]
    ) -> Iterator[None]:
        """Train until the budget is exhausted, yielding after each step. The caller's time counts against the budget.

        Args:
            label: The label of the progress bar.
            sample_batch: A function that returns the batch tensors of a step number.
            compute_loss: A function that returns the loss of the batch tensors; see `TrainStep` for its constraints.

        Raises:
            RunError: A loss is not finite.
        """
        # AveragedModel would traverse both modules at every step, which is slow relative to a CUDA graph replay.
        weights = _list_float_tensors(self.network)
        averaged_weights = _list_float_tensors(self.averaged_network)
        train_step = TrainStep(self.network.train(), compute_loss)
        start_time = None
        last_checkpoint_s = self.seconds
        with report_progress(label) as update_progress:
            while self.progress < 1:
                torch.manual_seed(self.seed * _SEED_STRIDE + self.step)
                self.optimizer.param_groups[0]["lr"] = self._compute_learning_rate()
                batch = sample_batch(self.step)
                # The loss is read after `sample_batch`, so that sampling overlaps the previous step on a GPU.
                self._record_pending_loss()
                self._pending_loss = train_step(batch)
                self.optimizer.step()
                self.step += 1
                update_average = get_ema_multi_avg_fn(self._compute_averaging_decay())
                update_average(averaged_weights, weights, self.step)
                if start_time is None:  # The first step is not timed: a GPU can spend 10 s of it loading kernels.
                    start_time = time.monotonic() - self.seconds
                self.seconds = time.monotonic() - start_time
                update_progress(self.progress)
                yield
                if self.seconds - last_checkpoint_s > _CHECKPOINT_INTERVAL_S:
                    last_checkpoint_s = self.seconds
                    self.save()
        self._record_pending_loss()

    def save(self) -> None:
        """Write the checkpoint. Raises RunError instead if the last loss is not finite."""
        self._record_pending_loss()
        state_by_prefix = {
            _NETWORK_PREFIX: self.network.state_dict(),
            _AVERAGED_NETWORK_PREFIX: self.averaged_network.state_dict(),
            **self.optimizer.state_dict()["state"],
        }
        tensors = {
            f"{prefix}/{name}": tensor for prefix, state in state_by_prefix.items() for name, tensor in state.items()
        }
        metadata = {"state": json.dumps([self.step, self.seconds, self.log])}
        write_bytes(self.checkpoint, serialize_weights(tensors, metadata))

    def _compute_learning_rate(self) -> float:
        warm_up_factor = min(1.0, _INITIAL_WARM_UP_FACTOR + self.progress / _WARM_UP_FRACTION)
        cosine_factor = (1 + math.cos(math.pi * self.progress)) / 2
        return self.learning_rate * warm_up_factor * cosine_factor

    def _compute_averaging_decay(self) -> float:
        """Return a decay that is 0 after the first step, and grows with the step count."""
        update_weight = _AVERAGING_DIVISOR / (self.step - 1 + _AVERAGING_DIVISOR)
        return min(_MAX_AVERAGING_DECAY, 1 - update_weight)

    def _record_pending_loss(self) -> None:
        """Append the last step's loss to the log. Reading the loss synchronizes with the GPU."""
        if self._pending_loss is None:
            return
        loss = self._pending_loss.item()
        self._pending_loss = None
        if not math.isfinite(loss):
            raise RunError(f"training diverged at step {self.step}; lower the learning rate")
        self.log["loss"].append(round(loss, 5))

    def _load_checkpoint(self) -> None:
        state_by_prefix: dict[str, dict[str, Tensor]] = {}
        for key, tensor in load_file(self.checkpoint).items():
            prefix, name = key.split("/")
            state_by_prefix.setdefault(prefix, {})[name] = tensor
        self.network.load_state_dict(state_by_prefix.pop(_NETWORK_PREFIX))
        self.averaged_network.load_state_dict(state_by_prefix.pop(_AVERAGED_NETWORK_PREFIX))
        parameters = list(self.network.parameters())
        for index, state in state_by_prefix.items():
            parameter = parameters[int(index)]
            # The fused optimiser needs its moments in the same memory layout as the parameter.
            self.optimizer.state[parameter] = {
                name: tensor.to(parameter.device) if name == "step" else torch.empty_like(parameter).copy_(tensor)
                for name, tensor in state.items()
            }
        with safe_open(self.checkpoint, "pt") as file:
            self.step, self.seconds, self.log = json.loads(file.metadata()["state"])
