"""The settings of `synth train` and `synth generate`. The functions `train` and `generate` document each field."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from scratchforge.runtime.config import Count, ExistingPath, Fraction, Seed, Settings, Size, TrainingBudget
from scratchforge.textures import ScratchStatistics

MethodName = Literal["mean-shift", "equation4", "cutpaste", "sdas", "darken", "transplant"]
NetworkName = Literal["small", "paper"]


class DiffusionSettings(TrainingBudget):
    network: NetworkName = "small"
    patch_px: Annotated[int, Field(ge=32, le=512, multiple_of=32)] = 32
    batch: Annotated[int, Field(ge=1, le=1024)] = 16
    seed: Seed = 0
    bit_depth: int | None = None


class GenerateSettings(Settings):
    method: MethodName = "mean-shift"
    count: Count = 100
    size: Size = (256, 256)
    seed: Seed = 0
    scratches: ScratchStatistics = ScratchStatistics()
    backgrounds: ExistingPath | None = None
    donors: ExistingPath | None = None
    classes: tuple[str, ...] | None = None
    contrast: Annotated[float, Field(ge=-255, le=255)] | None = None
    steps: Annotated[int, Field(ge=1, le=1000)] | None = None
    omega: Annotated[float, Field(ge=-1, le=1)] = 0.05
    clean_share: Fraction = 0.15
    varied_share: Fraction = 0
    bit_depth: int | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width of a sample."""
        width, height = self.size
        return height, width

    @model_validator(mode="after")
    def _validate_method_options(self) -> Self:
        if self.method == "equation4" and self.backgrounds:
            raise ValueError("backgrounds: method equation4 samples from pure noise, so backgrounds must be unset")
        if self.method == "transplant" and not (self.donors and self.backgrounds):
            raise ValueError("method: transplant requires --donors and --backgrounds")
        if self.method != "transplant" and self.donors:
            raise ValueError(f"donors: --donors requires method transplant; got method={self.method}")
        if self.classes and not self.donors:
            raise ValueError("classes: --class selects the scratches of --donors, but donors is unset")
        if self.method == "transplant" and self.contrast is not None:
            raise ValueError(f"contrast: method transplant takes its contrasts from --donors; got {self.contrast}")
        return self
