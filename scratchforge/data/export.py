"""Exporting a dataset as COCO or YOLO segmentation."""

import json
import math
import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from scratchforge.data.bit_depth import MAX_BIT_DEPTH, choose_bit_depth
from scratchforge.data.contours import trace_polygons
from scratchforge.data.dataset import Dataset, DatasetLike, open_dataset
from scratchforge.data.formats.coco import PROVENANCE_KEY
from scratchforge.data.images import encode_image
from scratchforge.data.parallel import map_items
from scratchforge.data.provenance import Provenance
from scratchforge.data.types import DatasetItem
from scratchforge.runtime.errors import InputError
from scratchforge.runtime.files import PathLike, write_bytes
from scratchforge.runtime.outputs import lock_output_directory, remove_outputs

EXPORT_FORMATS = ("coco", "yolo")
_UNFINISHED_MARKER = ".exporting"
_OUTPUT_PATTERNS = (
    "images/*.png",
    "ignore/*.png",
    "labels/*.txt",
    "annotations.json",
    "data.yaml",
    Provenance.FILENAME,
)
_YOLO_STRIDE_PX = 32
_YOLO_CONFIG = """\
# Train with: {command}
# Ultralytics shrinks masks by mask_ratio, 4 by default, which breaks a thin scratch into fragments.
train: images
val: images  # point this at photographs that are not trained on
names:
  0: scratch
"""


@dataclass(frozen=True)
class ExportResult:
    """The result of `export_dataset`."""

    out: Path
    format: str
    images: int
    scratches: int  # Connected components, each of which is one polygon.
    train_command: str | None = None  # For YOLO, the Ultralytics command that does not fragment thin scratch masks.


class _TracedImage(NamedTuple):
    width: int
    height: int
    polygons: list[np.ndarray]


def export_dataset(dataset: DatasetLike, *, format: str, out: PathLike) -> ExportResult:
    """Write a dataset's images and labels for another trainer.

    Args:
        dataset: A labelled dataset in any layout.
        format: "coco" or "yolo".
        out: A new or empty directory. For COCO, a path that ends in .json receives only the labels.

    Returns:
        The output path, and the numbers of images and scratches.

    Raises:
        InputError: If `format` is unknown, `out` is in use, or a file of the dataset is invalid.
    """
    output_path, format_name = Path(out), format.lower()
    if format_name not in EXPORT_FORMATS:
        raise InputError(f"format: expected {' or '.join(EXPORT_FORMATS)}, got {format!r}")
    source = open_dataset(dataset)
    if format_name == "coco" and output_path.suffix.lower() == ".json":
        traced_images = _export_coco_labels(source, output_path)
    else:
        traced_images = _export_directory(source, format_name, output_path)
    scratch_count = sum(len(traced_image.polygons) for traced_image in traced_images)
    command = _format_train_command(output_path / "data.yaml", traced_images) if format_name == "yolo" else None
    return ExportResult(output_path, format_name, len(traced_images), scratch_count, command)


def _export_coco_labels(dataset: Dataset, output_path: Path) -> list[_TracedImage]:
    if output_path.exists():
        raise InputError(f"{output_path}: exists; choose a new name")
    traced_images = map_items(dataset.items, lambda item: _trace_mask(item.load().mask, "coco"), "Exporting")
    names = [Path(os.path.relpath(item.image, output_path.parent)).as_posix() for item in dataset.items]
    metadata = {item.image.stem: item.metadata for item in dataset.items if item.metadata}
    bit_depth = choose_bit_depth(dataset.items)
    provenance = Provenance(description=dataset.provenance, metadata=metadata, bit_depth=bit_depth)
    write_bytes(output_path, _encode_coco(names, traced_images, provenance))
    return traced_images


def _export_directory(dataset: Dataset, format_name: str, directory: Path) -> list[_TracedImage]:
    """Write the images and labels of `dataset` to `directory`, and return the traced polygons."""

    def export_item(item: DatasetItem) -> _TracedImage:
        image, mask, ignore = item.load()
        traced_image = _trace_mask(mask, format_name)
        # A photograph is written after decoding, so it is upright and scaled to the full range of its dtype.
        is_generated = dataset.synthetic and "seed" in item.metadata
        content = item.image.read_bytes() if is_generated else encode_image(image)
        write_bytes(directory / f"images/{item.stem}.png", content)
        if ignore is not None:
            write_bytes(directory / f"ignore/{item.stem}.png", encode_image(ignore))
        if format_name == "yolo":
            write_bytes(directory / f"labels/{item.stem}.txt", _encode_yolo(traced_image))
        return traced_image

    metadata = {item.stem: item.metadata for item in dataset.items if item.metadata}
    provenance = Provenance(description=dataset.provenance, metadata=metadata, bit_depth=MAX_BIT_DEPTH)
    marker_path = directory / _UNFINISHED_MARKER
    # An interrupted export may be replaced. A completed export is never replaced, because users edit and extend it.
    with lock_output_directory(directory, lambda _: marker_path.exists()):
        write_bytes(marker_path, b"")
        remove_outputs(directory, _OUTPUT_PATTERNS)
        traced_images = map_items(dataset.items, export_item, "Exporting")
        if format_name == "coco":
            names = [f"{item.stem}.png" for item in dataset.items]
            write_bytes(directory / "annotations.json", _encode_coco(names, traced_images, provenance))
        else:
            command = _format_train_command(Path("data.yaml"), traced_images)
            write_bytes(directory / "data.yaml", _YOLO_CONFIG.format(command=command).encode())
            provenance.write(directory)
        marker_path.unlink()
    return traced_images


def _trace_mask(mask: np.ndarray, format_name: str) -> _TracedImage:
    height, width = mask.shape
    return _TracedImage(width, height, trace_polygons(mask, inset=format_name == "yolo"))


def _format_train_command(config_path: Path, traced_images: list[_TracedImage]) -> str:
    longest_side = max(max(traced_image.width, traced_image.height) for traced_image in traced_images)
    image_size = math.ceil(longest_side / _YOLO_STRIDE_PX) * _YOLO_STRIDE_PX
    return f"yolo segment train data={shlex.quote(str(config_path))} imgsz={image_size} mask_ratio=1"


def _encode_yolo(traced_image: _TracedImage) -> bytes:
    lines = []
    for polygon in traced_image.polygons:
        coordinates = (polygon / (traced_image.width, traced_image.height)).ravel().tolist()
        lines.append(" ".join(["0", *(f"{value:.7f}" for value in coordinates)]) + "\n")
    return "".join(lines).encode()


def _encode_coco(names: list[str], traced_images: list[_TracedImage], provenance: Provenance) -> bytes:
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id, (name, traced_image) in enumerate(zip(names, traced_images, strict=True), 1):
        images.append({"id": image_id, "file_name": name, "width": traced_image.width, "height": traced_image.height})
        for polygon in traced_image.polygons:
            annotation = {
                "id": len(annotations) + 1,
                "image_id": image_id,
                "category_id": 1,
                "iscrowd": 0,
                "segmentation": [polygon.ravel().tolist()],
                "area": cv2.contourArea(polygon.astype(np.int32)),
                "bbox": [*polygon.min(axis=0).tolist(), *np.ptp(polygon, axis=0).tolist()],
            }
            annotations.append(annotation)
    document = {
        "info": {PROVENANCE_KEY: provenance.to_dict()},
        "licenses": [],
        "categories": [{"id": 1, "name": "scratch"}],
        "images": images,
        "annotations": annotations,
    }
    return json.dumps(document).encode()
