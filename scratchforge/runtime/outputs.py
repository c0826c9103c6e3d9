"""Overwrite protection for `--out` paths: a command replaces only the output of the same command."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from scratchforge.runtime.errors import InputError

# A predicate that returns whether the command wrote a path. ValueError (including InputError) and OSError are treated
# as False.
OutputCheck = Callable[[Path], bool]
_LOCK_FILENAME = ".lock"


def _run_output_check(path: Path, is_previous_output: OutputCheck) -> bool:
    try:
        return is_previous_output(path)
    except (ValueError, OSError):
        return False


def _has_visible_entries(directory: Path) -> bool:
    return directory.is_dir() and any(not path.name.startswith(".") for path in directory.iterdir())


@contextmanager
def lock_output_directory(directory: Path, is_previous_output: OutputCheck) -> Iterator[None]:
    """Create `directory` if necessary, and hold its lock.

    Args:
        directory: A path that is absent, empty except for hidden files, or a previous output of this command.
        is_previous_output: The predicate for a previous output, usually `Manifest.exists_in` of a subclass.

    Raises:
        InputError: The directory holds other files, is locked by another run, or is not writable.
    """
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory}: is a file; expected a directory")
    if _has_visible_entries(directory) and not _run_output_check(directory, is_previous_output):
        raise InputError(
            f"{directory}: holds other files, which this command did not write; choose a new or empty directory"
        )
    lock = FileLock(directory / _LOCK_FILENAME, timeout=0)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise InputError(f"{directory}: another run is writing to it") from error
    except OSError as error:
        raise InputError(f"{directory}: cannot be written: {error.strerror}") from error
    try:
        yield
    finally:
        lock.release()


def remove_outputs(directory: Path, patterns: Iterable[str]) -> None:
    """Delete the files in `directory` that match the glob `patterns`. Call it only while `directory` is locked."""
    for pattern in patterns:
        for path in list(directory.glob(pattern)):
            if not path.is_dir():
                path.unlink()


def require_replaceable_file(path: Path, is_previous_output: OutputCheck, companions: Iterable[Path] = ()) -> None:
    """Check that writing `path` and its companion files replaces only an earlier output of the same command.

    Args:
        path: The output file, which must be absent, empty, or a previous output.
        is_previous_output: The predicate that identifies a previous output by its content.
        companions: Files written with `path`, such as a plot. They may exist only beside an earlier output.

    Raises:
        InputError: `path` is a directory, or it or a companion was not written by this command.
    """
    if path.is_dir():
        raise InputError(f"{path}: is a directory; expected a file name")
    if path.is_file() and _run_output_check(path, is_previous_output):
        return
    for output_path in (path, *companions):
        is_empty_file = output_path.is_file() and output_path.stat().st_size == 0
        if os.path.lexists(output_path) and not is_empty_file:
            raise InputError(
                f"{output_path}: exists, and this command did not write it; choose another name, or delete the file"
            )
