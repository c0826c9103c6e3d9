"""`--method darken`."""

import numpy as np

from scratchforge.synth.contrast_shift import ContrastShift
from scratchforge.synth.methods.base import Background
from scratchforge.synth.methods.mask_guided import MaskGuidedMethod


class DarkenMethod(MaskGuidedMethod):
    """Adds each scratch's depth profile, scaled to its requested contrast, directly to the background."""

    uses_diffusion_model = False

    def _synthesize_image(
        self, background: Background, shift: ContrastShift, masks: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        image = self._resolve_background(background, rng)
        if not len(masks):
            return image
        return image + shift.compute_correction(image)
