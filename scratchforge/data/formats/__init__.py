"""Label formats, a module for each, and the detection of a source's format."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from scratchforge.data.class_names import YAML_SUFFIXES
from scratchforge.data.formats import coco, cvat, labelme, mask_images, mvtec, voc, yolo
from scratchforge.data.formats.base import LabelFormat, LabelSet, get_document_root
from scratchforge.data.formats.tree import DOCUMENT_SUFFIXES, FileTree
from scratchforge.data.formats.unsupported import SUPPORTED_FORMATS, reject_unsupported_labels
from scratchforge.data.images import IMAGE_SUFFIXES
from scratchforge.runtime.errors import InputError

# Shape formats take precedence over mask images, which tools often also write for display. A masks/ directory takes
# precedence over both.
_FORMATS = (mvtec.FORMAT, voc.FORMAT, yolo.FORMAT, coco.FORMAT, cvat.FORMAT, labelme.FORMAT, mask_images.FORMAT)


class SourceLabels(NamedTuple):
    tree: FileTree
    labels: LabelSet | None  # None if the source has no labels of any kind.


def read_source(source: Path, errors: list[str], *, merge_splits: bool = False) -> SourceLabels:
    """Detect the format of `source`, and pair its images with their labels.

    Args:
        source: A directory, an image, a COCO, CVAT or dataset YAML file, or a text file that lists a split.
        errors: Receives a message for each invalid file.
        merge_splits: Whether to merge several splits of mask images instead of rejecting them.

    Returns:
        The source's files, and its labels if it has any.

    Raises:
        InputError: If the source is ambiguous, or has labels that cannot be read.
    """
    tree = replace(_build_tree(source), merges_splits=merge_splits)
    if source.is_file() and source.suffix.lower() in IMAGE_SUFFIXES:
        return SourceLabels(tree, None)
    if labels := _read_tree(tree, errors):
        return SourceLabels(tree, labels)
    outer_tree = tree.add_parallel_labels()
    outer_labels = _read_tree(outer_tree, errors) if outer_tree else None
    if outer_tree and outer_labels and outer_labels.items:
        return SourceLabels(outer_tree, outer_labels)
    reject_unsupported_labels(tree)
    if outer_tree and not outer_labels:
        reject_unsupported_labels(outer_tree)
    if source.suffix.lower() in YAML_SUFFIXES and source.is_file():
        raise InputError(f"{source}: there is no label file for any of its images")
    if source.is_file():
        raise InputError(f"{source}: is not an image or a label file; Scratchforge reads {SUPPORTED_FORMATS}")
    return SourceLabels(tree, None)


def _build_tree(source: Path) -> FileTree:
    suffix = source.suffix.lower()
    if source.is_dir():
        return FileTree.from_directory(source)
    if suffix in DOCUMENT_SUFFIXES:
        root = get_document_root(source)
        return FileTree(source, root, [source.absolute() if root.is_absolute() else source])
    if voc.is_split_list(source):
        return replace(FileTree.from_directory(source.absolute().parents[2]), source=source)
    if suffix not in (".txt", *YAML_SUFFIXES):
        return FileTree(source, source.parent, [source])
    images = yolo.list_split_images(source)
    directory = Path(os.path.commonpath([image.parent for image in images])) if images else source.parent
    return replace(
        FileTree.from_directory(directory),
        source=source,
        selected_images=frozenset(images) or None,
        class_file=source if suffix in YAML_SUFFIXES else None,
    )


def _read_tree(tree: FileTree, errors: list[str]) -> LabelSet | None:
    """Read the format whose label files have the smallest depth in `tree`.

    Deeper label files are treated as exported copies.
    """
    candidates: list[tuple[int, LabelFormat, list[Path]]] = []
    has_mask_directory = bool(tree.list_files_under("masks", tree.list_files(*IMAGE_SUFFIXES)))
    for label_format in [mask_images.FORMAT] if has_mask_directory else _FORMATS:
        if files := label_format.find_files(tree):
            depth = 0 if label_format is mvtec.FORMAT else min(len(tree.get_group(file)) for file in files)
            candidates.append((depth, label_format, files))
            if depth == 0:
                break
    if not candidates:
        return None
    _, label_format, files = min(candidates, key=lambda candidate: candidate[0])
    labels = label_format.read_labels(tree, files, errors)
    return replace(labels, items=[item for item in labels.items if tree.is_selected(item.image)])
