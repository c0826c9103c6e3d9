"""The `view` command: a gallery page of a dataset."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import numpy as np

from scratchforge.data import Dataset, DatasetItem, DatasetLike, open_dataset
from scratchforge.data.images import to_greyscale
from scratchforge.data.parallel import map_items
from scratchforge.data.visualization import draw_contours
from scratchforge.measure import MIN_DEFECT_AREA_PX, find_regions, measure_region
from scratchforge.reports.gallery import GalleryEntry, GalleryScratch, is_gallery, write_gallery
from scratchforge.reports.html import encode_thumbnail
from scratchforge.runtime.errors import InputError
from scratchforge.runtime.files import PathLike
from scratchforge.runtime.outputs import require_replaceable_file

_DEFAULT_FILENAME = "gallery.html"
_HTML_SUFFIXES = (".html", ".htm")
_TAG_KEYS = ("finish", "rig", "method")  # Metadata keys that the page can filter by.


@dataclass(frozen=True)
class GalleryResult:
    """The result of `view`: the page, and the numbers of images and scratches that it shows."""

    out: Path
    images: int
    scratches: int


def view(dataset: DatasetLike, *, out: PathLike | None = None, bit_depth: int | None = None) -> GalleryResult:
    """Write a gallery page. It links to generated samples, and embeds thumbnails of other images.

    Args:
        dataset: Any labelled dataset.
        out: The HTML file to write. The default is gallery.html in the dataset's directory.
        bit_depth: The significant bits of 16-bit photographs. By default it is inferred from all of them.

    Returns:
        The page's path, and the numbers of images and scratches.

    Raises:
        InputError: The dataset is invalid, or `out` is not an HTML file name or was not written by `view`.
    """
    opened_dataset = open_dataset(dataset, bit_depth=bit_depth)
    page_path = Path(out) if out else opened_dataset.directory / _DEFAULT_FILENAME
    if page_path.suffix.lower() not in _HTML_SUFFIXES:
        raise InputError(f"{page_path}: out must be a file name that ends in .html")
    require_replaceable_file(page_path, is_gallery)
    entries = _build_entries(opened_dataset, page_path)
    write_gallery(page_path, title=opened_dataset.directory.resolve().name, entries=entries)
    scratch_count = sum(len(entry["scratches"]) for entry in entries)
    return GalleryResult(page_path, images=len(entries), scratches=scratch_count)


def _build_entries(dataset: Dataset, page_path: Path) -> list[GalleryEntry]:
    """Return an entry for each item. Generated samples are not decoded, because their metadata lists the scratches."""
    photographs = [item for item in dataset.items if not (dataset.synthetic and "scratches" in item.metadata)]
    embedded_entries = map_items(photographs, _build_embedded_entry, "Generating thumbnails")
    entry_by_item = dict(zip(photographs, embedded_entries, strict=True))
    relative_directory = Path(os.path.relpath(dataset.directory, page_path.parent))
    dataset_url = quote(os.fsencode(relative_directory.as_posix()))
    grades = dataset.description.get("grades") or {}
    tier_by_finish = {grade["finish"]: grade["tier"] for grade in grades.get("finishes", ())}
    return [entry_by_item.get(item) or _build_linked_entry(item, dataset_url, tier_by_finish) for item in dataset.items]


def _build_linked_entry(item: DatasetItem, dataset_url: str, tier_by_finish: dict[str, str]) -> GalleryEntry:
    path_by_layer = {"image": item.image, "mask": item.mask, "ignore": item.ignore}
    layers = {
        layer: f"{dataset_url}/{path.parent.name}/{quote(os.fsencode(path.name))}"
        for layer, path in path_by_layer.items()
        if isinstance(path, Path)
    }
    tags = {key: item.metadata[key] for key in _TAG_KEYS if item.metadata.get(key)}
    if tags.get("finish") in tier_by_finish:
        tags["tier"] = tier_by_finish[tags["finish"]]
    scratches = [
        GalleryScratch(scratch["width_px"], scratch["length_px"], scratch["contrast"], scratch["shallow"])
        for scratch in item.metadata["scratches"]
    ]
    return GalleryEntry(name=item.name, layers=layers, tags=tags, scratches=scratches)


def _build_embedded_entry(item: DatasetItem) -> GalleryEntry:
    image, mask, ignore = item.load()
    layers = {"image": encode_thumbnail(draw_contours(image)), "mask": _encode_mask_thumbnail(mask)}
    if ignore is not None:
        layers["ignore"] = _encode_mask_thumbnail(ignore)
    grey_image = to_greyscale(image)
    scratches = []
    for region in find_regions(mask, MIN_DEFECT_AREA_PX):
        properties = measure_region(region, grey_image, mask)
        contrast = properties.contrast
        scratches.append(
            GalleryScratch(
                properties.width_px, properties.length_px, contrast.intensity_difference, contrast.is_shallow
            )
        )
    return GalleryEntry(name=item.name, layers=layers, tags={}, scratches=scratches)


def _encode_mask_thumbnail(mask: np.ndarray) -> str:
    return encode_thumbnail(mask.astype(np.uint8) * 255)
