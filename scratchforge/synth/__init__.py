"""Image-space synthesis: insert scratches into photographs, or into samples of a diffusion model of the surface."""

from scratchforge.synth.config import DiffusionSettings, GenerateSettings, MethodName
from scratchforge.synth.diffusion.training import train
from scratchforge.synth.generation import generate
from scratchforge.synth.generator import SynthesisGenerator
from scratchforge.synth.methods import needs_diffusion_model

__all__ = [
    "DiffusionSettings",
    "GenerateSettings",
    "MethodName",
    "SynthesisGenerator",
    "generate",
    "needs_diffusion_model",
    "train",
]
