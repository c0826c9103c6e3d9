"""Format-independent resolution of a dataset's item names, classes, mask values and ignore masks."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from scratchforge.data.annotations import BoxShape, ImageAnnotations, Shape
from scratchforge.data.classes import ALL_CLASSES, is_reserved, normalize_class_name, select_classes
from scratchforge.data.formats.base import LabelSet
from scratchforge.data.mask_inference import infer_mask_encoding
from scratchforge.data.orientation import resolve_label_orientation
from scratchforge.data.pairing import DirectoryRole, create_directory_cache, normalize_stem, parse_directory_name
from scratchforge.data.types import DatasetItem
from scratchforge.runtime.errors import raise_input_errors


def assign_unique_names(items: list[DatasetItem], errors: list[str]) -> list[DatasetItem]:
    """Return `items` with subdirectory prefixes if stems are duplicated.

    Each remaining duplicate appends a message to `errors`.
    """
    if len({normalize_stem(item.stem) for item in items}) == len(items):
        return items
    common_directory = os.path.commonpath({item.image.parent.absolute() for item in items})
    first_images: dict[str, Path] = {}
    named_items = []
    for item in items:
        directory_names = item.image.parent.absolute().relative_to(common_directory).parts
        named_item = replace(item, prefix=item.prefix or "".join(f"{name}_" for name in directory_names))
        first_image = first_images.setdefault(normalize_stem(named_item.stem), item.image)
        if first_image != item.image:
            errors.append(f"{item.image}: has the same stem as {first_image}; rename one")
        named_items.append(named_item)
    return named_items


def attach_ignore_masks(items: list[DatasetItem], root: Path, errors: list[str]) -> list[DatasetItem]:
    """Find each item's file in `root`/ignore/, or in an ignore/ that is parallel to its image directory."""
    index_directory = create_directory_cache(errors)
    parallel_directories = {
        directory: _list_ignore_directories(directory, root) for directory in {item.image.parent for item in items}
    }
    stem_counts = Counter(item.image.stem for item in items)
    attached_items = []
    for item in items:
        candidates = [(directory, item.image.name) for directory in parallel_directories[item.image.parent]]
        if stem_counts[item.image.stem] > 1:  # An unprefixed stem directly in ignore/ would match several images.
            candidates = [entry for entry in candidates if entry[0] != root / "ignore" or not item.prefix]
        candidates.append((root / "ignore", item.name))
        ignore = next(
            filter(None, (index_directory(directory).find_file(name) for directory, name in candidates)), None
        )
        attached_items.append(replace(item, ignore=ignore) if ignore else item)
    return attached_items


def _list_ignore_directories(image_directory: Path, root: Path) -> list[Path]:
    candidates = [image_directory / "ignore"]
    for ancestor in (image_directory, *image_directory.parents):
        if parse_directory_name(ancestor.name)[0] is DirectoryRole.IMAGES:
            candidates.append(ancestor.parent / "ignore" / image_directory.relative_to(ancestor))
            break
        if ancestor == root:
            candidates.append(root / "ignore" / image_directory.relative_to(root))
            break
    return [directory for directory in candidates if directory.is_dir()]


def resolve_labels(
    source: Path, labels: LabelSet, classes: Sequence[str], errors: list[str], *, allow_boxes: bool
) -> list[DatasetItem]:
    """Return items that load only the selected classes, aligned with their images.

    Args:
        source: The dataset, for error messages.
        labels: The result of the format's reader.
        classes: The names or values that count as scratches, or "all".
        errors: The errors found so far.
        allow_boxes: Whether to rasterize boxes, for a caller that only excludes the labelled pixels.

    Raises:
        InputError: If `errors` is not empty, a label is invalid, or the classes are ambiguous.
    """
    items = labels.items
    if labels.item_classes:
        items = _select_items_by_class(source, labels, classes, errors)
        classes = ALL_CLASSES
    if any(isinstance(item.mask, ImageAnnotations) for item in items):
        items = _select_shapes(source, labels, classes, errors, allow_boxes)
    raise_input_errors(errors)
    mask_paths = [item.mask for item in items if isinstance(item.mask, Path)]
    if mask_paths:
        encoding = infer_mask_encoding(source, mask_paths, classes, labels.mask_class_names)
        items = [replace(item, mask_encoding=encoding) for item in items]
    if labels.may_ignore_exif:
        items = resolve_label_orientation(source, items, assume_upright=not mask_paths)
    return items


def _select_items_by_class(
    source: Path, labels: LabelSet, classes: Sequence[str], errors: list[str]
) -> list[DatasetItem]:
    """Return the clean items and the items whose image-level class is selected by `classes`."""
    used_names = set(labels.item_classes.values())
    selected_names = select_classes(source, dict.fromkeys(used_names, ()), used_names, classes)
    items = [item for item in labels.items if labels.item_classes.get(item.image) in (None, *selected_names)]
    errors += [f"{item.image}: has no mask" for item in items if item.image in labels.item_classes and not item.mask]
    return items


def _select_shapes(
    source: Path, labels: LabelSet, classes: Sequence[str], errors: list[str], allow_boxes: bool
) -> list[DatasetItem]:
    annotations = [item.mask for item in labels.items if isinstance(item.mask, ImageAnnotations)]
    name_by_label = {
        label: normalize_class_name(label) for label in {shape.label for entry in annotations for shape in entry.shapes}
    }
    used_names = {name for name in name_by_label.values() if not is_reserved(name)}
    if errors and not classes:  # After read errors, the class list is incomplete.
        raise_input_errors(errors)
    selected_names = select_classes(source, dict.fromkeys(used_names, ()) | labels.class_values, used_names, classes)

    def is_selected_shape(shape: Shape) -> bool:
        return name_by_label[shape.label] in selected_names or is_reserved(name_by_label[shape.label])

    items = []
    for item in labels.items:
        if isinstance(item.mask, ImageAnnotations):
            shapes = list(filter(is_selected_shape, item.mask.shapes))
            errors += [
                f"{item.mask.file}: {shape.location} is a box or a point, and a segmenter needs outlines; "
                f"draw the class {shape.label!r} as polygons or masks, or select another with --class"
                for shape in shapes
                if isinstance(shape, BoxShape) and not allow_boxes and not is_reserved(name_by_label[shape.label])
            ]
            item = replace(item, mask=replace(item.mask, shapes=shapes))
        items.append(item)
    return items
