"""Ultralytics YOLO segmentation: a text file of normalized polygons for each image."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scratchforge.data.annotations import BoxShape, ContourShape, ImageAnnotations, PolygonShape, Shape, scale_vertices
from scratchforge.data.class_names import CLASS_FILENAMES, YAML_SUFFIXES, is_dataset_yaml, read_yaml
from scratchforge.data.classes import BACKGROUND_NAMES
from scratchforge.data.contours import (
    PolygonTraits,
    classify_polygon,
    convert_to_pixel_indices,
    has_staircase_outline,
    select_contours,
)
from scratchforge.data.formats.base import LabelFormat, LabelSet
from scratchforge.data.formats.tree import FileTree, format_paths, read_sniffed_bytes
from scratchforge.data.images import IMAGE_SUFFIXES, open_image_file
from scratchforge.data.mask_files import UPRIGHT, get_orientation, is_transposing
from scratchforge.data.pairing import DirectoryRole, walk_files
from scratchforge.data.provenance import Provenance
from scratchforge.data.types import DatasetItem
from scratchforge.runtime.errors import InputError, raise_input_errors
from scratchforge.runtime.files import read_text

_SPLIT_KEYS = ("train", "val", "validation", "test")
_LABEL_LINE = re.compile(rb"(?m)^[^\w\n]*\d+(?:\.0*)?(?:[ \t,;]+-?[\d.,]+(?:[eE][-+]?\d+)?){4,}")
_SNIFFED_BYTES = 1024
_BOX_VALUE_COUNTS = (4, 5)  # x, y, width, height and, in saved predictions, a confidence.
_MAX_OVERSHOOT = 0.1  # Maximum distance of a normalized coordinate from the range 0 to 1.
_MAX_ROUNDING_ERROR_PX = 0.1
_VERSION_0_1_LINE = re.compile(r"0(?: [01]\.\d{7})+")


class _Row(NamedTuple):
    """One line of a label file."""

    line_number: int
    class_id: int
    coordinates: list[float]
    text: str


def _find_files(tree: FileTree) -> list[Path]:
    """Return the text files that belong to an image or have label lines."""
    text_files = [file for file in tree.list_files(".txt") if file.name not in CLASS_FILENAMES]
    label_directory_files = [file for file in text_files if tree.has_role(file, DirectoryRole.LABELS)]
    sidecar_files = list(tree.pair_files(tree.all_images, text_files, []).values())
    has_polygons = any(_has_label_line(file) for file in sidecar_files)
    # Cameras also write a text file beside each image.
    if sidecar_files and (has_polygons or all(not read_sniffed_bytes(file).strip() for file in sidecar_files)):
        sidecar_file_set = set(sidecar_files)
        return [file for file in text_files if file in sidecar_file_set or _has_label_line(file)]
    paired_label_files = set(sidecar_files) & set(label_directory_files)
    return [file for file in label_directory_files if file in paired_label_files or _has_label_line(file)]


def _has_label_line(file: Path) -> bool:
    return bool(_LABEL_LINE.search(read_sniffed_bytes(file, _SNIFFED_BYTES)))


def _read_labels(tree: FileTree, files: list[Path], errors: list[str]) -> LabelSet:
    if tree.selected_images is None:
        for config in tree.list_files(*YAML_SUFFIXES):
            if config.parent == tree.root and is_dataset_yaml(config):
                _select_split(config, parent_directory=tree.root)
    tree.require_single_split(tree.images)
    label_file_by_image = tree.pair_files(tree.all_images, files, errors)
    paired_files = set(label_file_by_image.values())
    errors += [f"{file}: has no image" for file in files if file not in paired_files]
    class_names = tree.find_class_names(files[0])
    name_by_class_id = class_names.by_id if class_names else {}
    rows_by_image = {
        image: _read_rows(label_file_by_image[image], errors) for image in tree.images if image in label_file_by_image
    }
    contour_rows = _find_contour_rows(rows_by_image)
    items = []
    for image in tree.list_photographs(label_file_by_image):
        shapes = [
            _create_shape(row, label, (image, row.line_number) in contour_rows)
            for row in rows_by_image.get(image, ())
            if (label := name_by_class_id.get(row.class_id, str(row.class_id))) not in BACKGROUND_NAMES
        ]
        # By YOLO's convention, an image without a label file is clean.
        annotations = ImageAnnotations(label_file_by_image[image], shapes) if image in label_file_by_image else None
        items.append(DatasetItem(image, annotations))
    provenance = Provenance.read(tree.root) if Provenance.exists_in(tree.root) else None
    return LabelSet(items, class_names.list_class_values() if class_names else {}, provenance=provenance)


def _read_rows(file: Path, errors: list[str]) -> list[_Row]:
    try:
        lines = enumerate(read_text(file).splitlines(), 1)
        return [_parse_row(file, line_number, line.strip()) for line_number, line in lines if line.strip()]
    except InputError as error:
        errors.append(str(error))
        return []


def _parse_row(file: Path, line_number: int, text: str) -> _Row:
    try:
        class_id, *coordinates = map(float, text.split())
    except ValueError as error:
        raise InputError(f"{file}: line {line_number} must have only numbers, separated by spaces") from error
    is_polygon = len(coordinates) >= 6 and len(coordinates) % 2 == 0
    is_normalized = all(-_MAX_OVERSHOOT < value < 1 + _MAX_OVERSHOOT for value in coordinates)
    is_valid_class = class_id.is_integer() and class_id >= 0
    if not is_valid_class or not (len(coordinates) in _BOX_VALUE_COUNTS or (is_polygon and is_normalized)):
        raise InputError(
            f"{file}: line {line_number} must be a class id, then three or more pairs of x and y from 0 to 1"
        )
    return _Row(line_number, int(class_id), coordinates, text)


def _create_shape(row: _Row, label: str, is_contour: bool) -> Shape:
    if len(row.coordinates) in _BOX_VALUE_COUNTS:
        x, y, width, height = row.coordinates[:4]
        corners = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        return BoxShape(label, corners, f"line {row.line_number}", is_relative=True)
    shape_class = ContourShape if is_contour else PolygonShape
    return shape_class(label, [row.coordinates], is_relative=True)


def _find_contour_rows(rows_by_image: dict[Path, list[_Row]]) -> set[tuple[Path, int]]:
    """Return the image and line number of each polygon that was traced through pixel centres."""
    traits: dict[tuple[Path, int], PolygonTraits] = {}
    is_version_0_1_export = True
    for image, rows in rows_by_image.items():
        polygon_rows = [row for row in rows if len(row.coordinates) not in _BOX_VALUE_COUNTS]
        size = _read_upright_size(image) if polygon_rows else None
        if size is None:
            continue
        for row in polygon_rows:
            vertices = scale_vertices(row.coordinates, size)
            traits[image, row.line_number] = classify_polygon(vertices, _MAX_ROUNDING_ERROR_PX)
            is_version_0_1_export = is_version_0_1_export and _is_version_0_1_polygon(row, vertices)
    if is_version_0_1_export and not any(polygon.is_certain_contour for polygon in traits.values()):
        return set()
    is_contour = select_contours(list(traits.values()), allow_simplified=True)
    return {key for key, selected in zip(traits, is_contour, strict=True) if selected}


def _is_version_0_1_polygon(row: _Row, vertices: np.ndarray) -> bool:
    """Return whether `row` has Scratchforge 0.1's form: pixel edges in contour winding, with seven decimals."""
    return bool(_VERSION_0_1_LINE.fullmatch(row.text)) and has_staircase_outline(convert_to_pixel_indices(vertices))


