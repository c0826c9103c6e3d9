"""The synthesis methods that `--method` selects."""

from scratchforge.synth.config import MethodName
from scratchforge.synth.methods.base import SynthesisMethod
from scratchforge.synth.methods.cutpaste import CutPasteMethod
from scratchforge.synth.methods.darken import DarkenMethod
from scratchforge.synth.methods.equation4 import Equation4Method
from scratchforge.synth.methods.mean_shift import MeanShiftMethod
from scratchforge.synth.methods.sdas import SdasMethod
from scratchforge.synth.methods.transplant import TransplantMethod

METHODS: dict[MethodName, type[SynthesisMethod]] = {
    "mean-shift": MeanShiftMethod,
    "equation4": Equation4Method,
    "cutpaste": CutPasteMethod,
    "sdas": SdasMethod,
    "darken": DarkenMethod,
    "transplant": TransplantMethod,
}


def needs_diffusion_model(method: MethodName, *, has_backgrounds: bool) -> bool:
    """Return whether `method` requires a diffusion model, which is always true if `has_backgrounds` is False."""
    return METHODS[method].uses_diffusion_model or not has_backgrounds
