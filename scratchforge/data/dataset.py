"""Opening a dataset in any supported layout."""

import hashlib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from scratchforge.data.annotations import ImageAnnotations
from scratchforge.data.bit_depth import assign_bit_depth, choose_bit_depth, validate_bit_depth
from scratchforge.data.classes import ALL_CLASSES
from scratchforge.data.formats import read_source
from scratchforge.data.formats.base import LabelSet
from scratchforge.data.formats.mvtec import is_mvtec
from scratchforge.data.formats.native import is_native_dataset, read_native_items
from scratchforge.data.formats.tree import FileTree, format_paths
from scratchforge.data.formats.unsupported import SUPPORTED_FORMATS
from scratchforge.data.images import IMAGE_FORMAT_NAMES
from scratchforge.data.item_resolution import assign_unique_names, attach_ignore_masks, resolve_labels
from scratchforge.data.mask_files import UPRIGHT, decode_mask
from scratchforge.data.metadata import DatasetManifest
from scratchforge.data.types import DatasetItem
from scratchforge.runtime.errors import InputError, raise_input_errors
from scratchforge.runtime.files import PathLike
from scratchforge.runtime.hashing import hash_files
from scratchforge.runtime.manifest import read_manifest
from scratchforge.runtime.resources import pause_garbage_collection

