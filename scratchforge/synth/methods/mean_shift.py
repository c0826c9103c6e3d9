"""`--method mean-shift`."""

import numpy as np

from scratchforge.synth.contrast_shift import ContrastShift
from scratchforge.synth.diffusion.prior import GaussianTexture
from scratchforge.synth.diffusion.sampling import DEFAULT_STEP_COUNT, insert_scratches, sample_surface
from scratchforge.synth.methods.base import Background
from scratchforge.synth.methods.mask_guided import MaskGuidedMethod


class MeanShiftMethod(MaskGuidedMethod):
    """Shifts the mean inside the reverse diffusion process until each scratch has its requested contrast."""

    uses_diffusion_model = True

    def _synthesize_image(
        self, background: Background, shift: ContrastShift, masks: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        step_count = self.settings.steps or DEFAULT_STEP_COUNT
        if isinstance(background, GaussianTexture):
            optional_shift = shift if len(masks) else None
            return sample_surface(self.inputs.model, background, self.settings.shape, rng, step_count, optional_shift)
        if not len(masks):
            return background
        return insert_scratches(self.inputs.model, background, rng, step_count, shift)
