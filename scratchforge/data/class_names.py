"""Files that list a dataset's class names, as labelling tools write them."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from scratchforge.data.classes import ALL_CLASSES, BACKGROUND_NAMES, is_class_value, is_reserved, normalize_class_name
from scratchforge.data.mask_files import WHITE_8_BIT, pack_colour
from scratchforge.runtime.errors import InputError
from scratchforge.runtime.files import read_text

YAML_SUFFIXES = (".yaml", ".yml")
CLASS_FILENAMES = (
    *("classes.txt", "class_names.txt", "label_names.txt", "labelmap.txt", "label_colors.txt", "labels.txt"),
    *("obj.names", "classes.names", "_classes.csv", "class_dict.csv"),
)
_PREFERRED_YAML_STEMS = ("data", "dataset")
_NAMES_KEY = re.compile(rb"""["']?\bnames["']?\s*:""")
_BACKGROUND_SYNONYMS = frozenset({"bg", "unlabeled", "unlabelled", "none", "good", "ok", "normal", "clean"})
_RGB = r"(?P<red>\d+)[ ,]+(?P<green>\d+)[ ,]+(?P<blue>\d+)"
_LINE_PATTERNS = (
    re.compile(rf"(?P<name>[^:]+):\s*(?:{_RGB})?\s*:[^:]*:[^:]*"),  # CVAT and Datumaro: scratch:128,0,0::
    re.compile(rf"(?P<name>[^:,]+)[:,]\s*{_RGB}"),  # class_dict.csv: scratch,128,0,0
    re.compile(rf"{_RGB}\s+(?P<name>.+)"),  # CamVid: 128 0 0 scratch
    re.compile(r"(?P<id>\d+)\s*[:,]\s*(?P<name>.+)"),  # Roboflow: 1, scratch
    re.compile(r"(?P<name>.+)"),
)


@dataclass(frozen=True)
class ClassNames:
    """Normalized class names by id and, if the file has colours, by mask value."""

    file: Path
    by_id: dict[int, str]
    by_colour: dict[int, str] = field(default_factory=dict)
    has_explicit_ids: bool = False

    def list_class_values(self) -> dict[str, list[str]]:
        """Return the ids of each class as text, without the background and ignore classes."""
        class_values: dict[str, list[str]] = defaultdict(list)
        for class_id, name in self.by_id.items():
            if not is_reserved(name):
                class_values[name] += [] if name == str(class_id) else [str(class_id)]
        return dict(class_values)

    def align_to_masks(self, mask_ids: Iterable[int | None], requested: Sequence[str]) -> "ClassNames | None":
        """Return the class names indexed by mask id, where id 0 is the background.

        Returns:
            The names, or None if their ids are ambiguous and `requested` does not need them.

        Raises:
            InputError: If it is ambiguous whether id 0 is the background, and `requested` needs names.
        """
        first_name = self.by_id.get(0)
        if first_name in _BACKGROUND_SYNONYMS or (self.has_explicit_ids and first_name and not _is_scratch(first_name)):
            return ClassNames(self.file, self.by_id | {0: "background"}, self.by_colour, True)
        if first_name is None or first_name in BACKGROUND_NAMES or self.by_colour:
            return self
        listed_ids = {mask_id for mask_id in mask_ids if mask_id is not None and mask_id <= len(self.by_id)}
        if listed_ids == {WHITE_8_BIT}:  # The masks are binary, so the long class list does not apply.
            return None
        if not listed_ids or len(self.by_id) in listed_ids or _is_scratch(first_name):
            return ClassNames(self.file, {class_id + 1: name for class_id, name in self.by_id.items()})
        if requested and all(token in ALL_CLASSES or is_class_value(token) for token in requested):
            return None
        raise InputError(
            f"{self.file}: its first class, {first_name!r}, may have the mask value 0 or 1; start the list with "
            f"background, or select among the values {', '.join(map(str, sorted(listed_ids)))} with --class VALUE"
        )

    def map_values_to_classes(self, ids: Mapping[int, int | None]) -> dict[int, str]:
        """Return the class name of each named mask value. `ids` maps each value to its palette index or grey value."""
        voc_names = {_get_voc_colour(class_id): name for class_id, name in self.by_id.items() if class_id > 0}
        names = {}
        for value, value_id in ids.items():
            name = self.by_colour.get(value) or (voc_names.get(value) if value_id is None else self.by_id.get(value_id))
            if name:
                names[value] = name
        return names


def _is_scratch(name: str) -> bool:
    return "scratch" in name


def _get_voc_colour(class_id: int) -> int:
    """Return the packed colour of `class_id` in Pascal VOC's colour map, where bit i goes to channel i mod 3."""
    channels = [0, 0, 0]
    for bit in range(8):
        channels[bit % 3] |= (class_id >> bit & 1) << (7 - bit // 3)
    return pack_colour(*channels)


def is_dataset_yaml(path: Path) -> bool:
    """Return whether `path` is a YAML file with the key `names`, as Ultralytics' dataset files are."""
    if path.suffix.lower() not in YAML_SUFFIXES or not path.is_file():
        return False
    return bool(_NAMES_KEY.search(path.read_bytes().replace(b"\0", b"").removeprefix(b"\xef\xbb\xbf")))


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a YAML mapping with every scalar as a string, so that the class `no` or `01` keeps its name.

    Raises:
        InputError: `path` is unreadable, is not valid YAML, or does not contain a mapping.
    """
    try:
        content = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected a YAML mapping with the key `names`")
    return content


def find_class_names(directories: Iterable[Path]) -> ClassNames | None:
    """Read the class list in the first of `directories` that has one.

    Raises:
        InputError: If it is invalid, or several YAML files in one directory disagree.
    """
    for directory in directories:
        for filename in CLASS_FILENAMES:
            if (directory / filename).is_file():
                return read_class_names(directory / filename)
        paths = [path for path in sorted(directory.glob("[!.]*.[yY]*[lL]")) if is_dataset_yaml(path)]
        paths = [path for path in paths if path.stem in _PREFERRED_YAML_STEMS][:1] or paths
        candidates = [read_class_names(path) for path in paths]
        if any(candidate.by_id != candidates[0].by_id for candidate in candidates):
            raise InputError(f"{directory}: has several class lists; name one of {', '.join(map(str, paths))}")
        if candidates:
            return candidates[0]
    return None


def read_class_names(path: Path) -> ClassNames:
    """Read the key `names` of a YAML file, or a text or CSV file with one class per line.

    Raises:
        InputError: If the file is invalid.
    """
    if path.suffix.lower() in YAML_SUFFIXES:
        return _read_yaml_names(path)
    lines = [line.strip() for line in read_text(path).splitlines()]
    lines = [line for line in lines if line and not line.startswith("#")]
    if path.suffix.lower() == ".csv":  # The header is the row without a number.
        rows = [[cell.strip() for cell in row] for row in csv.reader(line.replace(";", ",") for line in lines)]
        lines = [",".join(filter(None, row)) for row in rows if any(cell.isdecimal() for cell in row)]
    first_id = -1 if lines[:1] == ["__ignore__"] else 0  # LabelMe's labels.txt starts at the id -1.
    by_id, by_colour, has_explicit_ids = {}, {}, False
    for line_index, line in enumerate(lines, first_id):
        fields = next(match for pattern in _LINE_PATTERNS if (match := pattern.fullmatch(line))).groupdict()
        name = normalize_class_name(fields["name"])
        by_id[int(fields.get("id") or line_index)] = name
        has_explicit_ids |= "id" in fields
        if fields.get("red"):
            by_colour[pack_colour(int(fields["red"]), int(fields["green"]), int(fields["blue"]))] = name
    return ClassNames(path, by_id, by_colour, has_explicit_ids)


def _read_yaml_names(path: Path) -> ClassNames:
    names = read_yaml(path).get("names", [])
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not isinstance(names, dict) or not all(key.isdecimal() and isinstance(names[key], str) for key in names):
        raise InputError(f"{path}: `names` must be a list of class names, or a mapping from class ids to names")
    return ClassNames(path, {int(key): normalize_class_name(name) for key, name in names.items()})
