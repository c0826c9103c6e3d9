"""Selecting the label classes that count as scratches."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from scratchforge.runtime.errors import InputError

ALL_CLASSES = ("all",)
BACKGROUND_NAMES = frozenset({"_background_", "__background__", "background"})
IGNORE_NAMES = frozenset({"__ignore__", "ignore", "ignored"})
_SCRATCH_NAMES = frozenset({"scratch", "scratches"})
_MAX_LISTED_CLASSES = 40


def normalize_class_name(name: str) -> str:
    """Return `name` without differences of case, surrounding whitespace or Unicode composition."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def is_reserved(name: str) -> bool:
    """Return whether the normalized `name` denotes the background or ignored pixels, and not a class of defect."""
    return name in BACKGROUND_NAMES or name in IGNORE_NAMES


def is_class_value(text: str) -> bool:
    """Return whether `text` is a number or a colour (`#ff0000`, `255,0,0`) and not a class name."""
    return text.startswith("#") or text.replace(",", "").isdecimal()


def format_classes(class_values: Mapping[str, Sequence[str]]) -> str:
    """Format `class_values` for an error message, with the first value of each class: `dent = 2, scratch = 1`."""
    names = sorted(class_values, key=lambda name: (not name.isdecimal(), int(name) if name.isdecimal() else name))
    entries = [" = ".join([name, *class_values[name][:1]]) for name in names]
    if len(entries) > _MAX_LISTED_CLASSES:
        entries[_MAX_LISTED_CLASSES:] = [f"and {len(entries) - _MAX_LISTED_CLASSES} more"]
    return ", ".join(entries)


def select_classes(
    source: Path, class_values: Mapping[str, Sequence[str]], used_names: Collection[str], requested: Iterable[str]
) -> set[str]:
    """Resolve `--class` arguments against the classes of one dataset.

    Args:
        source: The dataset, for error messages.
        class_values: For each declared or used class, by normalized name, the ids or colours that also select it.
        used_names: The normalized names of the classes that have a label in this dataset.
        requested: Class names, values, or "all". If empty, the dataset's only class is selected.

    Returns:
        The normalized names of the classes that count as scratches.

    Raises:
        InputError: If `requested` is empty and the choice is ambiguous, or if it names an unknown class.
    """
    tokens = [normalize_class_name(token) for token in requested]
    if not class_values or ALL_CLASSES[0] in tokens:
        return set(class_values)
    if not tokens:
        if len(class_values) == 1 or not used_names or (len(used_names) == 1 and _SCRATCH_NAMES & set(used_names)):
            return set(used_names)
        raise InputError(
            f"{source}: has several classes ({format_classes(class_values)}); "
            "select the scratches with --class NAME or --class VALUE, or use --class all"
        )
    names_by_token = {token: _match_classes(token, class_values) for token in tokens}
    selected_names = {name for names in names_by_token.values() for name in names}
    # One command applies its --class values to several datasets, so a value need not occur in each of them.
    unknown_tokens = [
        token for token, names in names_by_token.items() if not names and not (selected_names and is_class_value(token))
    ]
    if unknown_tokens:
        raise InputError(
            f"{source}: has no labels of the class {unknown_tokens[0]!r}; "
            f"--class takes all, or one of {format_classes(class_values)}"
        )
    return selected_names


def _match_classes(token: str, class_values: Mapping[str, Sequence[str]]) -> list[str]:
    if token in class_values:
        return [token]
    return [name for name, values in class_values.items() if token.replace(" ", "") in values]