TIERS = ("high", "medium", "low")
_HASH_LENGTH = 16
_DEFECT_DIRECTORY_NAME = re.compile(
    r"(?<!no[ _-])(?<!non[ _-])(?<![a-z])"  # Excludes "no_defect".
    r"(?:scratch|defect|crack|damage|reject|fail|anomal|abnormal|(?:bad|ng|nok|dents?|dented)(?![a-z]))"
    r"(?![a-z]*[ _-]?free)",  # Excludes "defect-free".
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Dataset:
    """Images paired with their labels. Nothing is decoded until an item is loaded."""

    directory: Path
    items: list[DatasetItem]
    description: dict[str, Any]  # The content of dataset.json; empty for photographs.
    classes: tuple[str, ...] = ()  # The `classes` argument of `open_dataset`.
    exported_from: dict[str, Any] = field(default_factory=dict)  # The description of the dataset that was exported.

    @property
    def synthetic(self) -> bool:
        """Whether a Scratchforge generator wrote this directory."""
        return bool(self.description)

    @property
    def provenance(self) -> dict[str, Any]:
        """Return the description of this generated dataset, or of the source of this export; empty for photographs."""
        return self.description or self.exported_from

    def select_tiers(self, tiers: Collection[str]) -> list[DatasetItem]:
        """Return the renders whose finish was graded into one of `tiers`. Raises InputError if it is not graded."""
        if "grades" not in self.description:
            raise InputError(f"{self.directory}: has no tiers; run `scratchforge grade` on it first")
        finishes = {grade["finish"] for grade in self.description["grades"]["finishes"] if grade["tier"] in tiers}
        return [item for item in self.items if item.metadata.get("finish") in finishes]


DatasetLike = PathLike | Dataset


def open_dataset(source: DatasetLike, classes: Sequence[str] = (), *, bit_depth: int | None = None) -> Dataset:
    """Pair the images of `source` with their labels, and resolve their classes, mask encoding and bit depth.

    Args:
        source: A directory or label file in a layout of docs/your-files.md. An open dataset keeps its classes.
        classes: The class names or values that count as scratches, or "all". Required for labels with several classes.
        bit_depth: The significant bits of 16-bit photographs. By default it is inferred from all of them.

    Returns:
        The dataset, with no image decoded yet.

    Raises:
        InputError: If `source` has no labels, is ambiguous, or has invalid label files. The message lists them.
    """
    return _open_source(source, classes, bit_depth, allow_unlabelled=False)


def open_photographs(source: DatasetLike, classes: Sequence[str] = (), *, bit_depth: int | None = None) -> Dataset:
    """Call `open_dataset`, but treat an image, or a directory without labels of any kind, as clean images."""
    return _open_source(source, classes, bit_depth, allow_unlabelled=True)


def open_backgrounds(source: Path, *, bit_depth: int | None = None) -> Dataset:
    """Open images of a surface. Labels of every class, including boxes, mark the pixels to exclude.

    Args:
        source: As for `open_photographs`. For an MVTec directory, its train/good/ is opened.
        bit_depth: As for `open_dataset`.

    Raises:
        InputError: As for `open_photographs`.
    """
    if is_mvtec(source) and (source / "train/good").is_dir():
        source = source / "train/good"
    dataset = _open_source(source, ALL_CLASSES, bit_depth, allow_unlabelled=True, allow_boxes=True)
    items = [replace(item, mask=None) if _has_blank_outer_mask(item, source) else item for item in dataset.items]
    return replace(dataset, items=items)


def _has_blank_outer_mask(item: DatasetItem, source: Path) -> bool:
    """Return whether the mask of `item` is all zero and outside `source`.

    Such a mask is not one of the source's files, and must not change the key of a stored run.
    """
    if not isinstance(item.mask, Path) or item.mask.absolute().is_relative_to(source.absolute()) or source.is_file():
        return False
    return not decode_mask(item.mask).values.any()


def list_labelled_images(source: Path) -> list[DatasetItem] | None:
    """List a labelled source's images, under the names that `open_dataset` gives them, without validating labels.

    Returns:
        The items, whose labels must not be loaded. None if `source` has no labels in a supported format, or is
        ambiguous.
    """
    try:
        if is_native_dataset(source):
            samples, added_items = read_native_items(source, [])
            return assign_unique_names(samples + added_items, []) if added_items else samples
        tree, labels = read_source(source, [], merge_splits=True)
    except InputError:
        return None
    if labels is None:
        return None
    return attach_ignore_masks(assign_unique_names(labels.items, []), tree.root, [])


def hash_items(items: Sequence[DatasetItem]) -> str:
    """Return a hash of the images, their labels and the selected mask values, independent of the file paths."""
    files_hash = hash_files(*(file for item in items for file in item.files))
    shapes = [item.mask.shapes for item in items if isinstance(item.mask, ImageAnnotations)]
    item_decoding_options = [decoding_options for item in items if (decoding_options := _get_decoding_options(item))]
    # Format 1 hashed the two-element tuple.
    content = (files_hash, shapes, item_decoding_options) if item_decoding_options else (files_hash, shapes)
    return hashlib.sha256(repr(content).encode()).hexdigest()[:_HASH_LENGTH]


def _get_decoding_options(item: DatasetItem) -> tuple[object, ...]:
    """Return the item's decoding options that differ from the default: upright, with non-zero values as scratch."""
    encoding = item.mask_encoding
    decoding_options: tuple[object, ...] = () if item.label_orientation == UPRIGHT else (item.label_orientation,)
    if encoding and (encoding.scratch_values is not None or encoding.ignored_values):
        scratch_values = None if encoding.scratch_values is None else sorted(encoding.scratch_values)
        decoding_options += (scratch_values, sorted(encoding.ignored_values))
    return decoding_options


@pause_garbage_collection()
def _open_source(
    source: DatasetLike,
    classes: Sequence[str],
    bit_depth: int | None,
    *,
    allow_unlabelled: bool,
    allow_boxes: bool = False,
) -> Dataset:
    validate_bit_depth(bit_depth)
    if isinstance(source, Dataset):
        return replace(source, items=assign_bit_depth(source.items, bit_depth)) if bit_depth else source
    path = Path(source)
    classes = (classes,) if isinstance(classes, str) else tuple(map(str, classes))
    if not path.exists():
        raise InputError(f"{path}: no such file or directory")
    if is_native_dataset(path):
        dataset = _open_native_dataset(path, classes, bit_depth)
    else:
        dataset = _open_foreign_dataset(path, classes, bit_depth, allow_unlabelled, allow_boxes)
    if not dataset.items:
        raise InputError(f"{path}: has no {IMAGE_FORMAT_NAMES} images")
    return dataset


def _open_native_dataset(directory: Path, classes: tuple[str, ...], bit_depth: int | None) -> Dataset:
    manifest_path = directory / DatasetManifest.FILENAME
    description = read_manifest(manifest_path, DatasetManifest.KIND, DatasetManifest.FORMAT_VERSION)
    errors: list[str] = []
    items, added_items = read_native_items(directory, errors)
    if added_items:
        labels = LabelSet(attach_ignore_masks(added_items, directory, errors), may_ignore_exif=True)
        added_items = resolve_labels(directory, labels, classes, errors, allow_boxes=False)
        items += assign_bit_depth(added_items, choose_bit_depth(added_items, bit_depth))
        items = assign_unique_names(items, errors)
    raise_input_errors(errors)
    return Dataset(directory, items, description, classes)


def _open_foreign_dataset(
    source: Path, classes: tuple[str, ...], bit_depth: int | None, allow_unlabelled: bool, allow_boxes: bool
) -> Dataset:
    errors: list[str] = []
    tree, labels = read_source(source, errors)
    if labels is None:
        if not allow_unlabelled:
            raise InputError(f"{source}: not a dataset: it needs images/ and masks/, or labels as {SUPPORTED_FORMATS}")
        labels = _list_clean_images(tree)
    items = attach_ignore_masks(assign_unique_names(labels.items, errors), tree.root, errors)
    items = resolve_labels(source, replace(labels, items=items), classes, errors, allow_boxes=allow_boxes)
    provenance = labels.provenance
    if provenance:
        items = [replace(item, metadata=provenance.metadata.get(item.image.stem, {})) for item in items]
    stored_bit_depth = provenance.bit_depth if provenance else None
    items = assign_bit_depth(items, choose_bit_depth(items, bit_depth, stored=stored_bit_depth))
    directory = source.parent if source.is_file() else source
    return Dataset(directory, items, {}, classes, provenance.description if provenance else {})


def _list_clean_images(tree: FileTree) -> LabelSet:
    """Return every image of `tree` as a clean item. Raises InputError for several splits or a defect directory."""
    tree.require_single_split(tree.images)
    directories = sorted({image.parent for image in tree.images})
    for directory in directories:
        if any(_DEFECT_DIRECTORY_NAME.search(name) for name in directory.relative_to(tree.root).parts):
            raise InputError(
                f"{tree.source}: has no labels, and {directory} may hold defective parts; "
                f"add masks, or name a directory of clean images among {format_paths(directories)}"
            )
    return LabelSet([DatasetItem(image, None) for image in tree.images])
