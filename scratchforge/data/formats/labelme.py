"""LabelMe: a JSON file of shapes for each image."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from scratchforge.data.annotations import BoxShape, ImageAnnotations, LabelMeShape, Shape
from scratchforge.data.formats.base import ForeignModel, LabelFormat, LabelSet
from scratchforge.data.formats.tree import FileTree, read_sniffed_bytes
from scratchforge.data.types import DatasetItem
from scratchforge.runtime.errors import InputError
from scratchforge.runtime.files import read_document


class _Shape(ForeignModel):
    label: str
    points: Annotated[list[tuple[float, float]], Field(min_length=1)]
    shape_type: str | None = None
    mask: str | None = None


class _Document(ForeignModel):
    shapes: list[_Shape]
    width: int | None = Field(None, alias="imageWidth")
    height: int | None = Field(None, alias="imageHeight")


def _find_files(tree: FileTree) -> list[Path]:
    """Return the JSON files paired with images, or [] if none has the key "shapes" (for example, camera metadata)."""
    files = list(tree.pair_files(tree.all_images, tree.list_files(".json"), []).values())
    return files if any(b'"shapes"' in read_sniffed_bytes(file) for file in files) else []


def _read_labels(tree: FileTree, files: list[Path], errors: list[str]) -> LabelSet:
    tree.require_single_split(tree.images)
    label_file_by_image = tree.pair_files(tree.all_images, tree.list_files(".json"), errors)
    items = []
    for image in tree.list_photographs(label_file_by_image):
        if image not in label_file_by_image:
            errors.append(f"{image}: has no LabelMe file (a clean image needs one without shapes)")
            continue
        try:
            items.append(DatasetItem(image, _read_annotations(label_file_by_image[image])))
        except InputError as error:
            errors.append(str(error))
    class_names = tree.find_class_names(files[0])
    return LabelSet(items, class_names.list_class_values() if class_names else {})


def _read_annotations(file: Path) -> ImageAnnotations:
    document = _Document.parse(read_document(file), file)
    shapes = [_create_shape(shape, shape_number) for shape_number, shape in enumerate(document.shapes, 1)]
    size = (document.width, document.height) if document.width and document.height else None
    return ImageAnnotations(file, shapes, size)


def _create_shape(shape: _Shape, shape_number: int) -> Shape:
    if shape.shape_type != "rectangle":
        return LabelMeShape(shape.label, shape.shape_type or "polygon", shape.points, shape.mask)
    # LabelMe stores two corners, and X-AnyLabeling stores four. Both formats include the last row and column.
    columns, rows = zip(*shape.points, strict=True)
    corners = (int(min(columns)), int(min(rows)), int(max(columns)) + 1, int(max(rows)) + 1)
    return BoxShape(shape.label, corners, f"shape {shape_number}")


FORMAT = LabelFormat(_find_files, _read_labels)
