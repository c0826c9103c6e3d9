"""Sampling settings of Cycles. This module does not import bpy."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class CyclesSettings:
    """The sampling and denoising settings of one Cycles render."""

    samples: int
    denoising_quality: Literal["FAST", "BALANCED", "HIGH"] | None = None  # None disables denoising.
    noise_threshold: float = 0.0  # Threshold of adaptive sampling. 0 disables it.
    seed: int = 0
    denoising_prefilter: Literal["NONE", "FAST", "ACCURATE"] = "FAST"  # For the albedo and normal passes.


REFERENCE_SETTINGS = CyclesSettings(samples=256, denoising_quality="HIGH", denoising_prefilter="ACCURATE")
