"""The interface of a label format, and functions that several formats share."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

from pydantic import ConfigDict

from scratchforge.data.class_names import ClassNames
from scratchforge.data.formats.tree import FileTree, format_paths
from scratchforge.data.pairing import DirectoryRole, list_file_names, parse_directory_name
from scratchforge.data.provenance import Provenance
from scratchforge.data.types import DatasetItem
from scratchforge.runtime.config import Settings
from scratchforge.runtime.errors import InputError

_MAX_PROBED_NAMES = 200


@dataclass(frozen=True)
class LabelSet:
    """A dataset as its format stores it, before classes are selected."""

    items: list[DatasetItem]
    class_values: dict[str, list[str]] = field(default_factory=dict)  # Ids of declared classes, by normalized name.
    mask_class_names: ClassNames | None = None
    # The class of each image path, for formats with image-level classes.
    item_classes: dict[Path, str] = field(default_factory=dict)
    provenance: Provenance | None = None
    may_ignore_exif: bool = False  # Some programs that write this format do not rotate images by EXIF.


class LabelFormat(NamedTuple):
    """The detection and read functions of one label format."""

    find_files: Callable[[FileTree], list[Path]]  # Returns the tree's label files in this format, if any.
    read_labels: Callable[[FileTree, list[Path], list[str]], LabelSet]  # Appends a message for each invalid file.


class ForeignModel(Settings):
    """Part of another tool's file. Unknown keys are ignored, and ids may be numbers or strings."""

    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True)


def select_single_document(tree: FileTree, files: list[Path], format_name: str) -> Path:
    """Return the label file in `files` that covers the whole dataset.

    Raises:
        InputError: There are several candidates. The message lists them.
    """
    top_level_files = [file for file in files if not tree.get_group(file)]
    files = top_level_files or files
    if len(files) == 1:
        return files[0]
    directories = list(dict.fromkeys(file.parent for file in files))
    if len(directories) == len(files):
        raise InputError(f"{tree.source}: has several splits; name one of {format_paths(directories)}")
    raise InputError(f"{tree.source}: has several {format_name} files; name one of {format_paths(files)}")


def get_document_root(document: Path) -> Path:
    """Return the dataset directory that contains `document`, directly or in a subdirectory such as annotations/."""
    directory = document.parent
    if parse_directory_name(directory.absolute().name)[0] is not DirectoryRole.LABELS:
        return directory
    return directory.parent if directory.name else directory.absolute().parent


def locate_images(document: Path, names: Sequence[str], split: str, errors: list[str]) -> list[Path | None]:
    """Resolve the image `names` that `document` lists. A `split` directory takes precedence.

    Args:
        document: The label file.
        names: The stored image paths: relative, absolute on another machine, with backslashes, or URL-encoded.
        split: The name of the subdirectory that may hold the images.
        errors: Receives a message for each image that is missing or listed twice.

    Returns:
        The path of each image, or None for a missing image.
    """
    root = get_document_root(document)
    image_names = (
        name for name in list_file_names(root, ("",)) if parse_directory_name(name)[0] is DirectoryRole.IMAGES
    )
    image_directories = [root / "images", *(root / name for name in image_names if name != "images")]
    split_directories = [root / "images" / split, root / split / "images", root / split, root / f"{split}_images"]
    other_directories = [document.parent, root, *image_directories, root / "data"]

    def has_listed_image(directory: Path) -> bool:
        return directory.is_dir() and any(_find_image([directory], name) for name in names[:_MAX_PROBED_NAMES])

    directories = [directory for directory in split_directories if split and has_listed_image(directory)]
    # A name that starts with a directory, such as train/0001.png, is unambiguous wherever it is found.
    nested_directories = list(dict.fromkeys([*directories, *other_directories]))
    directories = directories or nested_directories
    paths: list[Path | None] = []
    seen_paths = set()
    for name in names:
        is_nested = "/" in name.replace("\\", "/")
        path = _find_image(nested_directories, name, whole_name=True) if is_nested else None
        path = path or _find_image(directories, name)
        if path is None:
            errors.append(f"{document}: lists {name}, which is neither beside it nor in images/")
        elif path in seen_paths:
            errors.append(f"{document}: lists the image {path} more than once")
        seen_paths.add(path)
        paths.append(path)
    return paths


def _find_image(directories: Sequence[Path], name: str, *, whole_name: bool = False) -> Path | None:
    """Return the path of the longest suffix of `name` that exists in one of `directories`, or None."""
    name_variants = [name, unquote(name), unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)]
    for name_variant in dict.fromkeys(name_variants):
        parts = PurePosixPath(name_variant.replace("\\", "/")).parts
        for start_index in range(1 if whole_name else len(parts)):
            for directory in directories:
                if (path := directory.joinpath(*parts[start_index:])).is_file():
                    return path
    return None
