"""Checks that Blender can be imported, without importing it. Each error gives the command that fixes it."""

import ctypes
import importlib.util
import sys

from scratchforge.runtime.errors import RunError

PYTHON_SUPPORTS_BPY = sys.version_info[:2] == (3, 13)
# The Debian package of each shared library that bpy links against.
_DEBIAN_PACKAGES = {
    "libX11.so.6": "libx11-6",
    "libXrender.so.1": "libxrender1",
    "libXfixes.so.3": "libxfixes3",
    "libXi.so.6": "libxi6",
    "libxkbcommon.so.0": "libxkbcommon0",
    "libSM.so.6": "libsm6",
    "libGL.so.1": "libgl1",
}


def require_bpy() -> None:
    """Raise `RunError` unless the bpy package is installed."""
    if importlib.util.find_spec("bpy"):
        return
    if not PYTHON_SUPPORTS_BPY:
        raise RunError(
            f"rendering needs Python 3.13, the only version that Blender's bpy is built for; got "
            f"{sys.version.split()[0]}. Install Scratchforge under 3.13; in a clone, run: make clean install"
        )
    raise RunError(f"bpy is not installed. Run: {sys.executable} -m pip install 'bpy<5.4'")


def require_system_libraries() -> None:
    """On Linux, raise `RunError` unless every shared library that bpy links against can be loaded."""
    if sys.platform != "linux":
        return
    missing_libraries = [name for name in _DEBIAN_PACKAGES if not _can_load_library(name)]
    if missing_libraries:
        packages = " ".join(_DEBIAN_PACKAGES[name] for name in missing_libraries)
        raise RunError(
            f"Blender needs {', '.join(missing_libraries)}. On Debian or Ubuntu run: sudo apt-get install -y {packages}"
        )


def require_blender() -> None:
    """Raise `RunError` unless bpy and its system libraries are installed."""
    require_bpy()
    require_system_libraries()


def _can_load_library(name: str) -> bool:
    try:
        ctypes.CDLL(name)
    except OSError:
        return False
    return True
