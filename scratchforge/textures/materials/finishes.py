"""Finishes: named material settings, and their colour, metallic, roughness and normal maps."""

from functools import lru_cache
from pathlib import Path
from typing import Annotated, NamedTuple

import cv2
import numpy as np
from pydantic import BeforeValidator, Field

from scratchforge.data.images import read_image, to_float_image
from scratchforge.runtime.config import ExistingPath, Fraction, Positive, Settings
from scratchforge.textures.materials.patterns import TILE_SIZE, Pattern, generate_pattern

_SRGB_GAMMA = 2.2
_ROUGHNESS_PER_TONE = -0.4  # Change of log roughness per unit of log tone: darker texels are rougher.
_MIN_NORMAL_Z = 0.1  # Bounds the slope that a normal map can encode.


def _expand_grey_to_rgb(colour: object) -> object:
    """Return a scalar `colour` as an RGB triple, and any other value unchanged."""
    return (colour,) * 3 if isinstance(colour, int | float) else colour


Colour = Annotated[tuple[Fraction, Fraction, Fraction], BeforeValidator(_expand_grey_to_rgb)]  # Linear reflectance.
Roughness = Annotated[float, Field(ge=0.02, le=1)]


class Finish(Settings):
    """A surface material: a procedural pattern, optionally overridden by texture maps."""

    name: Annotated[str, Field(min_length=1, max_length=100)]
    pattern: Pattern = "brushed"
    colour: Colour = (0.45, 0.45, 0.46)
    roughness: Roughness = 0.35
    metallic: Fraction = 1.0
    relief: Annotated[float, Field(ge=0, le=10)] = 1.0  # Multiplier of the pattern's slopes.
    mottle: Annotated[float, Field(ge=0, le=10)] = 1.0  # Multiplier of the pattern's tone variation.
    tile_mm: Positive | None = None  # None matches one texel to the recipe's smallest pixel.
    colour_map: ExistingPath | None = None  # sRGB.
    roughness_map: ExistingPath | None = None
    metallic_map: ExistingPath | None = None
    normal_map: ExistingPath | None = None  # Tangent space, with +Y up (the OpenGL convention).

    @property
    def files(self) -> list[Path]:
        """The paths of the texture maps that are set."""
        return [path for path in (self.colour_map, self.roughness_map, self.metallic_map, self.normal_map) if path]


class FinishMaps(NamedTuple):
    """One tile of a finish, as float32 arrays."""

    normal_roughness: np.ndarray  # (size, size, 3): the normal's offset along both texture axes, and roughness.
    colour_metallic: np.ndarray  # (size, size, 4): linear RGB, and metallic.


@lru_cache(maxsize=16)
def build_finish_maps(finish: Finish, size: int = TILE_SIZE) -> FinishMaps:
    """Build one tile of a finish.

    Args:
        finish: The material settings.
        size: Side of the tile in texels. The pattern and the texture maps are resampled to it.

    Returns:
        The tile's maps.

    Raises:
        InputError: If a texture map of `finish` is unreadable.
    """
    pattern = cv2.resize(generate_pattern(finish.pattern), (size, size), interpolation=cv2.INTER_AREA)
    tone = pattern[..., 2:] * finish.mottle
    normal_offset = -finish.relief * pattern[..., :2]
    colour = np.exp(tone) * np.array(finish.colour, np.float32)
    roughness = finish.roughness * np.exp(_ROUGHNESS_PER_TONE * tone)
    metallic = np.full((size, size), finish.metallic, np.float32)
    if finish.normal_map:
        normals = 2 * _read_texture_map(finish.normal_map, 3, size) - 1
        normal_offset = finish.relief * normals[..., :2] / np.maximum(normals[..., 2:], _MIN_NORMAL_Z)
        normal_offset[..., 1] *= -1  # The map's +Y is up, and row indices increase downwards.
    if finish.colour_map:
        colour = _read_texture_map(finish.colour_map, 3, size) ** _SRGB_GAMMA
    if finish.roughness_map:
        roughness = _read_texture_map(finish.roughness_map, 1, size)
    if finish.metallic_map:
        metallic = _read_texture_map(finish.metallic_map, 1, size)
    return FinishMaps(np.dstack([normal_offset, roughness]), np.dstack([colour, metallic]))


def _read_texture_map(path: Path, channel_count: int, size: int) -> np.ndarray:
    """Read an image as `size` × `size` float32 values in [0, 1]."""
    image = to_float_image(read_image(path), channel_count)
    return cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA) / 255


METAL_FINISHES = (
    Finish(name="brushed", pattern="brushed", colour=(0.42, 0.42, 0.44), roughness=0.38),
    Finish(name="ground", pattern="ground", colour=(0.36, 0.35, 0.34), roughness=0.44),
    Finish(name="blasted", pattern="blasted", colour=(0.33, 0.33, 0.35), roughness=0.56),
    Finish(name="polished", pattern="polished", colour=(0.56, 0.54, 0.5), roughness=0.22),
    Finish(name="rolled", pattern="rolled", colour=(0.17, 0.18, 0.2), roughness=0.5),
    Finish(name="coated", pattern="coated", colour=(0.1, 0.14, 0.2), roughness=0.45, metallic=0.2),
)
FACET_FINISHES = tuple(
    Finish(name=name, pattern="cleaved", colour=colour, roughness=roughness, relief=relief, mottle=mottle)
    for name, colour, roughness, relief, mottle in (
        ("cleaved", (0.33, 0.33, 0.36), 0.25, 1.0, 1.0),
        ("cleaved-smooth", (0.33, 0.33, 0.36), 0.18, 0.4, 0.6),
        ("cleaved-hackled", (0.33, 0.33, 0.36), 0.28, 3.0, 1.4),
        ("anti-reflection", (0.12, 0.14, 0.22), 0.25, 1.0, 1.2),
        ("high-reflection", (0.6, 0.56, 0.45), 0.2, 1.0, 0.8),
        ("hazy", (0.3, 0.3, 0.3), 0.4, 1.5, 2.0),
    )
)
NAMED_FINISHES = {finish.name: finish for finish in METAL_FINISHES + FACET_FINISHES}
