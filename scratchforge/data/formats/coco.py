"""COCO instance segmentation: polygons and run-length encodings."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Discriminator, Field, Tag

from scratchforge.data.annotations import BoxShape, ContourShape, ImageAnnotations, PolygonShape, RunLengthShape, Shape
from scratchforge.data.classes import BACKGROUND_NAMES, is_reserved, normalize_class_name
from scratchforge.data.contours import PolygonTraits, classify_polygon, select_contours
from scratchforge.data.formats.base import ForeignModel, LabelFormat, LabelSet, locate_images, select_single_document
from scratchforge.data.formats.tree import FileTree, read_sniffed_bytes
from scratchforge.data.pairing import get_split_name
from scratchforge.data.provenance import Provenance
from scratchforge.data.types import DatasetItem
from scratchforge.runtime.config import validate_model
from scratchforge.runtime.files import read_document

PROVENANCE_KEY = "scratchforge"
_LABEL_STUDIO_BRUSH_CONTRIBUTOR = "Label Studio Converter"
_KEYWORDS = (b'"images"', b'"annotations"', b'"categories"', b'"file_name"', b'"image_id"', b'"category_id"')
_MIN_KEYWORD_COUNT = 2  # This count is low enough that a truncated file is still detected and reported.


class _Image(ForeignModel):
    id: str
    file_name: str
    width: int | None = None
    height: int | None = None


class _RunLengths(ForeignModel):
    size: tuple[int, int]
    counts: list[Annotated[int, Field(ge=0)]] | str


def _get_segmentation_tag(value: Any) -> str:
    if isinstance(value, dict):
        return "RLE"
    return "polygon" if isinstance(value, list) and value and not isinstance(value[0], list) else "polygons"


class _Annotation(ForeignModel):
    image_id: str
    category_id: str
    bbox: Any = None
    segmentation: Annotated[
        Annotated[list[list[float]] | None, Tag("polygons")]
        | Annotated[list[float], Tag("polygon")]
        | Annotated[_RunLengths, Tag("RLE")],
        Discriminator(_get_segmentation_tag),
    ] = None

    @property
    def box(self) -> list[float] | None:
        """Return `bbox` as [x, y, width, height], or None if this optional field is missing or invalid."""
        is_valid = isinstance(self.bbox, list) and [isinstance(value, int | float) for value in self.bbox] == [True] * 4
        return self.bbox if is_valid else None

    @property
    def rings(self) -> list[list[float]]:
        """Return the segmentation polygons, excluding a copy of `bbox` that some tools store as a polygon."""
        if not isinstance(self.segmentation, list):
            return []
        rings: Any = [self.segmentation] if _get_segmentation_tag(self.segmentation) == "polygon" else self.segmentation
        return [ring for ring in rings if ring and (len(ring) != 4 or self.box not in (None, ring))]


class _Category(ForeignModel):
    id: str
    name: str
    supercategory: Any = None


class _Document(ForeignModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]
    info: Any = None


def _find_files(tree: FileTree) -> list[Path]:
    files = []
    for file in tree.list_files(".json"):
        content = b"" if file.stem in tree.image_stems else read_sniffed_bytes(file)
        has_coco_key = b'"file_name"' in content or b'"categories"' in content or b'"category_id"' in content
        if has_coco_key and sum(keyword in content for keyword in _KEYWORDS) >= _MIN_KEYWORD_COUNT:
            files.append(file)
    return files


def _read_labels(tree: FileTree, files: list[Path], errors: list[str]) -> LabelSet:
    file = select_single_document(tree, files, "COCO")
    document = _Document.parse(read_document(file), file)
    info = document.info if isinstance(document.info, dict) else {}
    _check_unique_ids(file, document, errors)
    name_by_category_id = {category.id: category.name for category in document.categories}
    is_contour = _find_contours(document.annotations, info.get("contributor") == _LABEL_STUDIO_BRUSH_CONTRIBUTOR)
    shapes: dict[str, list[Shape]] = {image.id: [] for image in document.images}
    for annotation_number, annotation in enumerate(document.annotations, 1):
        label = name_by_category_id.get(annotation.category_id)
        if annotation.image_id not in shapes:
            errors.append(f"{file}: annotation {annotation_number} has the unlisted image_id {annotation.image_id}")
        elif label is None:
            errors.append(
                f"{file}: annotation {annotation_number} has the unlisted category_id {annotation.category_id}"
            )
        # Background shapes are skipped: COCO defines no drawing order, so they cannot erase other shapes.
        elif normalize_class_name(label) not in BACKGROUND_NAMES:
            shapes[annotation.image_id].append(
                _create_shape(annotation, label, annotation_number, is_contour[annotation_number - 1])
            )
    stem_tokens = file.stem.replace("-", "_").replace(".", "_").split("_")
    split = next(filter(get_split_name, stem_tokens), stem_tokens[-1])
    paths = locate_images(file, [image.file_name for image in document.images], split, errors)
    items = []
    for image, path in zip(document.images, paths, strict=True):
        size = (image.width, image.height) if image.width and image.height else None
        if path:
            items.append(DatasetItem(path, ImageAnnotations(file, shapes[image.id], size)))
    provenance = validate_model(Provenance, info[PROVENANCE_KEY], file) if PROVENANCE_KEY in info else None
    return LabelSet(items, _list_class_values(document), provenance=provenance, may_ignore_exif=True)


def _check_unique_ids(file: Path, document: _Document, errors: list[str]) -> None:
    image_ids = Counter(image.id for image in document.images)
    category_ids = Counter(
        category_id for category_id, _ in {(category.id, category.name) for category in document.categories}
    )
    for kind, counts in (("images", image_ids), ("categories", category_ids)):
        errors += [f"{file}: {count} {kind} have the same id, {key}" for key, count in counts.items() if count > 1]


def _list_class_values(document: _Document) -> dict[str, list[str]]:
    """Return the category ids of each normalized class name.

    An unused category that is the supercategory of others is omitted, because Roboflow stores the project name as one.
    """
    used_ids = {annotation.category_id for annotation in document.annotations}
    supercategory_names = {
        str(category.supercategory) for category in document.categories if category.supercategory != category.name
    }
    class_values = defaultdict(list)
    for category in document.categories:
        name = normalize_class_name(category.name)
        if not is_reserved(name) and (category.id in used_ids or category.name not in supercategory_names):
            class_values[name].append(category.id)
    return dict(class_values)


def _find_contours(annotations: list[_Annotation], is_brush_export: bool) -> list[bool]:
    """Return for each annotation whether its polygons were traced through pixel centres."""
    traits: dict[int, PolygonTraits] = {}
    has_inclusive_boxes = True
    for index, annotation in enumerate(annotations):
        rings = [np.reshape(ring, (-1, 2)) for ring in annotation.rings if len(ring) % 2 == 0]
        if not rings:
            continue
        may_be_contour, is_chain, is_certain = zip(*map(classify_polygon, rings), strict=True)
        is_certain_contour = all(is_certain) or (all(is_chain) and any(is_certain))
        traits[index] = PolygonTraits(all(may_be_contour), all(is_chain), is_certain_contour)
        # cv2.boundingRect counts the boundary pixels, so its box exceeds the vertices' extent by one.
        if has_inclusive_boxes:
            inclusive_size = (np.ptp(np.vstack(rings), axis=0) + 1).tolist()
            has_inclusive_boxes = annotation.box is not None and annotation.box[2:] == inclusive_size
    contour_flags = select_contours(list(traits.values()), has_inclusive_boxes, chains_are_contours=is_brush_export)
    is_contour = dict(zip(traits, contour_flags, strict=True))
    return [is_contour.get(index, False) for index in range(len(annotations))]


def _create_shape(annotation: _Annotation, label: str, annotation_number: int, is_contour: bool) -> Shape:
    if isinstance(annotation.segmentation, _RunLengths):
        return RunLengthShape(label, annotation.segmentation.size, annotation.segmentation.counts)
    if rings := annotation.rings:
        return ContourShape(label, rings) if is_contour else PolygonShape(label, rings)
    x, y, width, height = annotation.box or (0, 0, 0, 0)
    return BoxShape(label, (x, y, x + width, y + height) if annotation.box else None, f"annotation {annotation_number}")


FORMAT = LabelFormat(_find_files, _read_labels)
