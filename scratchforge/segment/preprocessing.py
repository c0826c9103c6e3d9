"""Crop, CLAHE and resize, applied to an image before the network. The settings are stored with the model."""

from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from scratchforge.data.images import to_uint8
from scratchforge.runtime.config import Positive, Settings

_CLAHE_GRID = (8, 8)
_SideLength = Annotated[int, Field(ge=32, le=16384)]


class Preprocessing(Settings):
    """The preprocessing steps, in the order in which they run. None disables a step.

    Attributes:
        crop_px: Side of the central square that is kept.
        clahe: Clip limit of CLAHE.
        resize_px: Side of the square to which the image is resized.
        scale: Resize factor that keeps the aspect ratio. Ignored if `resize_px` is set.
    """

    crop_px: _SideLength | None = None
    clahe: Positive | None = None
    resize_px: _SideLength | None = None
    scale: Annotated[float, Field(gt=0, le=4)] | None = None

    def get_crop_window(self, shape: tuple[int, ...]) -> tuple[slice, slice]:
        """Return the row and column slices of the centre crop of an image of `shape`."""
        height, width = shape[:2]
        crop_height = min(height, self.crop_px or height)
        crop_width = min(width, self.crop_px or width)
        top = (height - crop_height) // 2
        left = (width - crop_width) // 2
        return slice(top, top + crop_height), slice(left, left + crop_width)

    def apply_to_image(self, image: np.ndarray, channels: int) -> np.ndarray:
        """Crop an image, convert it to `channels`, equalise it and resize it.

        Args:
            image: H×W×C, uint8 or uint16.
            channels: The network's input channel count, 1 or 3.

        Returns:
            An H'×W'×`channels` image: uint8 after CLAHE, and otherwise of the input's dtype.
        """
        image = image[self.get_crop_window(image.shape)]
        if image.shape[2] != channels:
            conversion = cv2.COLOR_RGB2GRAY if channels == 1 else cv2.COLOR_GRAY2RGB
            image = np.atleast_3d(cv2.cvtColor(image, conversion))
        if self.clahe:
            # OpenCV scales the clip limit by the histogram size, so 16-bit images are converted to 8 bits first.
            equaliser = cv2.createCLAHE(self.clahe, _CLAHE_GRID)
            image = np.dstack([equaliser.apply(channel) for channel in cv2.split(to_uint8(image))])
        return self._resize_array(image)

    def apply_to_label(self, label: np.ndarray) -> np.ndarray:
        """Crop and resize an H×W×C uint8 `label` with the same geometry as `apply_to_image`."""
        return self._resize_array(label[self.get_crop_window(label.shape)])

    def restore_geometry(self, probabilities: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Map a preprocessed image's probabilities back to the original image.

        Args:
            probabilities: H'×W' float32, of the size that `apply_to_image` returned.
            shape: The original image's shape.

        Returns:
            H×W float32 probabilities, 0 outside the crop.
        """
        if not (self.crop_px or self.resize_px or self.scale):
            return probabilities
        restored_probabilities = np.zeros(shape[:2], np.float32)
        crop = restored_probabilities[self.get_crop_window(shape)]
        crop_size = crop.shape[::-1]
        # Bilinear downsampling by more than 2 skips pixels, which can remove thin scratches.
        was_enlarged = not self.resize_px and (self.scale or 1) > 1
        interpolation = cv2.INTER_AREA if was_enlarged else cv2.INTER_LINEAR
        crop[:] = cv2.resize(probabilities, crop_size, interpolation=interpolation)
        return restored_probabilities

    def _resize_array(self, array: np.ndarray) -> np.ndarray:
        height, width = array.shape[:2]
        if self.resize_px:
            size = (self.resize_px, self.resize_px)
        elif self.scale:
            size = (max(1, round(width * self.scale)), max(1, round(height * self.scale)))
        else:
            return array
        interpolation = cv2.INTER_AREA if max(height, width) > max(size) else cv2.INTER_LINEAR
        return np.atleast_3d(cv2.resize(array, size, interpolation=interpolation))
