"""Generation jobs: fill a dataset directory from a `SampleGenerator`, or resume or extend one."""

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from scratchforge.data.images import encode_image
from scratchforge.data.metadata import (
    METADATA_FILENAME,
    DatasetManifest,
    MetadataRecord,
    SampleMetadata,
    append_metadata,
    format_sample_stem,
    read_metadata,
    write_metadata,
)
from scratchforge.data.types import LabelledImage
from scratchforge.runtime.config import Settings
from scratchforge.runtime.dask_pool import DaskPool
from scratchforge.runtime.errors import InputError, RunError
from scratchforge.runtime.files import write_bytes
from scratchforge.runtime.log import logger
from scratchforge.runtime.manifest import require_same_settings
from scratchforge.runtime.outputs import lock_output_directory
from scratchforge.runtime.process_pool import ProcessPool
from scratchforge.runtime.progress import report_progress
from scratchforge.runtime.resources import ExecutionConfig, get_core_count

# Paths in the dataset directory, with {} for the sample's stem.
_IMAGE_PATTERN, _MASK_PATTERN, _IGNORE_PATTERN = "images/{}.png", "masks/{}.png", "ignore/{}.png"
_MAX_CONSECUTIVE_FAILURES = 8
_MAX_LISTED_FAILURES = 10
_MIN_SAMPLES_BEFORE_DEADLINE = 4  # A time limit does not end a job before it has written this many samples.


@dataclass(frozen=True)
class Sample:
    labelled: LabelledImage
    metadata: SampleMetadata
    device: str = "CPU"  # A description of the device that computed the sample.
    # Additional files, keyed by path in the dataset directory.
    attachments: dict[str, bytes] = field(default_factory=dict)


class SampleGenerator(Protocol):
    """A picklable source of samples. Sample `index` depends only on the generator's config, its seed and `index`."""

    def generate(self, index: int) -> Sample: ...


@dataclass(frozen=True)
class GenerationResult:
    out: Path
    count: int  # Samples in the dataset.
    made: int  # Samples that this run generated.
    seconds: float
    device: str | None  # None if this run generated nothing.


class _EncodedSample(NamedTuple):
    files: dict[str, bytes]  # File contents, keyed by path in the dataset directory.
    record: MetadataRecord
    device: str


@dataclass(frozen=True)
class _EncodingTask:
    """A task that generates and encodes a sample in a worker, so that the driver only writes bytes."""

    generator: SampleGenerator

    def __call__(self, index: int) -> _EncodedSample:
        sample = self.generator.generate(index)
        image, mask, ignore = sample.labelled
        stem = format_sample_stem(index)
        image_path, mask_path = _IMAGE_PATTERN.format(stem), _MASK_PATTERN.format(stem)
        files = {image_path: encode_image(image), mask_path: encode_image(mask), **sample.attachments}
        if ignore is not None and ignore.any():
            files[_IGNORE_PATTERN.format(stem)] = encode_image(ignore)
        # Hugging Face `datasets` loads each key that ends in file_name as an image column.
        record = {"file_name": image_path, "mask_file_name": mask_path, "index": index, **sample.metadata}
        return _EncodedSample(files, record, sample.device)


def generate_dataset(
    generator: SampleGenerator,
    output_directory: Path,
    *,
    count: int,
    source: str,
    settings: Settings,
    inputs_hash: str,
    execution: ExecutionConfig,
    memory_per_worker_gb: float,
    libraries: Sequence[str],
    manifest_fields: Mapping[str, Any] | None = None,
    threads: int | None = None,
    timeout_s: float = 900,
    attachments: Sequence[str] = (),
    input_files: Sequence[Path] = (),
) -> GenerationResult:
    """Write the samples from 0 to `count` − 1 that `output_directory` does not have yet.

    Args:
        generator: The sample source, which runs in worker processes.
        output_directory: A new or empty directory, or a dataset with the same source, settings and inputs.
        count: The number of samples that the dataset should have.
        source: The manifest's name for the generator, such as "render".
        settings: The generator's config. Its `count` field, if it has one, is neither stored nor compared.
        inputs_hash: A hash of the files that determine the samples.
        execution: The device, worker count, cluster and time limit.
        memory_per_worker_gb: Peak memory of one worker, which bounds the default worker count.
        libraries: Distributions besides NumPy whose versions affect the samples.
        manifest_fields: Additional manifest entries. On resume, the keys in the stored manifest are compared.
        threads: Threads per local worker. By default the workers share the cores equally.
        timeout_s: The time after which one attempt at a sample is killed.
        attachments: Paths of additional files that each sample must have, with {} for its stem.
        input_files: Absolute paths of the files that `generator` reads, which are sent to a cluster's workers.

    Returns:
        The sample counts and the duration.

    Raises:
        InputError: `output_directory` holds other files or other settings, or the generator rejects an input.
        RunError: Samples failed repeatedly, or a file cannot be written. Finished samples are kept.
    """
    start_time = time.monotonic()
    deadline = start_time + 60 * (execution.minutes or math.inf)
    versions = {name: version(name) for name in ("scratchforge", "numpy", *libraries)}
    with lock_output_directory(output_directory, DatasetManifest.exists_in):
        is_new_dataset = not DatasetManifest.exists_in(output_directory)
        fields = {"source": source, "inputs": inputs_hash, **(manifest_fields or {})}
        if is_new_dataset:
            recipe = {key: value for key, value in settings.to_dict().items() if key != "count"}
            DatasetManifest(recipe=recipe, versions=versions, **fields).write(output_directory)
        else:
            _check_resume(output_directory, settings, fields)
        writer = _SampleWriter(output_directory)
        indices = writer.list_missing_indices(count, attachments)
        if writer.records and indices:
            logger.info(f"Resuming {output_directory}: {count - len(indices)} of {count} samples exist")
        try:
            if indices:
                pool: DaskPool | ProcessPool
                if execution.cluster:
                    pool = DaskPool(execution.cluster, input_files, versions, execution.device, deadline)
                else:
                    pool = _create_process_pool(execution, memory_per_worker_gb, len(indices), threads)
                with pool:
                    writer.write_results(pool.map(_EncodingTask(generator), indices, timeout_s), indices, deadline)
        except InputError:
            if is_new_dataset and not writer.records:  # Leave the directory usable with corrected settings.
                (output_directory / DatasetManifest.FILENAME).unlink()
                (output_directory / METADATA_FILENAME).unlink(missing_ok=True)
            raise
    seconds = round(time.monotonic() - start_time, 2)
    return GenerationResult(output_directory, len(writer.records), writer.written_count, seconds, writer.device)


