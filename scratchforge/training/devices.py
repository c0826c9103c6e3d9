"""Selection of torch's device and precision."""

from contextlib import AbstractContextManager
from typing import Any

import torch

from scratchforge.runtime.errors import InputError
from scratchforge.runtime.gpus import MIN_FREE_GPU_BYTES
from scratchforge.runtime.log import logger
from scratchforge.runtime.resources import enable_malloc_reuse, get_core_count


def select_device(requested: str) -> torch.device:
    """Return the device for a `--device` value, and limit torch's threads to the available cores.

    Args:
        requested: "cpu", "gpu", or "auto", which selects CUDA unless there is no GPU or its memory is full.

    Raises:
        InputError: `requested` is unknown, or is "gpu" on a machine without CUDA.
    """
    if requested not in ("auto", "cpu", "gpu"):
        raise InputError(f"device: expected auto, cpu or gpu, not {requested!r}")
    if requested == "gpu" and not torch.cuda.is_available():
        raise InputError("device: gpu was requested, but torch finds no CUDA device; use --device cpu")
    enable_malloc_reuse()
    if torch.get_num_threads() > get_core_count():  # torch ignores cgroup quotas.
        torch.set_num_threads(get_core_count())
    if requested == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    if requested == "auto" and _is_gpu_full():
        logger.warning("The GPU's memory is full; using the CPU")
        return torch.device("cpu")
    return torch.device("cuda")


def _is_gpu_full() -> bool:
    try:
        free_bytes, _ = torch.cuda.mem_get_info()
    except RuntimeError:  # The memory is insufficient for a CUDA context, or another process has exclusive access.
        return True
    return free_bytes + torch.cuda.memory_reserved() < MIN_FREE_GPU_BYTES


def has_bf16(device: torch.device) -> bool:
    """Return whether `device` computes bf16 in hardware. Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def use_mixed_precision(device: torch.device) -> AbstractContextManager[Any]:
    """Return an autocast context, which is enabled if `device` has bf16."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bf16(device))


def describe_device(device: torch.device) -> str:
    """Return the device's name and precision, such as "CPU, fp32"."""
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    precision = "bf16" if has_bf16(device) else "fp32"
    return f"{name}, {precision}"
