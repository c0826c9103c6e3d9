"""Compositing of a backdrop image behind the part."""

from pathlib import Path

import cv2
import numpy as np

from scratchforge.data.images import read_image, to_float_image
from scratchforge.scenes.sensor import GAMMA

_BACKDROP_STREAM = 2  # The random stream derived from `SurfaceVariation.seed`.
_ZOOM_RANGE = (1, 1.4)  # Relative to the smallest scale at which the image covers the frame.
_MATTE_BLUR_SIGMA_PX = 0.5


def compute_backdrop_tint(path: Path, part_mask: np.ndarray, seed: int) -> np.ndarray:
    """Compute the factor that modulates the uniform backdrop with a random crop of an image.

    Args:
        path: The backdrop image.
        part_mask: (H, W) bool mask of the pixels that show the part.
        seed: Seed of the crop's scale and position.

    Returns:
        An (H, W, 3) float32 factor: 1 on the part, and elsewhere the linear crop normalised to a mean of 1.

    Raises:
        InputError: If the image is unreadable.
    """
    rng = np.random.default_rng([seed, _BACKDROP_STREAM])
    image = to_float_image(read_image(path), 3)
    zoom = rng.uniform(*_ZOOM_RANGE) * np.divide(part_mask.shape, image.shape[:2]).max()
    height, width = np.maximum(np.divide(part_mask.shape, zoom).astype(int), 1)
    top, left = rng.integers(0, np.subtract(image.shape[:2], (height, width)) + 1)
    crop = image[top : top + height, left : left + width]
    resized_crop = cv2.resize(crop, part_mask.shape[::-1], interpolation=cv2.INTER_AREA)
    linear_crop = (resized_crop + 1) ** GAMMA
    backdrop_alpha = 1 - cv2.GaussianBlur(part_mask.astype(np.float32), (3, 3), _MATTE_BLUR_SIGMA_PX)
    return 1 + backdrop_alpha[..., None] * (linear_crop / linear_crop.mean() - 1)