def _check_resume(directory: Path, settings: Settings, fields: Mapping[str, Any]) -> None:
    stored_manifest = DatasetManifest.read(directory).to_dict()
    require_same_settings(directory, stored_manifest, {"source": fields["source"]})
    if "count" in type(settings).model_fields:
        stored_manifest["recipe"]["count"] = settings.to_dict()["count"]
    stored_fields = {key: value for key, value in fields.items() if key in stored_manifest}
    require_same_settings(directory, stored_manifest, {"recipe": settings, **stored_fields})


def _create_process_pool(
    execution: ExecutionConfig, memory_per_worker_gb: float, sample_count: int, threads: int | None
) -> ProcessPool:
    worker_count = min(execution.get_worker_count(memory_per_worker_gb), sample_count)
    thread_count = threads or max(1, get_core_count() // worker_count)
    return ProcessPool(worker_count, thread_count, execution.select_gpus())


class _SampleWriter:
    """A writer that stores a sample's files and then its metadata line, which marks the sample as complete."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.records = read_metadata(directory)
        self.written_count = 0
        self.device: str | None = None
        self._logged_devices: set[str] = set()
        # Rewriting the file terminates its last line, so that lines can be appended.
        write_metadata(directory, self.records)

    def list_missing_indices(self, count: int, attachments: Sequence[str]) -> list[int]:
        """Return the indices below `count` whose metadata line, image, mask or attachment is missing."""
        patterns = (_IMAGE_PATTERN, _MASK_PATTERN, *attachments)

        def is_finished(stem: str) -> bool:
            has_record = _IMAGE_PATTERN.format(stem) in self.records
            return has_record and all((self.directory / pattern.format(stem)).exists() for pattern in patterns)

        return [index for index in range(count) if not is_finished(format_sample_stem(index))]

    def write_results(
        self, results: Iterable[tuple[int, _EncodedSample | Exception]], indices: Sequence[int], deadline: float
    ) -> None:
        """Write the results of a pool's `map` over `indices`, until the `time.monotonic` value `deadline`."""
        failures = []
        consecutive_failures = 0
        with report_progress(f"Generating {self.directory.name}") as update_progress:
            for result_count, (item_index, result) in enumerate(results, 1):
                update_progress(result_count / len(indices))
                if isinstance(result, InputError):
                    raise result
                if isinstance(result, Exception):
                    failures.append(f"sample {indices[item_index]}: {result}")
                    consecutive_failures += 1
                    if consecutive_failures == _MAX_CONSECUTIVE_FAILURES:
                        break
                    continue
                consecutive_failures = 0
                self._write_sample(result)
                if self.written_count >= _MIN_SAMPLES_BEFORE_DEADLINE and time.monotonic() > deadline:
                    break
        # Reading the file again keeps lines that a user added during the job.
        self.records = read_metadata(self.directory)
        write_metadata(self.directory, self.records)
        if failures:
            heading = f"{self.directory}: {len(failures)} samples failed, and were not written"
            raise RunError("\n  ".join([heading, *failures[:_MAX_LISTED_FAILURES]]))

    def _write_sample(self, sample: _EncodedSample) -> None:
        """Write the sample's missing files.

        Existing files and metadata lines are not overwritten, because a user may have edited them.
        """
        self.device = sample.device
        if sample.device not in self._logged_devices:
            self._logged_devices.add(sample.device)
            logger.info(f"Device: {sample.device}")
        file_name = sample.record["file_name"]
        is_recorded = file_name in self.records
        new_files = {}
        for relative_path, content in sample.files.items():
            path = self.directory / relative_path
            if not path.exists():
                new_files[path] = content
            elif not is_recorded and path.read_bytes() != content:
                raise InputError(
                    f"{path}: is not in {METADATA_FILENAME}, and differs from sample {sample.record['index']}; "
                    "rename or delete it"
                )
        for path, content in new_files.items():
            write_bytes(path, content)
        if not is_recorded:
            append_metadata(self.directory, sample.record)
            self.records[file_name] = sample.record
        self.written_count += 1
