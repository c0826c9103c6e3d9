"""Decoding the frames of a `predict` run with one bit depth."""

from functools import cached_property

import numpy as np

from scratchforge.data.bit_depth import MAX_BIT_DEPTH, MIN_BIT_DEPTH, assign_bit_depth
from scratchforge.data.images import read_image, to_uint8
from scratchforge.data.pixel_range import estimate_bit_depth, is_all_black
from scratchforge.runtime.errors import InputError
from scratchforge.segment.frame_listing import Frame
from scratchforge.segment.segmenter import Segmenter

# A frame that uses only this many of the 16 scaled bits stays below an 8-bit intensity of 16.
_DARK_FRAME_BIT_DEPTH = 12
_MIN_BRIGHT_FRAME_MEDIAN = 32  # The unit is 8-bit intensity.


class FrameReader:
    """Reads frames with the requested bit depth, the model's, or one that is inferred from all the frames."""

    def __init__(self, frames: list[Frame], segmenter: Segmenter, requested_bit_depth: int | None) -> None:
        self.bit_depth = segmenter.choose_bit_depth([frame.item for frame in frames], requested_bit_depth)
        self._frames = frames
        self._is_inferred = requested_bit_depth is None and segmenter.bit_depth in (None, MIN_BIT_DEPTH)

    def read_frame(self, frame: Frame) -> np.ndarray:
        """Return a frame as a full-range H×W×C image.

        Raises:
            InputError: If the frame is unreadable, or the inferred bit depth may be that of another camera.
        """
        image = self._decode_frame(frame)
        if self._is_inferred and _is_dark_16_bit_image(image) and self._bright_frame:
            used_bits = self.bit_depth - (MAX_BIT_DEPTH - _DARK_FRAME_BIT_DEPTH)
            raise InputError(
                f"{frame.item.image}: uses at most {used_bits} bits, but {self._bright_frame.name} uses "
                f"{self.bit_depth}; inspect each camera's frames separately, or pass --bit-depth {self.bit_depth}"
            )
        return image

    def _decode_frame(self, frame: Frame) -> np.ndarray:
        if frame.error:
            raise InputError(frame.error)
        (item,) = assign_bit_depth([frame.item], self.bit_depth)
        return read_image(item.image, bit_depth=item.bit_depth, page_index=frame.page_index)

    @cached_property
    def _bright_frame(self) -> Frame | None:
        """The first 16-bit frame whose median intensity is at least `_MIN_BRIGHT_FRAME_MEDIAN`, or None."""
        for frame in self._frames:
            try:
                image = self._decode_frame(frame)
            except InputError:
                continue
            if image.dtype == np.uint16 and np.median(to_uint8(image)) >= _MIN_BRIGHT_FRAME_MEDIAN:
                return frame
        return None


def _is_dark_16_bit_image(image: np.ndarray) -> bool:
    """Return whether `image` is uint16, is not all black, and uses at most `_DARK_FRAME_BIT_DEPTH` bits."""
    return image.dtype == np.uint16 and estimate_bit_depth(image) <= _DARK_FRAME_BIT_DEPTH and not is_all_black(image)
