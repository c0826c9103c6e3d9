"""The gallery page of a dataset."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypedDict

from scratchforge.reports.html import write_page

# Every version of the page has both strings near its start.
_PAGE_MARKERS = (" · Scratchforge</title>".encode(), b'<div id="samples" class="grid"></div>')
_MARKER_SEARCH_BYTES = 16_384


class GalleryScratch(NamedTuple):
    """One scratch. The page stores it as an array, in this order."""

    width_px: float
    length_px: float
    contrast: float
    is_shallow: bool


class GalleryEntry(TypedDict):
    """One image of the gallery."""

    name: str
    layers: dict[str, str]  # URLs by layer name: "image", and optionally "mask" and "ignore".
    tags: dict[str, str]  # The page has a filter for each key.
    scratches: list[GalleryScratch]


def write_gallery(path: Path, *, title: str, entries: Sequence[GalleryEntry]) -> None:
    """Write a page that shows `entries` with mask overlays, filters and histograms."""
    write_page(path, "gallery.html", title=title, entries=entries)


def is_gallery(path: Path) -> bool:
    """Return whether `write_gallery` wrote the file at `path`."""
    with path.open("rb") as file:
        header = file.read(_MARKER_SEARCH_BYTES)
    return all(marker in header for marker in _PAGE_MARKERS)
