"""The interface of a synthesis method."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from scratchforge.data import LabelledImage
from scratchforge.data.metadata import ScratchMetadata
from scratchforge.measure import Contrast, RegionProperties
from scratchforge.runtime.rng import RandomStream, create_rng
from scratchforge.synth.background_augmentation import augment_background
from scratchforge.synth.config import GenerateSettings
from scratchforge.synth.diffusion.prior import GaussianTexture
from scratchforge.synth.inputs import SynthesisInputs
from scratchforge.textures import Scratch

# An H×W×C float32 crop of a photograph, or the texture from which the diffusion model samples a surface.
type Background = np.ndarray | GaussianTexture


@dataclass
class SynthesisMethod(ABC):
    """Turns a background into a labelled sample."""

    # Whether the method runs the diffusion model even when its background is a photograph.
    uses_diffusion_model: ClassVar[bool]

    settings: GenerateSettings
    inputs: SynthesisInputs

    @abstractmethod
    def synthesize_sample(
        self, index: int, background: Background, rng: np.random.Generator
    ) -> tuple[LabelledImage, list[ScratchMetadata]]:
        """Insert scratches into a background.

        Args:
            index: The sample's index, which seeds the method-specific random streams.
            background: The sample's background.
            rng: The stream from which `background` was sampled.

        Returns:
            The uint8 image with its mask, and the metadata of each scratch.
        """

    def _apply_augmentation(self, index: int, image: np.ndarray, direction_deg: float, contrast: float) -> np.ndarray:
        """Apply `augment_background` to `image` with probability `varied_share`."""
        rng = create_rng(self.settings.seed, index, RandomStream.BACKGROUND_AUGMENTATION)
        if rng.random() < self.settings.varied_share:
            return augment_background(image, direction_deg, contrast, rng)
        return image


def build_scratch_metadata(scratch: Scratch | RegionProperties, contrast: Contrast) -> ScratchMetadata:
    """Return the rounded size of `scratch` and its measured `contrast`."""
    return ScratchMetadata(
        segments=scratch.segments,
        width_px=round(scratch.width_px, 2),
        length_px=round(scratch.length_px, 1),
        contrast=round(contrast.intensity_difference, 2),
        shallow=contrast.is_shallow,
    )
