"""Device selection. The GPUs are fakes, listed through Cycles' real add-on preferences."""

from types import SimpleNamespace

import pytest

from scratchforge import InputError, RunError
from scratchforge.render.blender.devices import DeviceSelector
from scratchforge.render.generator import get_blender_session

OUT_OF_MEMORY = RuntimeError("Error: System is out of GPU memory\n")


def create_device_info(name, backend, *, supports_denoising=True, has_current_driver=True):
    """Return a device in the layout of `_cycles.available_devices`."""
    identifier = f"{backend}_{name}"
    return name, backend, identifier, False, False, supports_denoising, False, True, has_current_driver, False


NVIDIA_GPU = [create_device_info("RTX", "CUDA"), create_device_info("RTX", "OPTIX")]
OUTDATED_GPU = [create_device_info("GTX", backend, has_current_driver=False) for backend in ("CUDA", "OPTIX")]


@pytest.fixture
def preferences():
    get_blender_session("cpu")
    import bpy

    cycles_preferences = bpy.context.preferences.addons["cycles"].preferences
    yield cycles_preferences
    cycles_preferences.compute_device_type = "NONE"
    cycles_preferences.devices.clear()


@pytest.fixture
def scene_settings():
    return SimpleNamespace(device="CPU", denoising_use_gpu=False)


@pytest.fixture
def create_selector(preferences, scene_settings, monkeypatch):
    import _cycles

    def build_selector(gpus, requested_device):
        def list_available_devices(backend):
            return [device for device in gpus if device[1] == backend] + [create_device_info("Host", "CPU")]

        monkeypatch.setattr(_cycles, "available_devices", list_available_devices)
        return DeviceSelector(preferences, scene_settings, requested_device)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return build_selector


@pytest.fixture
def render_with_failures(preferences):
    def run_fake_render(selector, failing_backends):
        """Run a fake render that fails on `failing_backends`, and return the backend of each attempt."""
        attempted_backends = []

        def attempt_render():
            attempted_backends.append(preferences.compute_device_type)
            if preferences.compute_device_type in failing_backends:
                raise OUT_OF_MEMORY

        selector.run_with_fallback(attempt_render)
        return attempted_backends

    return run_fake_render


def test_optix_is_preferred_with_gpu_denoising(create_selector, preferences, scene_settings):
    assert create_selector(NVIDIA_GPU, "auto").description == "RTX (OPTIX)"
    assert preferences.compute_device_type == "OPTIX"
    assert (scene_settings.device, scene_settings.denoising_use_gpu) == ("GPU", True)


def test_cuda_is_used_without_optix(create_selector, scene_settings):
    gpus = [create_device_info("Tesla", "CUDA", supports_denoising=False)]
    assert create_selector(gpus, "gpu").description == "Tesla (CUDA)"
    assert (scene_settings.device, scene_settings.denoising_use_gpu) == ("GPU", False)


def test_only_first_usable_gpu_is_enabled(create_selector, preferences):
    create_selector([*OUTDATED_GPU, *NVIDIA_GPU, create_device_info("Second", "OPTIX")], "auto")
    assert [device.id for device in preferences.devices if device.use] == ["OPTIX_RTX"]


def test_outdated_driver_is_error_for_gpu(create_selector):
    with pytest.raises(InputError, match="the driver of GTX is too old"):
        create_selector(OUTDATED_GPU, "gpu")


def test_outdated_driver_is_reported_for_auto(create_selector, scene_settings):
    assert create_selector(OUTDATED_GPU, "auto").description.startswith("CPU (the driver of GTX is too old")
    assert scene_settings.device == "CPU"


@pytest.mark.parametrize(("gpus", "requested_device"), [(NVIDIA_GPU, "cpu"), ([], "auto")])
def test_cpu_is_used_when_requested_or_without_gpu(create_selector, scene_settings, gpus, requested_device):
    assert create_selector(gpus, requested_device).description == "CPU"
    assert scene_settings.device == "CPU"


@pytest.mark.parametrize("visible_devices", ["", "-1"])
def test_cuda_visible_devices_can_hide_every_backend(create_selector, monkeypatch, visible_devices):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
    gpus = [*NVIDIA_GPU, create_device_info("Arc", "ONEAPI")]
    assert create_selector(gpus, "auto").description == "CPU"
    with pytest.raises(InputError, match="no GPU is usable"):
        create_selector(gpus, "gpu")


def test_optix_failure_falls_back_to_cuda(create_selector, render_with_failures):
    selector = create_selector(NVIDIA_GPU, "gpu")
    assert render_with_failures(selector, {"OPTIX"}) == ["OPTIX", "CUDA"]
    assert selector.description == "RTX (CUDA)"


def test_auto_falls_back_to_cpu_when_gpu_memory_is_full(create_selector, render_with_failures, scene_settings):
    selector = create_selector(NVIDIA_GPU, "auto")
    assert render_with_failures(selector, {"OPTIX", "CUDA"}) == ["OPTIX", "CUDA", "NONE"]
    assert render_with_failures(selector, {"OPTIX", "CUDA"}) == ["NONE"]
    assert selector.description == "CPU (RTX (CUDA) failed: System is out of GPU memory)"
    assert (scene_settings.device, scene_settings.denoising_use_gpu) == ("CPU", False)


def test_gpu_never_falls_back_to_cpu(create_selector, render_with_failures):
    outdated_integrated_gpu = create_device_info("Arc", "ONEAPI", has_current_driver=False)
    selector = create_selector([*NVIDIA_GPU, outdated_integrated_gpu], "gpu")
    with pytest.raises(RunError, match="out of GPU memory; use --device auto"):
        render_with_failures(selector, {"OPTIX", "CUDA"})
    assert render_with_failures(selector, set()) == ["OPTIX"]
