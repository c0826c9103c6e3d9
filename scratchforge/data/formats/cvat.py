"""CVAT for images 1.1: one XML file of polygons, polylines, ellipses and brush masks."""

from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from scratchforge.data.annotations import (
    BoxShape,
    ImageAnnotations,
    PolygonShape,
    PolylineShape,
    Shape,
    WindowRunLengthShape,
)
from scratchforge.data.classes import is_reserved, normalize_class_name
from scratchforge.data.formats.base import LabelFormat, LabelSet, locate_images, select_single_document
from scratchforge.data.formats.tree import FileTree, read_sniffed_bytes
from scratchforge.data.types import DatasetItem
from scratchforge.runtime.errors import InputError

_SNIFFED_BYTES = 4096
_ELLIPSE_VERTEX_COUNT = 72


def _find_files(tree: FileTree) -> list[Path]:
    return [file for file in tree.list_files(".xml") if b"<annotations" in read_sniffed_bytes(file, _SNIFFED_BYTES)]


def _read_labels(tree: FileTree, files: list[Path], errors: list[str]) -> LabelSet:
    file = select_single_document(tree, files, "CVAT")
    try:
        document = ElementTree.parse(file).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{file}: is not valid XML: {error}") from error
    if document.find("{*}track") is not None:
        raise InputError(f'{file}: has video tracks; export the task as "CVAT for images"')
    elements_by_subset = defaultdict(list)
    for element in document.findall("{*}image"):
        elements_by_subset[element.get("subset", "")].append(element)
    items = []
    for subset, elements in elements_by_subset.items():
        paths = locate_images(file, [element.get("name", "") for element in elements], subset or file.stem, errors)
        for element, path in zip(elements, paths, strict=True):
            try:
                annotations = _read_annotations(file, element)
            except (KeyError, ValueError) as error:
                cause = f"lacks the attribute {error}" if isinstance(error, KeyError) else f"is invalid ({error})"
                errors.append(f"{file}: a label of {element.get('name')} {cause}")
                continue
            if path:
                items.append(DatasetItem(path, annotations))
    tree.require_single_split(item.image for item in items if tree.is_selected(item.image))
    # A label of the type "tag" classifies whole images, and cannot be a scratch.
    labels = [label for label in document.iterfind(".//{*}labels/{*}label") if label.findtext("{*}type") != "tag"]
    names = [normalize_class_name(label.findtext("{*}name", "")) for label in labels]
    return LabelSet(items, {name: [] for name in names if not is_reserved(name)})


def _read_annotations(file: Path, image: ElementTree.Element) -> ImageAnnotations:
    elements = [element for element in image if _get_tag(element) != "tag"]
    elements.sort(key=lambda element: int(element.get("z_order", 0)))
    shapes = [_create_shape(element, f"a <{_get_tag(element)}> of {image.get('name')}") for element in elements]
    width, height = int(image.get("width") or 0), int(image.get("height") or 0)
    return ImageAnnotations(file, shapes, (width, height) if width and height else None)


def _get_tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _create_shape(element: ElementTree.Element, location: str) -> Shape:
    tag, attributes = _get_tag(element), element.attrib
    label = attributes["label"]
    rotation_deg = float(attributes.get("rotation", 0))
    if tag in ("polygon", "polyline"):
        points = [point.split(",") for point in attributes["points"].strip().rstrip(";").split(";")]
        coordinates = [float(value) for x, y in points for value in (x, y)]
        return PolygonShape(label, [coordinates]) if tag == "polygon" else PolylineShape(label, coordinates)
    if tag == "mask":
        left, top, width, height = (int(float(attributes[name])) for name in ("left", "top", "width", "height"))
        run_lengths = [int(count) for count in attributes["rle"].split(",")]
        return WindowRunLengthShape(label, (left, top, width, height), run_lengths)
    if tag == "ellipse":
        centre_x, centre_y, radius_x, radius_y = (float(attributes[name]) for name in ("cx", "cy", "rx", "ry"))
        angles = np.linspace(0, 2 * np.pi, _ELLIPSE_VERTEX_COUNT, endpoint=False)
        offsets = radius_x * np.cos(angles) + 1j * radius_y * np.sin(angles)
        return _create_rotated_polygon(label, complex(centre_x, centre_y), offsets, rotation_deg)
    if tag == "box":
        x0, y0, x1, y1 = (float(attributes[name]) for name in ("xtl", "ytl", "xbr", "ybr"))
        if rotation_deg % 90 == 0:
            return BoxShape(label, (x0, y0, x1, y1), location)
        corners = np.array([complex(x0, y0), complex(x1, y0), complex(x1, y1), complex(x0, y1)])
        return _create_rotated_polygon(label, corners.mean(), corners - corners.mean(), rotation_deg)
    return BoxShape(label, None, location)  # Points, cuboids and skeletons have no area.


def _create_rotated_polygon(label: str, centre: complex, offsets: np.ndarray, rotation_deg: float) -> PolygonShape:
    """Return the polygon of `offsets` around `centre`, rotated clockwise by `rotation_deg`.

    Points are complex numbers x + iy.
    """
    vertices = centre + offsets * np.exp(1j * np.radians(rotation_deg))
    return PolygonShape(label, [np.column_stack([vertices.real, vertices.imag]).ravel().tolist()])


FORMAT = LabelFormat(_find_files, _read_labels)
