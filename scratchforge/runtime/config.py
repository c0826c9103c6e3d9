"""Frozen, validated config objects and their field types."""

import difflib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from scratchforge.runtime.errors import raise_input_errors
from scratchforge.runtime.files import PathLike, encode_json, escape_undecodable, read_document

MAX_SIDE_PX = 4096
MAX_COUNT = 10_000_000
_missing_paths_allowed = ContextVar("missing_paths_allowed", default=False)


def _expand_to_pair(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value, value)


def _check_range_order(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError(f"a range is [low, high], not {list(bounds)}")
    return bounds


def _parse_size(value: Any) -> Any:
    """Return (width, height) for a number, a pair, or a string such as "512" or "640x400"."""
    if not isinstance(value, str):
        return _expand_to_pair(value)
    sides = value.lower().replace("×", "x").split("x")
    return sides * 2 if len(sides) == 1 else sides


@contextmanager
def allow_missing_paths() -> Iterator[None]:
    """Disable the existence check of `resolve_existing_path`, to parse stored settings whose input files have moved."""
    token = _missing_paths_allowed.set(True)
    try:
        yield
    finally:
        _missing_paths_allowed.reset(token)


def resolve_existing_path(path: PathLike, info: ValidationInfo) -> Path:
    """Return `path` as an absolute path. A relative path is resolved against the directory of the settings file.

    Raises:
        ValueError: `path` does not exist, outside an `allow_missing_paths` block.
    """
    base_directory = info.context or Path()
    full_path = base_directory / Path(str(path).replace("\\", "/")).expanduser()
    if not full_path.exists() and not _missing_paths_allowed.get():
        raise ValueError(escape_undecodable(f"{full_path}: no such file or directory"))
    return full_path.resolve()


Fraction = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Seed = Annotated[int, Field(ge=0)]
Count = Annotated[int, Field(ge=1, le=MAX_COUNT)]
_SmallCount = Annotated[int, Field(ge=0, le=200)]
_SidePx = Annotated[int, Field(ge=32, le=MAX_SIDE_PX)]
_AS_PAIR = BeforeValidator(_expand_to_pair)
_IN_ORDER = AfterValidator(_check_range_order)
Range = Annotated[tuple[float, float], _AS_PAIR, _IN_ORDER]
FractionRange = Annotated[tuple[Fraction, Fraction], _AS_PAIR, _IN_ORDER]
PositiveRange = Annotated[tuple[Positive, Positive], _AS_PAIR, _IN_ORDER]
NonNegativeRange = Annotated[tuple[NonNegative, NonNegative], _AS_PAIR, _IN_ORDER]
CountRange = Annotated[tuple[_SmallCount, _SmallCount], _AS_PAIR, _IN_ORDER]
Size = Annotated[tuple[_SidePx, _SidePx], BeforeValidator(_parse_size)]  # width, height
ExistingPath = Annotated[Path, AfterValidator(resolve_existing_path)]


def validate_model[M: BaseModel](model_type: type[M], values: Mapping[str, Any], file: Path | None = None) -> M:
    """Validate `values` as a pydantic model.

    Args:
        model_type: The model class.
        values: The field values.
        file: The file that `values` came from. Relative paths start at its directory, and error messages name it.

    Raises:
        InputError: If validation fails. The message has one line for each invalid key.
    """
    try:
        return model_type.model_validate(dict(values), context=file.parent if file else None)
    except ValidationError as error:
        message_by_key: dict[str, str] = {}
        for detail in error.errors():
            key = ".".join(part for part in detail["loc"] if isinstance(part, str))
            cause = detail["msg"].removeprefix("Value error, ")
            if detail["type"] not in ("value_error", "missing"):
                cause += f", not {detail['input']!r}"
            message_by_key.setdefault(key, ": ".join(str(part) for part in (file, key, cause) if part))
        raise_input_errors(list(message_by_key.values()))
        raise


def dump_model(model: BaseModel, *, exclude_unset: bool = False) -> dict[str, Any]:
    """Return the fields of `model` that are not None, as JSON-compatible values."""
    try:
        return model.model_dump(mode="json", exclude_none=True, exclude_unset=exclude_unset)
    except ValueError:  # Pydantic's JSON mode rejects a path that is not valid UTF-8.
        values = model.model_dump(exclude_none=True, exclude_unset=exclude_unset)
        return json.loads(encode_json(values))


class Settings(BaseModel):
    """Base class of configs. Unknown keys and non-finite numbers are errors."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict) or cls.model_config["extra"] != "forbid":
            return values
        messages = []
        for key in values:
            if key in cls.model_fields:
                continue
            similar_keys = difflib.get_close_matches(str(key).lower(), cls.model_fields, n=1)
            hint = (
                f"did you mean '{similar_keys[0]}'?" if similar_keys else f"the keys are {', '.join(cls.model_fields)}"
            )
            messages.append(f"unknown key '{key}'; {hint}")
        if messages:
            raise ValueError(" ".join(messages))
        return values

    @classmethod
    def parse(cls, values: Mapping[str, Any], file: Path | None = None) -> Self:
        """Validate `values` as `validate_model` does. A value of None selects the field's default."""
        explicit_values = {key: value for key, value in values.items() if value is not None}
        return validate_model(cls, explicit_values, file)

    @classmethod
    def load(cls, file: PathLike) -> Self:
        """Read and validate a TOML or JSON file. Raises InputError if it is invalid."""
        return cls.parse(read_document(Path(file)), Path(file))

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with `changes`, which are merged as by `merge_dicts`."""
        return self.parse(merge_dicts(self.to_dict(), changes))

    def to_dict(self, *, exclude_unset: bool = False) -> dict[str, Any]:
        """Return JSON-compatible values. With `exclude_unset`, omit the fields that were left at their defaults."""
        return dump_model(self, exclude_unset=exclude_unset)


class TrainingBudget(Settings):
    """The length of a training run."""

    steps: Count | None = None
    minutes: Positive | None = None

    @model_validator(mode="after")
    def _check_single_budget(self) -> Self:
        if self.steps and self.minutes:
            raise ValueError(
                f"steps and minutes are mutually exclusive; got steps={self.steps}, minutes={self.minutes:g}"
            )
        return self


def merge_dicts(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` updated with `changes`. Nested dicts are merged key by key, and None values are skipped."""
    merged_dict = dict(base)
    for key, value in changes.items():
        if isinstance(value, dict):
            nested_base = merged_dict[key] if isinstance(merged_dict.get(key), dict) else {}
            merged_dict[key] = merge_dicts(nested_base, value)
        elif value is not None:
            merged_dict[key] = value
    return merged_dict
