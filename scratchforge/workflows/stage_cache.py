"""A disk cache of workflow stages, keyed by a stage identifier and the hash of the stage's inputs."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from scratchforge.runtime.errors import InputError
from scratchforge.runtime.files import read_document, write_document
from scratchforge.workflows.cache_keys import INPUT_HASH_LENGTH, hash_stage_inputs

WORK_DIRECTORY = "work"


class Stage(StrEnum):
    """Stage identifiers. Each value is the stored prefix of the stage's directories, and must not change."""

    COPY_SUBSET = "copying"
    FIT_STATISTICS = "fitting"
    CALIBRATE = "calibrating"
    GRADE = "grading"
    RENDER = "rendering"
    RENDER_WITHIN_BUDGET = "making"
    TRAIN_DIFFUSION = "diffusion"
    SYNTHESIZE = "generating"
    TRAIN_TRIAL = "trial"
    ALLOCATE_BUDGET = "allotting"
    TRAIN_SEGMENTER = "training"
    EVALUATE = "scoring"


_ENTRY_NAME_PATTERN = re.compile(rf"({'|'.join(Stage)})-[0-9a-f]{{{INPUT_HASH_LENGTH}}}(\.json)?")


@dataclass(frozen=True)
class TrainingSummary:
    """The result of a training stage. `seconds` includes the interrupted runs that the training resumed."""

    steps: int
    seconds: float


@dataclass(frozen=True)
class StageOutput[ResultT]:
    """A finished stage: its directory, its function's return value and its duration."""

    directory: Path
    result: ResultT
    seconds: float


@dataclass(frozen=True)
class StageTiming:
    """The duration of a finished stage, with the label that reports display for it."""

    stage: Stage
    label: str
    seconds: float


class _StageRecord(BaseModel):
    """The JSON file beside a stage's directory. It is written last, so it marks the stage as finished."""

    stage: str  # This field is informational only. Format 1 stored the label in it.
    seconds: float
    result: Any


class StageCache:
    """Runs each stage once, in `work/STAGE-HASH/` under a workflow's output directory.

    Attributes:
        output_directory: The workflow's output directory.
        timings: The duration of each stage that this run used, by directory, in order of first use.
        previous_runs_s: The seconds that earlier runs spent on those stages.
    """

    def __init__(self, output_directory: Path) -> None:
        self.output_directory = output_directory
        self.timings: dict[Path, StageTiming] = {}
        self.previous_runs_s = 0.0

    def get_directory(self, stage: Stage, inputs: object) -> Path:
        """Return the directory of `stage` for `inputs`, whether or not it exists."""
        return self.output_directory / WORK_DIRECTORY / f"{stage}-{hash_stage_inputs(inputs)}"

    def run_stage[ResultT](
        self,
        stage: Stage,
        inputs: object,
        function: Callable[[Path], ResultT],
        *,
        result_type: type[ResultT],
        label: str,
        output_paths: Sequence[Path] | None = None,
        format_1_key: str | None = None,
    ) -> StageOutput[ResultT]:
        """Run a stage, or read its stored result if it has finished with the same inputs.

        Args:
            stage: The stage identifier.
            inputs: The values that determine the result: JSON-compatible values, `Settings` objects, content hashes
                of files, and directory names of earlier stages.
            function: The stage function. Its argument is the stage directory, which may contain an interrupted run.
            result_type: The return type of `function`, which pydantic must be able to serialise.
            label: The stage's name in reports. It is not part of the cache key.
            output_paths: The paths that `function` writes, by default its directory. A missing path reruns the stage.
            format_1_key: The key that a format 1 `auto` run hashed instead of `inputs`. Its entry is used if it exists.

        Returns:
            The stage's directory, result and duration.

        Raises:
            InputError: The stage's stored record is corrupt.
        """
        directory = self.get_directory(stage, inputs)
        if format_1_key is not None:
            format_1_directory = self.get_directory(stage, format_1_key)
            if format_1_directory.exists() or _get_record_path(format_1_directory).exists():
                directory = format_1_directory
        record_path = _get_record_path(directory)
        if output_paths is None:
            output_paths = [directory]

        elapsed_s = 0.0
        if not all(path.exists() for path in (record_path, *output_paths)):
            record_path.unlink(missing_ok=True)
            start_time = time.monotonic()
            result = function(directory)
            elapsed_s = time.monotonic() - start_time
            total_s = max(elapsed_s, result.seconds) if isinstance(result, TrainingSummary) else elapsed_s
            serialized_result = TypeAdapter(result_type).dump_python(result, exclude_unset=True)
            record = _StageRecord(stage=stage, seconds=round(total_s, 1), result=serialized_result)
            write_document(record_path, record.model_dump())

        stage_output = _read_stage_output(directory, result_type)
        if directory not in self.timings:
            self.timings[directory] = StageTiming(stage, label, stage_output.seconds)
            self.previous_runs_s += stage_output.seconds - elapsed_s
        return stage_output


def contains_only_stages(work_directory: Path) -> bool:
    """Return whether `work_directory` exists and each non-hidden entry in it matches `_ENTRY_NAME_PATTERN`."""
    if not work_directory.is_dir():
        return False
    visible_names = [path.name for path in work_directory.iterdir() if not path.name.startswith(".")]
    return all(_ENTRY_NAME_PATTERN.fullmatch(name) for name in visible_names)


def _get_record_path(directory: Path) -> Path:
    return directory.with_suffix(".json")


def _read_stage_output[ResultT](directory: Path, result_type: type[ResultT]) -> StageOutput[ResultT]:
    record_path = _get_record_path(directory)
    try:
        record = _StageRecord.model_validate(read_document(record_path))
        result = TypeAdapter(result_type).validate_python(record.result)
    except ValidationError as error:
        raise InputError(f"{record_path}: invalid stage record; delete this file to run the stage again") from error
    return StageOutput(directory, result, record.seconds)
