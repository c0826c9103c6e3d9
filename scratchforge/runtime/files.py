"""Reading and writing text files. Writes are atomic, so a killed run leaves no partial file."""

import csv
import dataclasses
import io
import json
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any

import tomli_w

from scratchforge.runtime.errors import InputError, RunError

PathLike = str | Path
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")  # A spreadsheet evaluates a cell that starts with one of these.


def escape_undecodable(text: str) -> str:
    r"""Return `text` with each byte of a file name that is not valid UTF-8 written as an escape, such as `\xe9`."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def encode_json(content: Any, indent: int | None = None, *, ascii_only: bool = False) -> bytes:
    r"""Serialise `content` as UTF-8 JSON. It may contain paths, dataclasses and pydantic models.

    An undecodable byte of a file name becomes an escape such as `\udce9`, which `json.loads` reads as the same name.
    """
    text = json.dumps(content, indent=indent, ensure_ascii=ascii_only, default=_convert_to_json_type)
    return text.encode(errors="backslashreplace")


def _convert_to_json_type(value: Any) -> Any:
    if isinstance(value, PurePath):
        return str(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "to_dict"):  # Settings and Manifest omit the fields that are None.
        return value.to_dict()
    if hasattr(value, "model_dump"):  # Any other pydantic model has this method.
        return value.model_dump()
    if hasattr(value, "tolist"):  # NumPy scalars and arrays have this method.
        return value.tolist()
    raise TypeError(f"{type(value).__name__} is not JSON serialisable")


@contextmanager
def _translate_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(f"{path}: cannot be written: {error.strerror}") from error


def append_bytes(path: Path, content: bytes) -> None:
    """Append `content` to `path`. Raises RunError if the write fails."""
    with _translate_write_errors(path), path.open("ab") as file:
        file.write(content)


def write_bytes(path: Path, content: bytes) -> None:
    """Replace `path` atomically, creating its parent directories. Raises RunError if the write fails."""
    temporary_path = path.with_name(f".{path.name}.partial")
    with _translate_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            temporary_path.write_bytes(content)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


def _is_toml(path: Path) -> bool:
    return path.suffix.lower() == ".toml"


def write_document(path: Path, content: Any) -> None:
    """Write `content` as TOML if `path` ends in .toml, and as JSON otherwise.

    Raises:
        InputError: The format is TOML, and `content` has a file name that is not UTF-8.
        RunError: The write fails.
    """
    if not _is_toml(path):
        write_bytes(path, encode_json(content, indent=1) + b"\n")
        return
    try:
        toml_bytes = tomli_w.dumps(content).encode()
    except UnicodeEncodeError as error:
        raise InputError(f"{path}: TOML cannot store a file name that is not UTF-8; rename the input file") from error
    write_bytes(path, toml_bytes)


def read_text(path: Path) -> str:
    """Read UTF-8 text, with or without a byte-order mark. Raises InputError if `path` is unreadable or not UTF-8."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def read_document(path: Path) -> dict[str, Any]:
    """Read TOML if `path` ends in .toml, and JSON otherwise. Raises InputError unless the file contains an object."""
    text = read_text(path)
    if not text.strip():
        raise InputError(f"{path}: the file is empty")
    try:
        content = tomllib.loads(text) if _is_toml(path) else json.loads(text)
    except (ValueError, RecursionError) as error:
        hint = "; in a path, write / for each backslash" if _is_toml(path) and "\\" in text else ""
        raise InputError(f"{path}: {error}{hint}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected a JSON object, got {type(content).__name__}")
    return content


def _escape_cell(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = escape_undecodable(value)
    return f"'{text}" if text.startswith(_FORMULA_PREFIXES) else text


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write UTF-8 CSV with a header. Text that a spreadsheet would evaluate as a formula gets a leading apostrophe."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(columns)
    writer.writerows([_escape_cell(row.get(column)) for column in columns] for row in rows)
    write_bytes(path, buffer.getvalue().encode("utf-8-sig"))
