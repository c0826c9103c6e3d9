"""TIFF pages, and the 16-bit layouts that OpenCV decodes incorrectly."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tifffile

from scratchforge.runtime.errors import InputError

# Orientation tag: (whether rows and columns are swapped, the axes that are then flipped).
_ORIENTATIONS = {
    2: (False, (1,)),
    3: (False, (0, 1)),
    4: (False, (0,)),
    5: (True, ()),
    6: (True, (1,)),
    7: (True, (0, 1)),
    8: (True, (0,)),
}
_AUXILIARY_PAGE = tifffile.FILETYPE.REDUCEDIMAGE | tifffile.FILETYPE.MASK
_GREY_PHOTOMETRICS = (tifffile.PHOTOMETRIC.MINISWHITE, tifffile.PHOTOMETRIC.MINISBLACK)
_SUPPORTED_PHOTOMETRICS = (*_GREY_PHOTOMETRICS, tifffile.PHOTOMETRIC.RGB)


@contextmanager
def open_tiff(path: Path) -> Iterator[tifffile.TiffFile]:
    """Yield the open TIFF file at `path`.

    Raises:
        InputError: Parsing or decoding fails, including in the body of the `with` statement.
    """
    try:
        with tifffile.TiffFile(path) as file:
            yield file
    except InputError:
        raise
    except Exception as error:  # tifffile and each codec raise different exception types on corrupt data.
        raise InputError(f"{path}: the TIFF file is corrupt or truncated ({error})") from error


def list_tiff_pages(path: Path) -> list[int]:
    """Return the indices of the image pages of `path`, excluding thumbnails and transparency masks.

    Raises:
        InputError: If the file is corrupt, or some of its pages cannot be located.
    """
    with open_tiff(path) as file:
        pages = (page.aspage() for page in file.pages)
        page_indices = [index for index, page in enumerate(pages) if not page.subfiletype & _AUXILIARY_PAGE]
        # tifffile stops without an error at a page offset that lies past the end of the file.
        offset_position = file.pages.next_page_offset
        assert offset_position is not None
        file.filehandle.seek(offset_position)
        is_truncated = any(file.filehandle.read(file.tiff.offsetsize))
        if is_truncated:
            raise InputError(f"{path}: the TIFF file is truncated; pages after page {len(file.pages)} are unreadable")
        if _has_stacked_images(file):
            raise InputError(f"{path}: stores several images in one TIFF page; save each as its own page or file")
    return page_indices or [0]


def _has_stacked_images(file: tifffile.TiffFile) -> bool:
    """Return whether `file` stores several images in one page: as a volume, as grey samples, or as a stack."""
    first_page = file.pages.first
    # Two samples per pixel are grey and alpha.
    has_grey_samples = first_page.photometric in _GREY_PHOTOMETRICS and first_page.samplesperpixel > 2
    is_imagej_stack = (file.imagej_metadata or {}).get("images", 0) > len(file.pages)
    is_tifffile_stack = any(series.get("truncated") for series in file.shaped_metadata or ())
    return first_page.imagedepth > 1 or has_grey_samples or is_imagej_stack or is_tifffile_stack


def is_16_bit_page(page: tifffile.TiffPage) -> bool:
    """Return whether `page` holds grey or RGB samples of 16 bits, which `decode_16_bit_page` reads."""
    return page.bitspersample == 16 and page.dtype == np.uint16 and page.photometric in _SUPPORTED_PHOTOMETRICS


def decode_16_bit_page(page: tifffile.TiffPage) -> np.ndarray:
    """Return a page as an upright H×W×1 or H×W×3 (RGB) uint16 array in which 0 is black."""
    samples = page.asarray(squeeze=False)[:, 0]  # The shape is planes × H × W × interleaved samples.
    image = np.concatenate(list(samples), axis=2)
    channel_count = 3 if page.photometric == tifffile.PHOTOMETRIC.RGB else 1
    image = image[..., :channel_count]
    if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE:
        image = np.invert(image)
    is_transposed, flipped_axes = _ORIENTATIONS.get(page.tags.valueof("Orientation"), (False, ()))
    if is_transposed:
        image = image.swapaxes(0, 1)
    return np.ascontiguousarray(np.flip(image, flipped_axes))
