"""The base class of the methods that sample their masks from the scratch distribution."""

from abc import abstractmethod

import numpy as np

from scratchforge.data import LabelledImage
from scratchforge.data.images import quantise_image, to_greyscale
from scratchforge.data.metadata import ScratchMetadata
from scratchforge.measure import Region
from scratchforge.runtime.rng import RandomStream, create_rng
from scratchforge.synth.contrast_shift import ContrastShift
from scratchforge.synth.diffusion.prior import GaussianTexture
from scratchforge.synth.diffusion.sampling import sample_surface
from scratchforge.synth.methods.base import Background, SynthesisMethod, build_scratch_metadata
from scratchforge.synth.placement import sample_layout
from scratchforge.textures import Scratch

_TINT_EXPONENT_RANGE = (-0.2, 1.3)  # 0 is neutral, like bare metal, and 1 is the surface's colour, like a groove.
_LOG_TINT_STD = 0.1


class MaskGuidedMethod(SynthesisMethod):
    """For one seed and index, every subclass samples the same masks and differs only in the pixels that it inserts."""

    def synthesize_sample(
        self, index: int, background: Background, rng: np.random.Generator
    ) -> tuple[LabelledImage, list[ScratchMetadata]]:
        seed = self.settings.seed
        if isinstance(background, GaussianTexture):
            preview = background.sample(create_rng(seed, index, RandomStream.SCRATCH_APPEARANCE), self.settings.shape)
        else:
            preview = background
        layout_rng = create_rng(seed, index, RandomStream.FLAT_SCRATCHES)
        scratches, depths, masks = sample_layout(to_greyscale(preview), self.settings, layout_rng)

        if isinstance(background, GaussianTexture):
            mean_colour = background.mean_colour
        else:
            if scratches:
                background = self._apply_augmentation(index, background, *_summarize_scratches(scratches))
            mean_colour = background.mean(axis=(0, 1))

        mask = masks.any(axis=0)
        probes = [Region.from_mask(scratch_mask).create_contrast_probe(mask) for scratch_mask in masks]
        contrasts = np.array([scratch.contrast for scratch in scratches])
        tint = _sample_tint(mean_colour, create_rng(seed, index, RandomStream.SCRATCH_TINT))
        shift = ContrastShift(depths, probes, contrasts, tint)
        image = quantise_image(self._synthesize_image(background, shift, masks, rng))

        grey_image = to_greyscale(image)
        records = []
        for scratch, probe in zip(scratches, probes, strict=True):
            record = build_scratch_metadata(scratch, probe.measure_contrast(grey_image))
            record["style"] = scratch.style
            record["requested_contrast"] = round(scratch.contrast, 2)
            records.append(record)
        return LabelledImage(image, mask), records

    @abstractmethod
    def _synthesize_image(
        self, background: Background, shift: ContrastShift, masks: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return H×W×C float intensities with a scratch in each of the N×H×W `masks`. N may be zero."""

    def _resolve_background(self, background: Background, rng: np.random.Generator) -> np.ndarray:
        """Return `background` unchanged if it is an image; otherwise sample a defect-free surface from its texture."""
        if isinstance(background, GaussianTexture):
            return sample_surface(self.inputs.model, background, self.settings.shape, rng)
        return background


def _summarize_scratches(scratches: list[Scratch]) -> tuple[float, float]:
    """Return the first scratch's direction in degrees, and the signed contrast of median magnitude."""
    dx, dy = scratches[0].path_px[-1] - scratches[0].path_px[0]
    contrasts = sorted((scratch.contrast for scratch in scratches), key=abs)
    return np.degrees(np.arctan2(dy, dx)), contrasts[len(contrasts) // 2]


def _sample_tint(mean_colour: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample channel gains with a luminance of 1. Randomising them prevents overfitting to a constant tint."""
    chromaticity = mean_colour.clip(1) / mean_colour.clip(1).mean()
    exponent = rng.uniform(*_TINT_EXPONENT_RANGE)
    tint = chromaticity**exponent * np.exp(rng.normal(0, _LOG_TINT_STD, len(chromaticity)))
    luminance = to_greyscale(tint[None, None])[0, 0]
    return (tint / luminance).astype(np.float32)
