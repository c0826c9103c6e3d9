"""`doctor`: checks of the environment, each with the fix if it fails."""

import json
import platform
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from importlib.metadata import PackageNotFoundError, requires, version
from typing import Literal

import psutil
from packaging.requirements import Requirement

from scratchforge.render.environment import PYTHON_SUPPORTS_BPY, require_bpy, require_system_libraries
from scratchforge.runtime.errors import RunError
from scratchforge.runtime.extras import EXTRAS, require_extra
from scratchforge.runtime.resources import get_core_count

# Each probe script assigns `device_name`. It runs in a subprocess, because a broken installation can crash Python.
_TORCH_PROBE = """
from scratchforge.training.devices import describe_device, select_device
import diffusers, segmentation_models_pytorch
device_name = describe_device(select_device("auto"))
"""
_CYCLES_PROBE = """
from scratchforge.render.generator import get_blender_session
device_name = get_blender_session("auto").device
"""
# Prints `device_name` as a JSON string on a line of its own, which distinguishes it from the libraries' messages.
_PROBE_EPILOGUE = """
import json, sys
print("\\n" + json.dumps(device_name), file=sys.stderr)
"""
_BYTES_PER_GB = 1e9


@dataclass(frozen=True)
class Check:
    """The result of one check.

    Attributes:
        name: The component that was checked.
        status: "ok"; "absent" if an optional component is unavailable; "broken" if a required component fails.
        detail: The component's version or device if `status` is "ok", and otherwise the cause and its fix.
    """

    name: str
    status: Literal["ok", "absent", "broken"]
    detail: str


def doctor() -> list[Check]:
    """Check Python, the CPU and memory, package versions, system libraries, bpy, torch and the extras.

    Returns:
        A `Check` for each component, in the listed order.
    """
    checks = [
        ("Python", platform.python_version, True),
        ("machine", _describe_machine, True),
        ("packages", _check_packages, True),
        ("system libraries", _check_system_libraries, PYTHON_SUPPORTS_BPY),
        ("bpy", _check_blender, PYTHON_SUPPORTS_BPY),
        ("torch", _check_torch, True),
    ]
    checks += [(f"extra {name}", partial(_check_extra, name), False) for name in EXTRAS]
    with ThreadPoolExecutor() as executor:
        futures = [
            executor.submit(_run_check, name, check_function, is_required)
            for name, check_function, is_required in checks
        ]
    return [future.result() for future in futures]


def _run_check(name: str, check_function: Callable[[], str], is_required: bool) -> Check:
    try:
        return Check(name, "ok", check_function())
    except (RunError, PackageNotFoundError) as error:
        return Check(name, "broken" if is_required else "absent", str(error))


def _describe_machine() -> str:
    available_gb = psutil.virtual_memory().available / _BYTES_PER_GB
    return f"{get_core_count()} cores, {available_gb:.0f} GB of memory available"


def _check_system_libraries() -> str:
    require_system_libraries()
    return "all of Blender's dependencies are installed"


def _check_extra(name: str) -> str:
    require_extra(name)
    purpose = EXTRAS[name][0]
    return f"for {purpose}"


def _check_blender() -> str:
    require_bpy()
    return f"{version('bpy')}, with Cycles on {_probe_device(_CYCLES_PROBE)}"


def _check_torch() -> str:
    return f"{version('torch')}, on {_probe_device(_TORCH_PROBE)}"


def _check_packages() -> str:
    """Check the requirements of Scratchforge and of bpy, which installing another package can violate."""
    requirements = _list_requirements("scratchforge")
    if any(requirement.name == "bpy" and _is_satisfied(requirement) for requirement in requirements):
        requirements += _list_requirements("bpy")
    unsatisfied_requirements = [requirement for requirement in requirements if not _is_satisfied(requirement)]
    if unsatisfied_requirements:
        pip_arguments = " ".join(
            f"'{requirement.name}{requirement.specifier}'" for requirement in unsatisfied_requirements
        )
        raise RunError(f"packages are missing or have incompatible versions; run: pip install {pip_arguments}")
    return "all requirements are satisfied"


def _list_requirements(package: str) -> list[Requirement]:
    """Return the requirements of `package` that apply to this interpreter, without those of its extras."""
    requirements = [Requirement(line) for line in requires(package) or ()]
    return [
        requirement
        for requirement in requirements
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""})
    ]


def _is_satisfied(requirement: Requirement) -> bool:
    try:
        installed_version = version(requirement.name)
    except PackageNotFoundError:
        return False
    return requirement.specifier.contains(installed_version, prereleases=True)


def _probe_device(script: str) -> str:
    """Run a probe script in a subprocess, and return the `device_name` that it assigns."""
    command = [sys.executable, "-P", "-c", script + _PROBE_EPILOGUE]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    stderr_lines = process.stderr.strip().splitlines()
    if process.returncode:
        cause = stderr_lines[-1] if stderr_lines else f"exit status {process.returncode}"
        raise RunError(f"failed to load ({cause}); fix the failed checks above, or reinstall in a new environment")
    json_lines = [line for line in stderr_lines if line.startswith('"')]
    return str(json.loads(json_lines[-1]))
