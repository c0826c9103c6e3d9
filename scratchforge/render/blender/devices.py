"""Selection of the device on which Cycles renders, with a fallback when rendering fails."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from scratchforge.runtime.errors import InputError, RunError

if TYPE_CHECKING:
    import bpy

_BACKEND_PRIORITY = ("OPTIX", "CUDA", "HIP", "METAL", "ONEAPI")
_NO_VISIBLE_DEVICES = ("", "-1")  # Values of CUDA_VISIBLE_DEVICES that hide every GPU.


class DeviceSelector:
    """Configures Cycles to use one GPU, through the first usable backend, or the CPU.

    The process pool assigns a GPU to each worker through CUDA_VISIBLE_DEVICES, which the driver applies to the
    devices that Cycles lists.

    Attributes:
        description: The active device, such as "NVIDIA L4 (OPTIX)". After a fallback to the CPU, it gives the cause.
    """

    def __init__(
        self, preferences: bpy.types.AddonPreferences, scene_settings: bpy.types.PropertyGroup, requested_device: str
    ) -> None:
        """Activate the preferred device.

        Args:
            preferences: The preferences of the Cycles add-on.
            scene_settings: The scene's Cycles settings.
            requested_device: "auto", "cpu" or "gpu". Only "auto" falls back from a GPU to the CPU.

        Raises:
            InputError: If `requested_device` is "gpu" and Cycles has no usable GPU.
        """
        self._preferences = preferences
        self._scene_settings = scene_settings
        self._requires_gpu = requested_device == "gpu"
        self._untried_backends = [] if requested_device == "cpu" else _list_backends(preferences)
        self._gpu_error: str | None = None
        self.description = "CPU"
        if self._activate_next_gpu():
            return
        if self._requires_gpu:
            cause = self._gpu_error or "Cycles lists no GPU"
            raise InputError(f"device is 'gpu', but no GPU is usable ({cause}); use --device cpu")
        self._activate_cpu()

    def run_with_fallback(self, render: Callable[[], object]) -> None:
        """Call `render`, and repeat it on the next backend or the CPU if it fails on a GPU.

        Args:
            render: A callable that runs Cycles and raises RuntimeError on a device error, such as out of memory.

        Raises:
            RunError: If a GPU is required and `render` fails on every backend.
        """
        while self._scene_settings.device == "GPU":
            try:
                render()
                return
            except RuntimeError as error:
                self._gpu_error = f"{self.description} failed: {str(error).removeprefix('Error: ').strip()}"
                if self._activate_next_gpu():
                    continue
                if self._requires_gpu:
                    # The next call starts again from the preferred backend, as the failure may be transient.
                    self._untried_backends = _list_backends(self._preferences)
                    self._activate_next_gpu()
                    raise RunError(f"{self._gpu_error}; use --device auto or --device cpu") from error
                self._activate_cpu()
        render()

    def _activate_next_gpu(self) -> bool:
        """Activate the first usable GPU of the untried backends, and return whether there is one."""
        while self._untried_backends:
            backend = self._untried_backends.pop(0)
            gpus = [device for device in self._preferences.get_devices_for_type(backend) if device.type == backend]
            for gpu in gpus:
                self._preferences.compute_device_type = backend
                for device in self._preferences.devices:
                    device.use = device.id == gpu.id
                # Cycles lists a GPU whose driver is too old, but excludes it from this count and renders on the CPU.
                if self._preferences.get_num_gpu_devices():
                    self._scene_settings.device = "GPU"
                    self._scene_settings.denoising_use_gpu = self._preferences.has_oidn_gpu_devices()
                    self.description = f"{gpu.name} ({backend})"
                    return True
                self._gpu_error = self._gpu_error or f"the driver of {gpu.name} is too old for this version of Cycles"
        return False

    def _activate_cpu(self) -> None:
        self._preferences.compute_device_type = "NONE"
        self._scene_settings.device = "CPU"
        self._scene_settings.denoising_use_gpu = False
        self.description = f"CPU ({self._gpu_error})" if self._gpu_error else "CPU"


def _list_backends(preferences: bpy.types.AddonPreferences) -> list[str]:
    """Return the GPU backends of this build in priority order, or none if CUDA_VISIBLE_DEVICES hides all GPUs."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in _NO_VISIBLE_DEVICES:
        return []
    available_backends = {identifier for identifier, *_ in preferences.get_device_types(None)}
    return [backend for backend in _BACKEND_PRIORITY if backend in available_backends]
