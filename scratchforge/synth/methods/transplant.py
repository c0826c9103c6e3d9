"""`--method transplant`: copy-paste of photographed scratches."""

import numpy as np

from scratchforge.data import LabelledImage
from scratchforge.data.images import quantise_image, to_greyscale
from scratchforge.data.metadata import ScratchMetadata
from scratchforge.measure import find_regions, measure_region
from scratchforge.runtime.rng import RandomStream, create_rng
from scratchforge.synth.copy_paste import CopyPasteSource, DefectPatch
from scratchforge.synth.inpainting import blur_image
from scratchforge.synth.methods.base import Background, SynthesisMethod, build_scratch_metadata

_SECOND_PATCH_PROBABILITY = 0.3
_MAX_OVERLAP_FRACTION = 0.05  # Maximum fraction of the second patch that overlaps the first.
_SECOND_PATCH_CONTRAST_RANGE = (0.6, 1.2)  # Relative to the first patch.
_GRAIN_SIGMA_PX = 3
_GRAIN_ATTENUATION = 0.5  # A patch contains its source's grain, so the background's grain is reduced under it.


class TransplantMethod(SynthesisMethod):
    """Adds transformed scratches of the donor photographs to a background photograph."""

    uses_diffusion_model = False

    def synthesize_sample(
        self, index: int, background: Background, rng: np.random.Generator
    ) -> tuple[LabelledImage, list[ScratchMetadata]]:
        # GenerateSettings requires backgrounds and donors for this method.
        assert isinstance(background, np.ndarray)
        assert self.inputs.donors is not None
        patch_rng = create_rng(self.settings.seed, index, RandomStream.DEFECT_PATCHES)
        if patch_rng.random() < self.settings.clean_share:
            return LabelledImage(quantise_image(background), np.zeros(self.settings.shape, bool)), []

        patches = _sample_patches(self.inputs.donors, patch_rng)
        background = self._apply_augmentation(index, background, patches[0].direction_deg, patches[0].contrast)
        grain = background - blur_image(background, _GRAIN_SIGMA_PX)
        residuals = [patch.residual - _GRAIN_ATTENUATION * patch.alpha[..., None] * grain for patch in patches]
        image = quantise_image(background + sum(residuals))
        mask = np.any([patch.mask for patch in patches], axis=0)

        grey_image = to_greyscale(image)
        measurements = [measure_region(region, grey_image, mask) for region in find_regions(mask)]
        records = [build_scratch_metadata(properties, properties.contrast) for properties in measurements]
        return LabelledImage(image, mask), records


def _sample_patches(copy_paste_source: CopyPasteSource, rng: np.random.Generator) -> list[DefectPatch]:
    """Sample one patch, and with probability `_SECOND_PATCH_PROBABILITY` a second patch.

    The second patch has a similar direction and contrast, and is discarded if its overlap with the first patch reaches
    `_MAX_OVERLAP_FRACTION`.
    """
    primary_patch = copy_paste_source.sample_patch(rng)
    if rng.random() >= _SECOND_PATCH_PROBABILITY:
        return [primary_patch]
    secondary_patch = copy_paste_source.sample_patch(rng, primary_patch.direction_deg)
    if (secondary_patch.alpha * primary_patch.alpha).sum() >= _MAX_OVERLAP_FRACTION * secondary_patch.alpha.sum():
        return [primary_patch]
    gain = abs(primary_patch.contrast / secondary_patch.contrast) * rng.uniform(*_SECOND_PATCH_CONTRAST_RANGE)
    return [primary_patch, secondary_patch._replace(residual=secondary_patch.residual * gain)]
