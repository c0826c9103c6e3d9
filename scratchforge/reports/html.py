"""Rendering of HTML pages that need no network access. Templates escape every string."""

import base64
import mimetypes
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from scratchforge.data import Dataset
from scratchforge.data.images import encode_image
from scratchforge.data.visualization import (
    IGNORED_COLOUR,
    SCRATCH_COLOUR,
    draw_contours,
    find_densest_window,
    resize_to_fit,
)
from scratchforge.runtime.files import escape_undecodable, write_bytes

THUMBNAILS_PER_ROW = 6
THUMBNAIL_PX = 320


class SampleThumbnails(NamedTuple):
    """Data URLs of one sample, without and with the contours of its labels."""

    image: str
    overlay: str


def encode_data_url(image: np.ndarray | Path) -> str:
    """Return a data URL of an image file's content, or of an array encoded as JPEG."""
    if isinstance(image, Path):
        media_type, content = mimetypes.types_map[image.suffix.lower()], image.read_bytes()
    else:
        media_type, content = "image/jpeg", encode_image(image, ".jpg")
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def encode_thumbnail(image: np.ndarray) -> str:
    """Return a data URL of an 8-bit image, resized so that its longer side is `THUMBNAIL_PX`."""
    return encode_data_url(resize_to_fit(image, THUMBNAIL_PX))


def encode_sample_thumbnails(dataset: Dataset) -> list[SampleThumbnails]:
    """Return thumbnails of the first `THUMBNAILS_PER_ROW` items, each cropped to its highest label density."""
    thumbnails = []
    for item in dataset.items[:THUMBNAILS_PER_ROW]:
        image, mask, ignore = item.load()
        window = find_densest_window(mask)
        rgb_image = draw_contours(image)
        overlay = draw_contours(image, (ignore, IGNORED_COLOUR), (mask, SCRATCH_COLOUR))
        thumbnails.append(SampleThumbnails(encode_thumbnail(rgb_image[window]), encode_thumbnail(overlay[window])))
    return thumbnails


def write_page(path: Path, template_name: str, **variables: object) -> None:
    """Render a template into a file.

    Args:
        path: The file to write.
        template_name: A file in `reports/templates`.
        variables: The template's variables. An undefined variable raises an error.
    """
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
    environment.filters["fixed"] = _format_fixed_point
    page = environment.get_template(template_name).render(variables)
    write_bytes(path, escape_undecodable(page).encode())


def _format_fixed_point(value: float | None, decimals: int = 3) -> str:
    return "–" if value is None else f"{value:.{decimals}f}"
