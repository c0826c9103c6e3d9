"""A dataset factory for scratch inspection. Each command has a Python function in a subpackage."""

from scratchforge.runtime.errors import InputError, RunError

__version__ = "0.1.0"
__all__ = ["InputError", "RunError", "__version__"]
