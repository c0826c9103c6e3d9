"""The files of a dataset directory, classified by the names of their subdirectories."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from scratchforge.data.class_names import CLASS_FILENAMES, YAML_SUFFIXES, ClassNames, find_class_names, read_class_names
from scratchforge.data.images import IMAGE_SUFFIXES
from scratchforge.data.pairing import (
    DirectoryRole,
    StemIndex,
    get_split_name,
    is_label_directory_of,
    list_file_names,
    normalize_stem,
    parse_directory_name,
    strip_mask_affix,
    walk_files,
)
from scratchforge.data.provenance import Provenance
from scratchforge.runtime.errors import InputError

DOCUMENT_SUFFIXES = (".json", ".xml")
# Maximum number of levels between a source such as images/train/day1 and its `images` ancestor.
_MAX_IMAGE_DIRECTORY_DEPTH = 3
_MAX_SEARCHED_NAMES = 20
_MAX_LISTED_PATHS = 12


@dataclass(frozen=True)
class FileTree:
    """The files that are searched for one dataset's images and labels."""

    source: Path  # The path that the user passed.
    root: Path  # The directory that contains all of `files`.
    files: list[Path]
    # If set, the dataset contains only these images, such as those of a split list.
    selected_images: frozenset[Path] | None = None
    class_file: Path | None = None  # This file takes precedence over the class lists in the tree.
    merges_splits: bool = False  # Whether to allow several splits, for a caller that only lists the images.

    @classmethod
    def from_directory(cls, directory: Path) -> "FileTree":
        return cls(directory, directory, walk_files(directory))

    def add_parallel_labels(self) -> "FileTree | None":
        """Return a tree that adds the label directories parallel to the root or its `images` ancestor, or None."""
        if not self.images:
            return None
        directory = self.root.absolute()
        ancestors = [directory, *directory.parents][:_MAX_IMAGE_DIRECTORY_DEPTH]
        image_directories = [path for path in ancestors if parse_directory_name(path.name)[0] is DirectoryRole.IMAGES]
        image_root = image_directories[0] if image_directories else directory
        root = image_root.parent
        sibling_names = list_file_names(root, ("",)) if os.access(root, os.R_OK) else []
        label_directory_names = [name for name in sibling_names if is_label_directory_of(name, image_root.name)]
        is_dataset_part = bool(image_directories or get_split_name(directory.name))
        if not sibling_names or not (label_directory_names or is_dataset_part):
            return None
        files = [file.absolute() for file in self.files]
        for name in label_directory_names:
            files += walk_files(root / name / directory.relative_to(image_root))
        if is_dataset_part:
            files += self._find_outer_documents(root, directory.name)
        # A class list declares that images/ and its splits are labelled, though not a directory such as images/clean.
        if image_root.name == "images" and (directory == image_root or get_split_name(directory.name)):
            files += [root / name for name in list_file_names(root, (*CLASS_FILENAMES, *YAML_SUFFIXES))]
        selected_images = frozenset(image.absolute() for image in self.images)
        return replace(self, root=root, files=list(dict.fromkeys(files)), selected_images=selected_images)

    def _find_outer_documents(self, root: Path, split: str) -> list[Path]:
        """Return the JSON and XML files in `root` and its annotations/ that mention this tree's images."""
        step = max(1, len(self.images) // _MAX_SEARCHED_NAMES)
        names = [image.name.encode(errors="surrogateescape") for image in self.images[::step]]
        documents = []
        for directory in (root, root / "annotations"):
            for filename in list_file_names(directory, DOCUMENT_SUFFIXES):
                content = read_sniffed_bytes(directory / filename)
                if any(name in content for name in names):
                    documents.append(directory / filename)
        return [path for path in documents if split.lower() in path.stem.lower()] or documents

    @cached_property
    def _files_by_directory(self) -> dict[Path, list[Path]]:
        files = defaultdict(list)
        for file in self.files:
            files[file.parent].append(file)
        return files

    @cached_property
    def _parsed_directories(self) -> dict[Path, tuple[set[DirectoryRole], tuple[str, ...]]]:
        parsed_directories = {}
        for directory in self._files_by_directory:
            names = [parse_directory_name(name) for name in directory.relative_to(self.root).parts]
            parsed_directories[directory] = (
                {role for role, _ in names},
                tuple(remainder for _, remainder in names if remainder),
            )
        return parsed_directories

    def has_role(self, file: Path, role: DirectoryRole) -> bool:
        """Return whether any directory between the root and `file` has `role`."""
        return role in self._parsed_directories[file.parent][0]

    def get_group(self, file: Path) -> tuple[str, ...]:
        """Return the parent directory names of `file`, excluding role names such as `images` and `masks`.

        An image and its label file have the same group.
        """
        return self._parsed_directories[file.parent][1]

    def list_files(self, *suffixes: str) -> list[Path]:
        """Return the files that have one of `suffixes`, except those under ignore/."""
        files = (
            file for file in self.files if file.name.lower().endswith(suffixes) and file.name != Provenance.FILENAME
        )
        return [file for file in files if not self.has_role(file, DirectoryRole.IGNORE)]

    def list_files_under(self, name: str, files: Sequence[Path]) -> list[Path]:
        """Return the subset of `files` under the root's subdirectory `name`."""
        depth = len(self.root.parts)
        return [file for file in files if file.parts[depth] == name]

    @cached_property
    def all_images(self) -> list[Path]:
        """Return the image files outside label directories.

        If there are image directories, only their files are returned.
        """
        files = [file for file in self.list_files(*IMAGE_SUFFIXES) if not self.has_role(file, DirectoryRole.LABELS)]
        if standard_files := self.list_files_under("images", files):
            return standard_files
        if any(DirectoryRole.LABELS in roles for roles, _ in self._parsed_directories.values()):
            return [file for file in files if self.has_role(file, DirectoryRole.IMAGES)] or files
        return files

    @cached_property
    def images(self) -> list[Path]:
        """Return the subset of `all_images` that is selected."""
        return [image for image in self.all_images if self.is_selected(image)]

    @cached_property
    def image_stems(self) -> set[str]:
        return {image.stem for image in self.all_images}

    def is_selected(self, image: Path) -> bool:
        return self.selected_images is None or image in self.selected_images

    def pair_affixed_masks(self, errors: list[str]) -> tuple[list[Path], dict[Path, Path]]:
        """Return the image files with a mask affix, such as a_mask.png, and the mask file of each other image."""
        masks = [file for file in self.all_images if strip_mask_affix(file.stem) != file.stem]
        images = sorted(set(self.all_images).difference(masks))
        return masks, self.pair_files(images, masks, errors) if masks else {}

    def list_photographs(self, labelled_images: Collection[Path]) -> list[Path]:
        """Return `images` without their sibling mask files. Images in `labelled_images` are always included."""
        masks = set(self.pair_affixed_masks([])[1].values())
        return [image for image in self.images if image in labelled_images or image not in masks]

    def pair_files(self, images: Sequence[Path], label_files: Iterable[Path], errors: list[str]) -> dict[Path, Path]:
        """Return the label file of each image that has one: a sibling, or in a parallel or flat directory."""
        files_by_group = defaultdict(list)
        for file in label_files:
            files_by_group[self.get_group(file)].append(file)
        indexes = {group: StemIndex(files, errors) for group, files in files_by_group.items()}
        stem_counts = Counter(normalize_stem(image.stem) for image in images)
        label_file_by_image = {}
        for image in images:
            group = self.get_group(image)
            label_file = indexes[group].find_file(image.name) if group in indexes else None
            if not label_file and group and () in indexes and stem_counts[normalize_stem(image.stem)] == 1:
                label_file = indexes[()].find_file(image.name)
            if label_file:
                label_file_by_image[image] = label_file
        return label_file_by_image

    def find_class_names(self, label_file: Path) -> ClassNames | None:
        """Read the class list nearest to `label_file`. A split such as train/ has its list one level above the root."""
        if self.class_file:
            return read_class_names(self.class_file)
        directories = [directory for directory in label_file.parents if directory.is_relative_to(self.root)]
        if get_split_name(self.root.absolute().name):
            directories.append(self.root.absolute().parent)
        return find_class_names(directories)

    def require_single_split(self, images: Iterable[Path]) -> None:
        """Raise InputError if `images` lie in several splits, since mixing them would leak test images."""
        splits: dict[Path, str | None] = {}
        for directory in {image.parent for image in images if image.is_relative_to(self.root)}:
            names = directory.relative_to(self.root).parts
            depth = next((depth for depth, name in enumerate(names, 1) if get_split_name(name)), None)
            if depth:
                splits[self.root.joinpath(*names[:depth])] = get_split_name(names[depth - 1])
            else:
                splits[directory] = None
        if len(set(splits.values())) > 1 and not self.merges_splits:
            raise InputError(f"{self.source}: has several splits; name one of {format_paths(sorted(splits))}")


def format_paths(paths: Sequence[Path]) -> str:
    """Format `paths` for an error message, truncated to `_MAX_LISTED_PATHS` entries."""
    omitted_count = len(paths) - _MAX_LISTED_PATHS
    return ", ".join(map(str, paths[:_MAX_LISTED_PATHS])) + (f" and {omitted_count} more" if omitted_count > 0 else "")


def read_sniffed_bytes(path: Path, size: int = -1) -> bytes:
    """Read a file to recognise its format by keywords. NUL bytes are removed, so that UTF-16 is recognised too.

    Raises:
        InputError: `path` cannot be read.
    """
    try:
        with path.open("rb") as file:
            return file.read(size).replace(b"\0", b"")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
