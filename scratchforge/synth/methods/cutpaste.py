"""`--method cutpaste`: the scar variant of CutPaste, a baseline in SCRS."""

import cv2
import numpy as np

from scratchforge.synth.contrast_shift import ContrastShift
from scratchforge.synth.methods.base import Background
from scratchforge.synth.methods.mask_guided import MaskGuidedMethod

_MAX_ROTATION_DEG = 45
_MAX_TRANSLATION = 0.5  # Relative to the image size.
_JITTER_RANGE = (0.9, 1.1)  # Brightness and contrast factors, as in the CutPaste paper.
_CHANNEL_GAIN_RANGE = (0.95, 1.05)


class CutPasteMethod(MaskGuidedMethod):
    """Fills each mask from a rotated, translated and colour-jittered copy of the same image."""

    uses_diffusion_model = False

    def _synthesize_image(
        self, background: Background, shift: ContrastShift, masks: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        source_image = self._resolve_background(background, rng)
        image = source_image.copy()
        size = self.settings.size
        for mask in masks:
            centre = tuple(rng.uniform(0, size))
            transform = cv2.getRotationMatrix2D(centre, rng.uniform(-_MAX_ROTATION_DEG, _MAX_ROTATION_DEG), scale=1)
            transform[:, 2] += rng.uniform(-_MAX_TRANSLATION, _MAX_TRANSLATION, 2) * size
            warped_image = np.atleast_3d(cv2.warpAffine(source_image, transform, size, borderMode=cv2.BORDER_REFLECT))
            image[mask] = _jitter_colours(warped_image[mask], rng)
        return image


def _jitter_colours(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply random contrast and brightness factors to the N×C `pixels`, and per-channel gains if C is 3."""
    brightness_factor, contrast_factor = rng.uniform(*_JITTER_RANGE, 2)
    channel_gains = rng.uniform(*_CHANNEL_GAIN_RANGE, 3) if pixels.shape[1] == 3 else 1
    mean_intensity = pixels.mean()
    return (mean_intensity + (pixels - mean_intensity) * contrast_factor) * brightness_factor * channel_gains
