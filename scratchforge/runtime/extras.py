"""The package's optional dependency groups."""

import importlib.util

from scratchforge.runtime.errors import RunError

# Maps the name of an extra to its purpose and to a module that is importable if the extra is installed.
EXTRAS = {
    "cluster": ("running on a cluster", "distributed"),
    "onnx": ("ONNX export", "onnxscript"),
    "step": ("reading STEP files", "cascadio"),
}


def require_extra(name: str, error_type: type[Exception] = RunError, subject: object = None) -> None:
    """Raise `error_type` with the install command unless the extra `name` is installed.

    Args:
        name: A key of `EXTRAS`.
        error_type: The exception class to raise.
        subject: The input that requires the extra, such as a path. It is the prefix of the error message.
    """
    purpose, module = EXTRAS[name]
    if not importlib.util.find_spec(module):
        prefix = f"{subject}: " if subject else ""
        raise error_type(f"{prefix}{purpose} needs an extra; run: pip install 'scratchforge[{name}]'")
