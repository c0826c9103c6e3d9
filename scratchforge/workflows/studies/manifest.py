"""The manifests that identify the output directories of `study` and `demo`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

from scratchforge.runtime.files import read_document
from scratchforge.runtime.manifest import Manifest
from scratchforge.runtime.outputs import lock_output_directory
from scratchforge.workflows.stage_cache import WORK_DIRECTORY, contains_only_stages

STUDY_FILENAME = "study.toml"
DEMO_TITLE = "Scratchforge demo"


class StudyManifest(Manifest):
    """Marks the output directory of `study`."""

    FILENAME: ClassVar[str] = "study.json"
    KIND: ClassVar[str] = "study"


class DemoManifest(StudyManifest):
    """Marks the output directory of `demo`."""

    KIND: ClassVar[str] = "demo"


@contextmanager
def lock_study_directory(directory: Path, manifest_type: type[StudyManifest]) -> Iterator[None]:
    """Lock the output directory of `study` or `demo`, and write its manifest.

    Args:
        directory: The output directory, which must be absent, empty, or an earlier output of the same command.
        manifest_type: The command's manifest class.

    Raises:
        InputError: `directory` holds other files, has a newer format, or is locked by another run.
    """

    def is_command_output(path: Path) -> bool:
        return manifest_type.exists_in(path) or _is_format_1_output(path, manifest_type)

    with lock_output_directory(directory, is_command_output):
        if manifest_type.exists_in(directory):
            manifest_type.read(directory)
        else:
            manifest_type().write(directory)
        yield


def _is_format_1_output(directory: Path, manifest_type: type[StudyManifest]) -> bool:
    """Return whether `directory` is a format 1 output, which has stage directories and `study.toml` but no manifest."""
    work_directory = directory / WORK_DIRECTORY
    if (directory / StudyManifest.FILENAME).exists() or not contains_only_stages(work_directory):
        return False
    study_path = directory / STUDY_FILENAME
    if not study_path.exists():
        # A run that was interrupted before it trained its first arm may have written only the work directory.
        return list(directory.glob("[!.]*")) == [work_directory]
    if not any(work_directory.glob("[!.]*")):
        return False
    is_demo = read_document(study_path).get("title") == DEMO_TITLE
    return is_demo == (manifest_type is DemoManifest)
