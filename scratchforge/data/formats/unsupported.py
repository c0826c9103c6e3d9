"""Detection of unsupported label formats, so that their images are never classified as clean."""

import heapq
import re
from pathlib import Path

from scratchforge.data.class_names import CLASS_FILENAMES, is_dataset_yaml
from scratchforge.data.formats.mask_images import is_mask_like
from scratchforge.data.formats.tree import FileTree, read_sniffed_bytes
from scratchforge.data.pairing import DirectoryRole, get_split_name, parse_directory_name, strip_mask_affix
from scratchforge.runtime.errors import InputError

SUPPORTED_FORMATS = "mask images, COCO, YOLO, LabelMe, CVAT XML, Pascal VOC segmentation or MVTec"
_TEXT_SUFFIXES = (".json", ".jsonl", ".ndjson", ".geojson", ".xml", ".csv", ".tsv", ".txt", ".manifest")
_ARRAY_SUFFIXES = (".npy", ".npz", ".mat", ".roi", ".nii", ".nii.gz", ".nrrd", ".h5", ".seg", ".hobj", ".hdict")
_LABEL_DIRECTORY_NAMES = ("labels", "masks")
_SNIFFED_BYTES = 1 << 20
_MAX_CHECKED_IMAGES = 4
_SIGNATURES = {
    "VGG Image Annotator (VIA) labels": rb"shape_attributes|_via_|\"vid\"\s*:",
    "Label Studio's own format": rb"original_width|polygonlabels|brushlabels",
    "Supervisely labels": rb"\"classTitle\"|\"geometryType\"",
    "Pascal VOC boxes": rb"<bndbox",
    "LabelMe labels without their image (name the directory that holds both)": rb"\"shapes\"",
    "a table of run-length encodings": rb"EncodedPixels",
    "labels in an unknown format": (
        rb"(?i)\b(?:polygons?|polylines?|segmentations?|annotations?|bbox|bounding_?box(?:es)?|x_?min|rle|contours?)\b"
    ),
}
_BRUSH_EXPORT_NAME = re.compile(r"task-\d+-annotation-\d+")


def reject_unsupported_labels(tree: FileTree) -> None:
    """Raise InputError if `tree`, in which no supported format was found, contains probable label files."""
    for file in tree.files:
        if description := _describe_labels(tree, file):
            raise InputError(f"{file}: has {description}; Scratchforge reads {SUPPORTED_FORMATS}")
    for file in tree.files:
        if file.name in CLASS_FILENAMES or is_dataset_yaml(file):
            raise InputError(f"{tree.source}: has the class list {file.name}, but no label file for any image")
    if tree.source.is_dir() and (tree.root / "images").is_dir():
        for directory in tree.root.iterdir() if tree.selected_images is None else ():
            if directory.is_dir() and parse_directory_name(directory.name)[0] is DirectoryRole.LABELS:
                raise InputError(f"{directory}: has no label file for any image")
    if _is_split_of_labelled_dataset(tree.source):
        raise InputError(f"{tree.source}: is a split of a labelled dataset, but has no label file for any image")
    # Only the smallest files are checked, because masks have a higher compression ratio than photographs.
    for image in heapq.nsmallest(_MAX_CHECKED_IMAGES, tree.images, key=_get_file_size):
        if is_mask_like(image, allow_blank=False, allow_soft=False):
            raise InputError(f"{image}: looks like a mask, but no image has its name; name it STEM_mask.png")


def _is_split_of_labelled_dataset(source: Path) -> bool:
    """Return whether `source` is images/val, val or val/images, and another split has a label directory."""
    directory = source.absolute()
    split = directory.parent if directory.name == "images" else directory
    if not get_split_name(split.name):
        return False
    if split.parent.name == "images":
        return any((split.parent.parent / name).is_dir() for name in _LABEL_DIRECTORY_NAMES)
    label_directories = (path for name in _LABEL_DIRECTORY_NAMES for path in split.parent.glob(f"*/{name}/"))
    return any(get_split_name(path.parent.name) for path in label_directories)


def _get_file_size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _describe_labels(tree: FileTree, file: Path) -> str | None:
    name = file.name.lower()
    if _BRUSH_EXPORT_NAME.match(name):
        return 'a Label Studio brush mask, whose name does not identify its image (export "Brush labels to COCO")'
    if name.endswith(_TEXT_SUFFIXES) and not name.startswith(("readme", "license", "licence", "notes")):
        content = read_sniffed_bytes(file, _SNIFFED_BYTES)
        for description, signature in _SIGNATURES.items():
            if re.search(signature, content):
                return description
        if re.match(r"_?(?:annotations?|labels?|instances)\b", name) and file.name not in CLASS_FILENAMES:
            return "labels in an unknown format" if content.strip() else "no content"
    if name.endswith(_ARRAY_SUFFIXES) and (tree.has_role(file, DirectoryRole.LABELS) or _is_sidecar(tree, file)):
        return f"labels in a {file.suffix} file"
    if tree.has_role(file, DirectoryRole.LABELS) and file.name not in CLASS_FILENAMES and name != "thumbs.db":
        return "labels in an unknown format" if tree.selected_images is None or _is_sidecar(tree, file) else None
    return None


def _is_sidecar(tree: FileTree, file: Path) -> bool:
    return file.name.partition(".")[0] in tree.image_stems or strip_mask_affix(file.stem) in tree.image_stems
