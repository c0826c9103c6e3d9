"""A dataset item and its decoded arrays."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scratchforge.data.annotations import ImageAnnotations
from scratchforge.data.images import read_image
from scratchforge.data.mask_files import UPRIGHT, apply_orientation, decode_mask, is_transposing
from scratchforge.data.masks import MaskEncoding, read_mask, require_matching_shape
from scratchforge.data.metadata import MetadataRecord
from scratchforge.runtime.errors import InputError

_MAX_SCRATCH_FRACTION = 0.8  # A mask that marks more of its image is rejected as inverted.


class LabelledImage(NamedTuple):
    """An upright image and its labels."""

    image: np.ndarray  # H×W×1 or H×W×3, uint8 or uint16
    mask: np.ndarray  # H×W bool, true on scratches
    ignore: np.ndarray | None = None  # H×W bool, true on pixels that are neither trained on nor scored


@dataclass(frozen=True)
class DatasetItem:
    """An image file, its label files, and the decoding options of its dataset."""

    image: Path
    mask: Path | ImageAnnotations | None  # None for an image that is known to be clean.
    ignore: Path | None = None
    metadata: MetadataRecord = field(default_factory=dict, compare=False)  # Empty for a photograph.
    prefix: str = ""  # Makes `stem` unique where file names repeat between directories.
    bit_depth: int | None = field(default=None, compare=False)  # Significant bits of a 16-bit image.
    mask_encoding: MaskEncoding | None = None  # None for a binary mask.
    label_orientation: int = UPRIGHT  # The image's EXIF orientation, if the labels were drawn on its stored pixels.

    @property
    def stem(self) -> str:
        """The file name without its suffix, unique within the dataset."""
        return self.prefix + self.image.stem

    @property
    def name(self) -> str:
        """The file name, unique within the dataset."""
        return self.prefix + self.image.name

    @property
    def files(self) -> list[Path]:
        """The image and mask files that `load` reads."""
        return [file for file in (self.image, self.mask, self.ignore) if isinstance(file, Path)]

    def load(self) -> LabelledImage:
        """Decode the image and its labels.

        Raises:
            InputError: If a file is unreadable, a label has another size than the image, or the mask is inverted.
        """
        image = read_image(self.image, bit_depth=self.bit_depth)
        return LabelledImage(image, *self.read_labels(image.shape[:2]))

    def read_labels(self, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the mask and the ignore mask of `load`, given the upright image's height and width."""
        label_shape = shape[::-1] if is_transposing(self.label_orientation) else shape
        mask, ignore = self._read_mask(label_shape)
        if self.ignore:
            file_ignore = read_mask(self.ignore)
            require_matching_shape(self.ignore, file_ignore, label_shape)
            ignore = file_ignore if ignore is None else ignore | file_ignore
        if ignore is not None:
            ignore = apply_orientation(ignore, self.label_orientation)
        return apply_orientation(mask, self.label_orientation), ignore

    def _read_mask(self, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray | None]:
        if self.mask is None:
            return np.zeros(shape, bool), None
        if isinstance(self.mask, ImageAnnotations):
            return self.mask.rasterize(shape, self.image)
        if self.mask_encoding:
            mask, ignore = self.mask_encoding.split_pixels(decode_mask(self.mask))
        else:
            mask, ignore = read_mask(self.mask), None
        require_matching_shape(self.mask, mask, shape)
        scratch_fraction = np.count_nonzero(mask) / mask.size
        if scratch_fraction > _MAX_SCRATCH_FRACTION:
            raise InputError(
                f"{self.mask}: marks {scratch_fraction:.0%} of the image; scratches must be white on black, "
                "or selected with --class VALUE (0 for black)"
            )
        return mask, ignore
