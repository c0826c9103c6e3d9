"""The bit depth of a camera: one value for all the 16-bit files of a dataset."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from scratchforge.data.images import decode_image, is_8_bit_file, list_pages
from scratchforge.data.pixel_range import BIT_DEPTHS, estimate_bit_depth
from scratchforge.data.types import DatasetItem
from scratchforge.runtime.errors import InputError
from scratchforge.runtime.progress import track_progress

MIN_BIT_DEPTH, MAX_BIT_DEPTH = BIT_DEPTHS[0], BIT_DEPTHS[-1]
_CACHED_FILE_COUNT = 100_000


def validate_bit_depth(bit_depth: int | None) -> None:
    """Raise InputError unless `bit_depth` is None or one of `BIT_DEPTHS`."""
    if bit_depth is not None and bit_depth not in BIT_DEPTHS:
        raise InputError(f"bit_depth: expected one of {', '.join(map(str, BIT_DEPTHS))}, got {bit_depth!r}")


@lru_cache(_CACHED_FILE_COUNT)
def _estimate_file_bit_depth(path: Path, file_version: tuple[int, ...]) -> int:
    """Return the maximum estimated bit depth of the pages of `path`. `file_version` is only a cache key."""
    pages = (decode_image(path, page_index=index) for index in list_pages(path))
    return max((estimate_bit_depth(page) for page in pages if page.dtype == np.uint16), default=MIN_BIT_DEPTH)


def infer_bit_depth(paths: Iterable[Path]) -> int:
    """Return the smallest of `BIT_DEPTHS` that holds the values of every 16-bit file, outliers excepted.

    Args:
        paths: Image files of one camera. Only the headers of 8-bit files are read. Unreadable files are skipped,
            since reading them later reports the error.

    Returns:
        The bit depth, which is 8 if there is no 16-bit file.
    """
    bit_depth = MIN_BIT_DEPTH
    for path in track_progress("Inferring the bit depth", list(paths)):
        try:
            if is_8_bit_file(path):
                continue
            file_stat = path.stat()
            file_version = (file_stat.st_ino, file_stat.st_ctime_ns, file_stat.st_mtime_ns, file_stat.st_size)
            bit_depth = max(bit_depth, _estimate_file_bit_depth(path, file_version))
        except InputError:
            continue
        if bit_depth == MAX_BIT_DEPTH:
            break
    return bit_depth


def _is_generated(item: DatasetItem) -> bool:
    """Return whether Scratchforge wrote the item's image, which then uses the full range of its dtype."""
    return "source" in item.metadata and "seed" in item.metadata


def choose_bit_depth(items: Sequence[DatasetItem], requested: int | None = None, *, stored: int | None = None) -> int:
    """Return one bit depth for photographs of one camera, which may belong to several datasets.

    Args:
        items: The images. Generated images are ignored.
        requested: The bit depth that the user specified, which takes precedence over `stored`.
        stored: A model's bit depth, used if `requested` is None. A value of 8 is ignored, because it means that the
            model was trained on 8-bit images and does not apply to 16-bit files.

    Returns:
        One of `BIT_DEPTHS`. Without `requested` or `stored`, it is the maximum bit depth of `items`.

    Raises:
        InputError: If `requested` is not one of `BIT_DEPTHS`.
    """
    validate_bit_depth(requested)
    if requested:
        return requested
    if stored and stored > MIN_BIT_DEPTH:
        return stored
    photographs = [item for item in items if not _is_generated(item)]
    known_depths = [item.bit_depth for item in photographs if item.bit_depth]
    inferred_depth = infer_bit_depth(item.image for item in photographs if not item.bit_depth)
    return max([inferred_depth, *known_depths])


def assign_bit_depth(items: Iterable[DatasetItem], bit_depth: int) -> list[DatasetItem]:
    """Return copies of `items` that load with `bit_depth`. Generated images always load with 16 bits."""
    return [replace(item, bit_depth=MAX_BIT_DEPTH if _is_generated(item) else bit_depth) for item in items]
