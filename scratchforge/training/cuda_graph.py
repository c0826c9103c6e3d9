"""The forward and backward pass of one batch. On a GPU it is replayed from a CUDA graph.

The networks are small, so the kernel launch overhead of a step exceeds its execution time.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

_WARM_UP_STEPS = 3  # Eager steps before the capture, because cuDNN cannot select its kernels inside a graph.
_MAX_GRADIENT_NORM = 1.0


class TrainStep:
    """A callable that computes a batch's loss and clipped gradients.

    Args:
        network: The module whose parameters receive the gradients.
        compute_loss: A function that returns the loss of a batch's tensors. It must not read tensor values in Python,
            and every batch must have the same shapes.
    """

    def __init__(self, network: torch.nn.Module, compute_loss: Callable[..., Tensor]) -> None:
        self._network = network
        self._compute_loss = compute_loss
        self._device = next(network.parameters()).device
        self._eager_step_count = 0
        # The captured graph, its static inputs and its static loss.
        self._capture: tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor] | None = None
        self._stream = torch.cuda.Stream() if self._device.type == "cuda" else None

    def __call__(self, batch: Sequence[Tensor]) -> Tensor:
        """Store the gradients in the parameters, and return the loss. The next call may overwrite that tensor."""
        if self._stream is None:
            return self._compute_gradients(batch)
        if self._capture is None:
            inputs = [tensor.to(self._device) for tensor in batch]
            if self._eager_step_count < _WARM_UP_STEPS:
                self._eager_step_count += 1
                torch.cuda.synchronize()
                with torch.cuda.stream(self._stream):
                    loss = self._compute_gradients(inputs)
                torch.cuda.synchronize()
                return loss
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=self._stream):
                self._capture = graph, inputs, self._compute_gradients(inputs)
        graph, static_inputs, static_loss = self._capture
        for static_input, tensor in zip(static_inputs, batch, strict=True):
            static_input.copy_(tensor)
        graph.replay()
        return static_loss

    def _compute_gradients(self, batch: Sequence[Tensor]) -> Tensor:
        self._network.zero_grad()
        loss = self._compute_loss(*batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), _MAX_GRADIENT_NORM, foreach=True)
        return loss.detach()
