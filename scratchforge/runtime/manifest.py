"""Versioned manifests of output directories, and the settings check that precedes a resume."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, model_validator

from scratchforge.runtime.config import Settings, allow_missing_paths, dump_model, validate_model
from scratchforge.runtime.errors import InputError
from scratchforge.runtime.files import read_document, write_document

_MAX_LISTED_DIFFERENCES = 6
# Maximum combined length, in characters, of two differing values that an error message quotes.
_MAX_QUOTED_LENGTH = 120


def read_manifest(path: Path, kind: str, max_version: int) -> dict[str, Any]:
    """Read a manifest without validating its fields.

    Raises:
        InputError: The file is missing or invalid, has another `kind`, or has a format above `max_version`.
    """
    if not path.is_file():
        raise InputError(f"{path.parent}: not a {kind}: it has no {path.name}")
    content = read_document(path)
    if content.get("kind") != kind or not isinstance(content.get("format"), int):
        raise InputError(f"{path}: does not describe a Scratchforge {kind}")
    if content["format"] > max_version:
        raise InputError(f"{path}: format {content['format']} needs a newer Scratchforge")
    return content


class Manifest(BaseModel):
    """The JSON file that identifies an output directory. Keys that a subclass does not declare are preserved."""

    model_config = ConfigDict(frozen=True, extra="allow")

    FILENAME: ClassVar[str]
    KIND: ClassVar[str]
    FORMAT_VERSION: ClassVar[int] = 1

    kind: str = ""
    format: int = 0

    @model_validator(mode="before")
    @classmethod
    def _set_kind_and_format(cls, values: Any) -> Any:
        return {"kind": cls.KIND, "format": cls.FORMAT_VERSION} | values if isinstance(values, dict) else values

    @classmethod
    def exists_in(cls, directory: Path) -> bool:
        """Return whether `directory` has a manifest of this kind, in any format version."""
        try:
            return read_document(directory / cls.FILENAME).get("kind") == cls.KIND
        except InputError:
            return False

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read the manifest of `directory`. Input files that it names need not exist.

        Raises:
            InputError: The manifest is missing, invalid, of another kind or of a newer format.
        """
        path = directory / cls.FILENAME
        content = read_manifest(path, cls.KIND, cls.FORMAT_VERSION)
        with allow_missing_paths():
            return validate_model(cls, content, path)

    def write(self, directory: Path) -> None:
        """Write the manifest into `directory`."""
        write_document(directory / self.FILENAME, self.to_dict())

    def to_dict(self) -> dict[str, Any]:
        """Return JSON-compatible values, without the fields that are None."""
        return dump_model(self)


def require_same_settings(directory: Path, stored: Manifest | Mapping[str, Any], requested: Mapping[str, Any]) -> None:
    """Check that a run may resume in `directory`.

    Absolute paths are not compared, so that input files can move; `requested` must include their hashes.

    Args:
        directory: The output directory, for the error message.
        stored: The manifest of `directory`.
        requested: The manifest keys to compare, with this run's values. Where a value is a `Settings` object, the
            stored value is parsed by its class first, so a setting added since then takes its default.

    Raises:
        InputError: A value differs. The message lists the differences.
    """
    stored_values = stored.to_dict() if isinstance(stored, Manifest) else stored
    differences: list[str] = []
    for key, requested_value in requested.items():
        stored_value = stored_values.get(key)
        if isinstance(requested_value, Settings):
            stored_value = _parse_stored_settings(type(requested_value), stored_value, directory)
            requested_value = requested_value.to_dict()
        differences += _list_differences(_mask_paths(stored_value), _mask_paths(requested_value), key)
    if not differences:
        return
    summary = "; ".join(differences[:_MAX_LISTED_DIFFERENCES])
    if len(differences) > _MAX_LISTED_DIFFERENCES:
        summary += f"; and {len(differences) - _MAX_LISTED_DIFFERENCES} more"
    raise InputError(f"{directory}: was made with other settings ({summary}); choose another directory")


def _parse_stored_settings(settings_type: type[Settings], values: Any, directory: Path) -> Any:
    if not isinstance(values, dict):
        return values
    try:
        with allow_missing_paths():
            return settings_type.parse(values).to_dict()
    except InputError as error:
        raise InputError(f"{directory}: was made with other settings ({error}); choose another directory") from error


def _mask_paths(value: Any) -> Any:
    """Return `value` with each absolute path replaced by a placeholder, and each tuple converted to a list."""
    if isinstance(value, dict):
        return {key: _mask_paths(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_mask_paths(item) for item in value]
    if isinstance(value, str | Path) and Path(value).is_absolute():
        return "a file"
    return value


def _list_differences(stored: Any, requested: Any, key: str) -> Iterator[str]:
    if isinstance(stored, dict) and isinstance(requested, dict):
        for name in sorted(stored.keys() | requested.keys()):
            yield from _list_differences(stored.get(name), requested.get(name), f"{key}.{name}")
    elif stored != requested:
        is_short = len(f"{stored}{requested}") < _MAX_QUOTED_LENGTH
        yield f"{key} was {stored}, now {requested}" if is_short else f"{key} differs"
