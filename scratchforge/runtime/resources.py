"""The cores, memory and GPUs available to this process, and the worker counts that fit them."""

import ctypes
import gc
import math
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

import psutil
from pydantic import Field

from scratchforge.runtime import cgroups
from scratchforge.runtime.config import Positive, Settings
from scratchforge.runtime.gpus import list_gpus
from scratchforge.runtime.log import logger

_USABLE_MEMORY_FRACTION = 0.7
_WORKERS_PER_GPU = 2  # One worker prepares a sample on the CPU while the other uses the GPU.
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # mallopt parameters, from glibc's malloc.h
_TRIM_THRESHOLD_BYTES = 1 << 30


def get_core_count() -> int:
    """Return the number of cores that the CPU affinity and the cgroup quota permit."""
    affinity_count = os.process_cpu_count() or 1
    return math.ceil(min(affinity_count, cgroups.read_cpu_limit()))


def get_available_memory() -> int:
    """Return the bytes that can be allocated without swapping or exceeding a cgroup limit."""
    return int(min(psutil.virtual_memory().available, cgroups.read_available_memory()))


class ExecutionConfig(Settings):
    """The device, workers and time limit of a generation job. No field affects the content of a sample."""

    device: Literal["auto", "cpu", "gpu"] = "auto"
    workers: Annotated[int, Field(ge=1, le=1024)] | None = None
    cluster: Annotated[str, Field(min_length=1)] | None = None  # The address of a Dask scheduler.
    minutes: Positive | None = None  # Time limit, after which the job returns the samples written so far.

    def get_worker_count(self, memory_per_worker_gb: float) -> int:
        """Return `workers` if it is set.

        The default is one worker per core or two per GPU, limited by the available memory.
        """
        if self.workers:
            return self.workers
        worker_limits = [
            get_core_count(),
            int(_USABLE_MEMORY_FRACTION * get_available_memory() / 1e9 / memory_per_worker_gb),
        ]
        gpu_count = 0 if self.device == "cpu" else sum(not gpu.is_full for gpu in list_gpus())
        if gpu_count or self.device == "gpu":
            worker_limits.append(_WORKERS_PER_GPU * max(1, gpu_count))
        return max(1, min(worker_limits))

    def select_gpus(self) -> list[str]:
        """Return the values of CUDA_VISIBLE_DEVICES to assign to workers round-robin.

        The list is empty if workers inherit the variable. It is `[""]`, which hides all GPUs, if `device` is "auto" and
        every GPU is full.
        """
        gpus = [] if self.device == "cpu" else list_gpus()
        free_gpus = [gpu for gpu in gpus if not gpu.is_full]
        if gpus and not free_gpus and self.device == "auto":
            logger.warning("Every GPU's memory is full; using the CPU")
            return [""]
        return [gpu.identifier for gpu in free_gpus or gpus]


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable the cyclic garbage collector, which would repeatedly scan a growing set of long-lived objects."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def enable_malloc_reuse() -> None:
    """Make glibc reuse freed large blocks. By default it maps and page-faults every large allocation."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, _TRIM_THRESHOLD_BYTES)
