"""The NVIDIA GPUs that this process may use, queried without creating a CUDA context."""

import itertools
import os
import subprocess
from typing import NamedTuple

# A GPU with less free memory counts as full: a CUDA context and one small network or scene need about this much.
MIN_FREE_GPU_BYTES = 1 << 30
_QUERY_COMMAND = ("nvidia-smi", "--query-gpu=index,uuid,memory.free", "--format=csv,noheader,nounits")
_QUERY_TIMEOUT_S = 20


class Gpu(NamedTuple):
    identifier: str  # A value for CUDA_VISIBLE_DEVICES that selects only this GPU.
    is_full: bool


def list_gpus() -> list[Gpu]:
    """Return the GPUs that CUDA_VISIBLE_DEVICES permits. The list is empty without a working NVIDIA driver."""
    try:
        query_result = subprocess.run(
            _QUERY_COMMAND, capture_output=True, text=True, check=True, timeout=_QUERY_TIMEOUT_S
        )
    except (OSError, subprocess.SubprocessError):
        return []
    gpu_by_index = {}
    for line in query_result.stdout.splitlines():
        fields = line.split(", ")
        if len(fields) == 3:
            index, uuid, free_mib = fields
            # nvidia-smi reports "[N/A]" for unified memory.
            is_full = free_mib.isdigit() and int(free_mib) << 20 < MIN_FREE_GPU_BYTES
            gpu_by_index[index] = Gpu(uuid, is_full)
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible_devices is None:
        return list(gpu_by_index.values())
    gpus = (_find_gpu(identifier.strip(), gpu_by_index) for identifier in visible_devices.split(","))
    # CUDA ignores the first invalid entry, such as -1, and all that follow it.
    return [gpu for gpu in itertools.takewhile(bool, gpus) if gpu]


def _find_gpu(identifier: str, gpu_by_index: dict[str, Gpu]) -> Gpu | None:
    """Look up one entry of CUDA_VISIBLE_DEVICES: an index, a UUID prefix or a MIG instance."""
    if identifier.startswith("MIG-"):
        return Gpu(identifier, is_full=False)
    for index, gpu in gpu_by_index.items():
        if identifier == index or (identifier.startswith("GPU-") and gpu.identifier.startswith(identifier)):
            return Gpu(identifier, gpu.is_full)
    return None
