"""`--method sdas`: the strength-controllable diffusion anomaly synthesis of RealNet, a baseline in SCRS."""

import numpy as np

from scratchforge.data.images import to_float_image
from scratchforge.measure import Region
from scratchforge.synth.contrast_shift import ContrastShift
from scratchforge.synth.diffusion.ancestral import sample_ancestral
from scratchforge.synth.methods.base import Background
from scratchforge.synth.methods.mask_guided import MaskGuidedMethod

_DEFAULT_STEP_COUNT = 20
_VARIANCE_INFLATION_RANGE = (0.1, 0.2)
_OPACITY_RANGE = (0.5, 1)


class SdasMethod(MaskGuidedMethod):
    """Blends a diffusion sample with inflated variance into each mask. Only the mask's bounding window is sampled."""

    uses_diffusion_model = True

    def _synthesize_image(
        self, background: Background, shift: ContrastShift, masks: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        image = self._resolve_background(background, rng).copy()
        model = self.inputs.model
        step_count = self.settings.steps or _DEFAULT_STEP_COUNT
        inflation = rng.uniform(*_VARIANCE_INFLATION_RANGE)
        # If either the model or the image is greyscale, only the luminance is blended.
        channel_count = min(model.channel_count, image.shape[2])
        for mask in masks:
            region = Region.from_mask(mask)
            anomaly = sample_ancestral(model, region.mask.shape, rng, step_count, variance_inflation=inflation)
            difference = to_float_image(anomaly, channel_count) - to_float_image(image[region.window], channel_count)
            image[region.window] += rng.uniform(*_OPACITY_RANGE) * region.mask[..., None] * difference
        return image
