"""Sensor settings of a recipe, and the values sampled from them for one frame."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from scratchforge.runtime.config import FractionRange, NonNegativeRange, PositiveRange, Settings
from scratchforge.runtime.rng import sample_log_uniform, sample_uniform

GAMMA = 2.2
_MAX_EXPOSURE_LEVEL = 250


@dataclass(frozen=True)
class SensorParameters:
    """The sensor of one frame. `SensorConfig` documents the fields."""

    level: float
    gain: float | None
    blur_px: float
    vignette: float
    full_well: float
    read_noise: float
    mono: bool
    bits: int
    seed: int  # Seeds the noise and the vignette's centre.


class SensorConfig(Settings):
    """The `[sensor]` table of a recipe."""

    level: PositiveRange = (85, 150)  # Auto-exposure target for the part's mean 8-bit intensity.
    gain: PositiveRange | None = None  # Fixed exposure that overrides level. At 1, a matt white surface saturates.
    blur_px: NonNegativeRange = (0.35, 0.8)  # Standard deviation of the Gaussian lens blur.
    vignette: FractionRange = (0.05, 0.35)  # Fraction of the light that is lost in the corners.
    full_well: PositiveRange = (2500, 12000)  # Electrons at saturation, which determines the shot noise.
    read_noise: NonNegativeRange = (2, 7)  # Standard deviation in electrons.
    mono: bool = False
    bits: Literal[8, 16] = 8

    def sample(self, rng: np.random.Generator) -> SensorParameters:
        """Sample the sensor parameters of one frame from `rng`."""
        return SensorParameters(
            level=min(sample_uniform(rng, self.level), _MAX_EXPOSURE_LEVEL),
            gain=sample_log_uniform(rng, self.gain) if self.gain else None,
            blur_px=sample_uniform(rng, self.blur_px),
            vignette=sample_uniform(rng, self.vignette),
            full_well=sample_log_uniform(rng, self.full_well),
            read_noise=sample_uniform(rng, self.read_noise),
            mono=self.mono,
            bits=self.bits,
            seed=int(rng.integers(1 << 31)),
        )
