"""`--method equation4`: equation 4 of SCRS, as printed."""

import numpy as np

from scratchforge.synth.contrast_shift import ContrastShift
from scratchforge.synth.diffusion.ancestral import sample_ancestral
from scratchforge.synth.methods.base import Background
from scratchforge.synth.methods.mask_guided import MaskGuidedMethod

_DEFAULT_STEP_COUNT = 50


class Equation4Method(MaskGuidedMethod):
    """Samples from pure noise, and multiplies the mean of every step by 1 + ωM, where M is the depth mask."""

    uses_diffusion_model = True

    def _synthesize_image(
        self, background: Background, shift: ContrastShift, masks: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        # The depth mask M is 1 on the deepest scratch and unsigned, so ω and the surface's intensity determine the
        # polarity.
        magnitudes = np.abs(shift.contrasts)
        relative_depths = magnitudes / magnitudes.max(initial=1e-6)
        depth_mask = (shift.depths * relative_depths[:, None, None]).max(axis=0, initial=0).clip(max=1)
        step_count = self.settings.steps or _DEFAULT_STEP_COUNT
        mean_gain = self.settings.omega * depth_mask
        return sample_ancestral(self.inputs.model, self.settings.shape, rng, step_count, mean_gain=mean_gain)
