"""Lighting settings of a recipe."""

from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from scratchforge.data.images import find_images
from scratchforge.runtime.config import ExistingPath, FractionRange, PositiveRange, Range, Settings
from scratchforge.runtime.rng import sample_uniform
from scratchforge.scenes.lights import LIGHT_CLASS_BY_RIG, HdriLight, Light, RigName


class LightingConfig(Settings):
    """The `[lights]` table of a recipe."""

    rigs: Annotated[tuple[RigName, ...], Field(min_length=1)] = ("ring", "bar", "dome", "coaxial", "darkfield")
    hdri: ExistingPath | None = None  # Equirectangular .hdr or .exr file. Changes the default of rigs to ["hdri"].
    angle_deg: Range | None = None  # Angle of the emitter from the optical axis. None uses the rig's default.
    spread_deg: PositiveRange | None = None  # Angular half-width of the emitter. None uses the rig's default.
    bearing_deg: Range = (0, 360)  # Azimuth of the bar or the brighter side: 0 is the frame's right, 90 its top.
    ambient: FractionRange = (0.05, 0.2)  # Fraction of the irradiance that is ambient light.
    backdrop: FractionRange = (0.01, 0.12)  # Reflectance of the plane behind the part.
    backdrop_images: ExistingPath | None = None  # An image of the backdrop, or a directory of such images.

    @model_validator(mode="before")
    @classmethod
    def _select_hdri_rig_by_default(cls, raw_fields: object) -> object:
        if isinstance(raw_fields, dict) and raw_fields.get("hdri"):
            return {"rigs": ["hdri"], **raw_fields}
        return raw_fields

    @model_validator(mode="after")
    def _require_hdri_path(self) -> Self:
        if "hdri" in self.rigs and not self.hdri:
            raise ValueError("rigs contains 'hdri', so hdri must be the path of an .hdr or .exr file")
        return self

    @property
    def backdrop_files(self) -> list[Path]:
        """The image files under `backdrop_images`."""
        return find_images(self.backdrop_images) if self.backdrop_images else []

    def sample(self, rng: np.random.Generator) -> Light:
        """Sample a rig and its parameters from `rng`."""
        light_class = LIGHT_CLASS_BY_RIG[self.rigs[rng.integers(len(self.rigs))]]
        parameters = {
            "angle_deg": sample_uniform(rng, self.angle_deg or light_class.default_angle_deg),
            "spread_deg": sample_uniform(rng, self.spread_deg or light_class.default_spread_deg),
            "bearing_deg": sample_uniform(rng, self.bearing_deg),
            "ambient": sample_uniform(rng, self.ambient),
            "backdrop": sample_uniform(rng, self.backdrop),
        }
        if light_class is HdriLight and self.hdri:
            return HdriLight(**parameters, path=self.hdri)
        return light_class(**parameters)
