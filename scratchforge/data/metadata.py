"""The manifest (dataset.json) and the per-sample records (metadata.jsonl) of a generated dataset."""

import codecs
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from pydantic import Field

from scratchforge.runtime.errors import InputError
from scratchforge.runtime.files import append_bytes, encode_json, write_bytes
from scratchforge.runtime.manifest import Manifest

METADATA_FILENAME = "metadata.jsonl"
_STEM_DIGITS = 7
_RECORD_PREFIX = b'{"file_name": "images/'  # The start of every line that `append_metadata` writes.


class DatasetManifest(Manifest):
    FILENAME = "dataset.json"
    KIND = "dataset"

    source: str  # The generator, such as "render" or "diffusion".
    recipe: dict[str, Any] = Field(default_factory=dict)  # The generator's resolved settings, without `count`.
    inputs: str = ""  # Hash of the meshes, maps or model that the generator reads.
    backgrounds: list[str] | None = None  # Hashes of the photographs that appear in the samples.
    labels: str | None = None  # Hash of those photographs with their labels.
    versions: dict[str, str] = Field(default_factory=dict)  # Library versions, by distribution name.
    grades: dict[str, Any] | None = None  # Written by `grade`.


class ScratchMetadata(TypedDict):
    """One scratch of a sample. docs/formats.md defines the fields."""

    segments: int
    width_px: float
    length_px: float
    contrast: float
    shallow: bool
    style: NotRequired[str]
    requested_contrast: NotRequired[float]
    width_mm: NotRequired[float]
    length_mm: NotRequired[float]
    depth_um: NotRequired[float]
    visible_share: NotRequired[float]


class SampleMetadata(TypedDict):
    """The metadata that a generator records for a sample. The writer adds `file_name`, `mask_file_name` and `index`."""

    source: str
    seed: int
    view: NotRequired[dict[str, Any]]  # `index`, and the camera pose of a render.
    scratches: NotRequired[list[ScratchMetadata]]
    finish: NotRequired[str | None]
    rig: NotRequired[str]
    method: NotRequired[str]


# A line of metadata.jsonl. Lines that a user added need only `file_name`, and may have any other key.
MetadataRecord = dict[str, Any]


def format_sample_stem(index: int) -> str:
    """Return the file name of sample `index`, without its extension."""
    return f"{index:0{_STEM_DIGITS}d}"


def is_sample_stem(stem: str) -> bool:
    """Return whether `stem` has the form that `format_sample_stem` returns."""
    return len(stem) == _STEM_DIGITS and stem.isdecimal()


def read_metadata(directory: Path) -> dict[str, MetadataRecord]:
    """Read metadata.jsonl, if it exists.

    Blank lines and a last line that a killed run truncated are skipped. Lines with the same `file_name` are
    merged in order.

    Returns:
        The records by `file_name`.

    Raises:
        InputError: Any other line is not a JSON object with a `file_name`.
    """
    path = directory / METADATA_FILENAME
    if not path.exists():
        return {}
    content = path.read_bytes()
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8")
    lines = content.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
    records: dict[str, MetadataRecord] = {}
    for line_number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line.decode())
        except ValueError as error:
            if _is_truncated_record(line):
                continue
            cause = error.msg if isinstance(error, json.JSONDecodeError) else "not UTF-8 text"
            raise InputError(f"{path}: line {line_number} is not valid JSON ({cause})") from error
        if not isinstance(record, dict) or not isinstance(record.get("file_name"), str):
            raise InputError(f"{path}: line {line_number} is not a JSON object with a file_name")
        records.setdefault(record["file_name"], {}).update(record)
    return records


def _is_truncated_record(line: bytes) -> bool:
    """Return whether `line` is the unterminated start of a generated sample's record."""
    has_balanced_braces = line.count(b"{") == line.count(b"}")  # A malformed but complete line has balanced braces.
    if line.endswith((b"\n", b"\r")) or has_balanced_braces:
        return False
    if not line.startswith(_RECORD_PREFIX):
        return _RECORD_PREFIX.startswith(line)
    stem = line.removeprefix(_RECORD_PREFIX)[:_STEM_DIGITS]
    return stem.isdigit() or not stem


def append_metadata(directory: Path, record: MetadataRecord) -> None:
    """Append one line to metadata.jsonl, which must be empty or end with a newline."""
    append_bytes(directory / METADATA_FILENAME, encode_json(record) + b"\n")


def write_metadata(directory: Path, records: Mapping[str, MetadataRecord]) -> None:
    """Replace metadata.jsonl with `records`, sorted by file name."""
    lines = (encode_json(records[file_name]) + b"\n" for file_name in sorted(records))
    write_bytes(directory / METADATA_FILENAME, b"".join(lines))
