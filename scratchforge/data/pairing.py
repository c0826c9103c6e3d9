"""Naming conventions that pair an image with its label file: directory names and stem affixes."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable
from enum import Enum, auto
from functools import lru_cache
from pathlib import Path

from scratchforge.data.images import IMAGE_SUFFIXES

_HIDDEN_PREFIXES = (".", "__MACOSX", "@eaDir")  # __MACOSX holds archive metadata, and @eaDir holds NAS metadata.
_OUTPUT_MARKERS = frozenset({".lock", "predictions.json"})
_LABEL_WORDS = (
    "mask|masks|label|labels|gt|gts|groundtruth|groundtruths|truth|truths|seg|segs|segmentation|segmentations"
    "|annotation|annotations|ann|anns|anno|annot|lab"
)
_IMAGE_WORDS = "image|images|img|imgs|jpegimages|photo|photos|picture|pictures|frames|original|originals"
_FILLER_WORDS = "source|ground|dir|binary|pixel|class|semantic|png|jpg|jpeg|json|txt|raw|input|defect|scratch"
_DOCUMENT_DIRECTORY_NAME = re.compile("(?:json|txt|xml)s?", re.IGNORECASE)
_SPLIT_WORDS = "train|training|val|valid|validation|test|testing"
_DIRECTORY_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+")
_MASK_AFFIX_WORDS = f"{_LABEL_WORDS}|ground[ _-]truth|labelids"
_MASK_AFFIX = re.compile(rf"[ _.-](?:{_MASK_AFFIX_WORDS})$|^(?:{_MASK_AFFIX_WORDS})[ _.-]", re.IGNORECASE)
_IMAGE_AFFIX = re.compile(r"[ _.-](?:image|img)$|^(?:image|img)[ _.-]", re.IGNORECASE)


class DirectoryRole(Enum):
    IMAGES = auto()
    LABELS = auto()
    IGNORE = auto()
    DOCUMENTS = auto()  # Named for a text format, so it holds either labels or camera metadata.
    OTHER = auto()


def _filter_words(words: Iterable[str], pattern: str) -> list[str]:
    return [word for word in words if re.fullmatch(pattern, word)]


@lru_cache(maxsize=4096)
def parse_directory_name(name: str) -> tuple[DirectoryRole, str]:
    """Return the role that the directory `name` indicates, and the remainder of `name`.

    `Ground truth` gives (LABELS, ""), `train_images` gives (IMAGES, "train"), and `day1` gives (OTHER, "day1").
    """
    if name.lower() == "ignore":
        return DirectoryRole.IGNORE, ""
    if _DOCUMENT_DIRECTORY_NAME.fullmatch(name):
        return DirectoryRole.DOCUMENTS, ""
    words = [word.lower() for word in _DIRECTORY_WORD.findall(name)]
    qualifiers = _filter_words(words, rf"{_SPLIT_WORDS}|\d+")
    role_words = _filter_words(words, f"{_LABEL_WORDS}|{_IMAGE_WORDS}|{_FILLER_WORDS}")
    if len(qualifiers) + len(role_words) == len(words):
        if _filter_words(words, _LABEL_WORDS):
            return DirectoryRole.LABELS, "".join(qualifiers)
        if _filter_words(words, _IMAGE_WORDS):
            return DirectoryRole.IMAGES, "".join(qualifiers)
    return DirectoryRole.OTHER, normalize_stem(name)


def is_label_directory_of(name: str, image_directory_name: str) -> bool:
    """Return whether the directory `name` may hold the labels of its sibling `image_directory_name`.

    Examples are `masks` or `json` for `images`, `train_masks` for `train_images`, and `parts_gt` for `parts`.
    """
    image_role, qualifier = parse_directory_name(image_directory_name)
    role, remainder = parse_directory_name(name)
    if image_role is DirectoryRole.IMAGES and remainder == qualifier:
        return role in (DirectoryRole.LABELS, DirectoryRole.DOCUMENTS)
    suffix = name.removeprefix(image_directory_name)
    return suffix != name and parse_directory_name(suffix) == (DirectoryRole.LABELS, "")


def get_split_name(directory_name: str) -> str | None:
    """Return the split that a directory such as `val2017`, `train_set` or `test_images` is named for, if any."""
    _, remainder = parse_directory_name(directory_name)
    match = re.fullmatch(rf"({_SPLIT_WORDS})[ _-]?(?:set|data)?\d*", remainder, re.IGNORECASE)
    return match[1].lower() if match else None


def normalize_stem(stem: str) -> str:
    """Return `stem` in Unicode NFC, because macOS stores file names in decomposed form."""
    return unicodedata.normalize("NFC", stem)


def strip_mask_affix(stem: str) -> str:
    """Remove one prefix or suffix such as `_mask`, `_GT` or `label_`."""
    return _MASK_AFFIX.sub("", stem, count=1)


def strip_image_affix(stem: str) -> str:
    """Remove one prefix or suffix such as `img_` or `_image`."""
    return _IMAGE_AFFIX.sub("", stem, count=1)


def list_file_names(directory: Path, suffixes: tuple[str, ...]) -> list[str]:
    """Return the sorted names of the visible files with one of `suffixes`, or [] if `directory` does not exist."""
    if not directory.is_dir():
        return []
    names = os.listdir(directory)  # noqa: PTH208 - strings sort far faster than paths
    return sorted(name for name in names if name.lower().endswith(suffixes) and not name.startswith("."))


def walk_files(directory: Path, suffixes: tuple[str, ...] = ("",)) -> list[Path]:
    """Return the visible files under `directory` that have one of `suffixes`, sorted within each directory.

    Symbolic links are followed once. Subdirectories that are the output of a Scratchforge command are skipped.
    """
    files: list[Path] = []
    visited_paths: set[Path] = set()
    for parent, directory_names, file_names in os.walk(directory, followlinks=True):
        parent_path = Path(parent)
        resolved_path = parent_path.resolve()
        if resolved_path in visited_paths or (visited_paths and _OUTPUT_MARKERS.intersection(file_names)):
            directory_names.clear()
            continue
        visited_paths.add(resolved_path)
        directory_names[:] = sorted(name for name in directory_names if not name.startswith(_HIDDEN_PREFIXES))
        names = (name for name in file_names if name.lower().endswith(suffixes) and not name.startswith("."))
        files += [parent_path / name for name in sorted(names)]
    return files


class StemIndex:
    """The label files of one directory, by the stem of the image that each belongs to."""

    def __init__(self, files: Iterable[Path], errors: list[str]) -> None:
        """Index `files`. Ambiguous look-ups later append to `errors`."""
        self._errors = errors
        self._by_stem: dict[str, list[Path]] = {}
        self._by_base_stem: dict[str, list[Path]] = {}
        for file in files:
            stem = normalize_stem(file.stem)
            self._by_stem.setdefault(stem, []).append(file)
            self._by_base_stem.setdefault(strip_mask_affix(stem), []).append(file)

    @classmethod
    def from_directory(cls, directory: Path, errors: list[str]) -> "StemIndex":
        return cls((directory / name for name in list_file_names(directory, IMAGE_SUFFIXES)), errors)

    def find_file(self, image_name: str) -> Path | None:
        """Return the file with the stem of `image_name`, or else one with an affix such as `_mask`, or None."""
        name = normalize_stem(image_name)
        stem = name.rpartition(".")[0]
        candidates = self._by_stem.get(stem) or self._by_base_stem.get(stem) or self._by_base_stem.get(name)
        if not candidates and (base_stem := strip_image_affix(stem)) != stem:
            # A bare `001.png` may belong to another image; only `mask_001.png` matches `img_001.png`.
            candidates = [file for file in self._by_base_stem.get(base_stem, ()) if file.stem != base_stem]
        if not candidates:
            return None
        if len(candidates) > 1:
            self._errors.append(f"{candidates[1]}: has the same stem as {candidates[0]}; rename or remove one")
        return candidates[0]


def create_directory_cache(errors: list[str]) -> Callable[[Path], StemIndex]:
    """Return a function that indexes the masks of a directory, and lists each directory only once."""
    return lru_cache(maxsize=None)(lambda directory: StemIndex.from_directory(directory, errors))