def _read_upright_size(image: Path) -> tuple[int, int] | None:
    try:
        with open_image_file(image) as file:
            is_transposed = file.format != "TIFF" and is_transposing(get_orientation(file) or UPRIGHT)
            return (file.height, file.width) if is_transposed else file.size
    except InputError:  # `DatasetItem.load` reports the error later.
        return None


def _select_split(config: Path, parent_directory: Path | None = None) -> list[Path]:
    """Return the directories and image lists of the only existing split in the dataset YAML file `config`.

    Raises:
        InputError: If `config` has several distinct splits. Splits outside `parent_directory`, if set, are skipped.
    """
    content = read_yaml(config)
    declared_root = config.parent / str(content.get("path") or "")
    roots = [declared_root, config.parent]  # The declared path often refers to another machine.
    splits = []
    for key in _SPLIT_KEYS:
        entries = content.get(key) or []
        paths = [_resolve_entry(roots, str(entry)) for entry in (entries if isinstance(entries, list) else [entries])]
        split = [
            path
            for path in paths
            if path and (parent_directory is None or path.is_relative_to(_normalize_path(parent_directory)))
        ]
        if split and split not in splits:
            splits.append(split)
    if len(splits) > 1:
        split_paths = list(dict.fromkeys(path for split in splits for path in split))
        raise InputError(f"{config}: has several splits; name one of {format_paths(split_paths)}")
    return splits[0] if splits else []


def _normalize_path(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


def _resolve_entry(roots: list[Path], entry: str) -> Path | None:
    """Return the existing path that `entry` names under one of `roots`, or None.

    Roboflow prefixes its paths with ../, and CVAT with data/, although both are relative to the YAML file.
    """
    entry = entry.strip().replace("\\", "/")
    names = (entry.removeprefix("../"), entry, entry.removeprefix("data/"))
    return next((_normalize_path(root / name) for name in names for root in roots if (root / name).exists()), None)


def list_split_images(source: Path) -> list[Path]:
    """Return the absolute image paths that `source`, a dataset YAML file or a text file of paths, lists.

    Raises:
        InputError: If a YAML file has several splits, or a listed image does not exist.
    """
    if source.suffix.lower() in YAML_SUFFIXES:
        paths = _select_split(source)
        return [image for path in paths for image in (walk_files(path, IMAGE_SUFFIXES) or list_split_images(path))]
    if source.is_dir():
        return []
    lines = [line.strip() for line in read_text(source).splitlines() if line.strip()]
    images = {line: _resolve_entry([source.parent], line) for line in lines}
    raise_input_errors([f"{source}: lists {line}, which does not exist" for line in lines if not images[line]])
    return [image for image in images.values() if image]


FORMAT = LabelFormat(_find_files, _read_labels)
