"""The recipe: all settings that determine the pixels of a rendered dataset."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from scratchforge.runtime.config import (
    Count,
    CountRange,
    Fraction,
    FractionRange,
    NonNegative,
    NonNegativeRange,
    Positive,
    PositiveRange,
    Range,
    Seed,
    Settings,
    Size,
    merge_dicts,
    resolve_existing_path,
)
from scratchforge.runtime.files import PathLike, read_document
from scratchforge.scenes.camera_sampling import CameraConfig
from scratchforge.scenes.grooves import GrooveConfig
from scratchforge.scenes.lighting import LightingConfig
from scratchforge.scenes.parts import BUILT_IN_SIZES_MM, list_part_files
from scratchforge.scenes.sensor import SensorConfig
from scratchforge.textures.defects.distribution import ScratchStatistics
from scratchforge.textures.materials.finishes import (
    FACET_FINISHES,
    METAL_FINISHES,
    NAMED_FINISHES,
    Colour,
    Finish,
    Roughness,
)

Table = Mapping[str, object]  # The unvalidated keys and values of one TOML table.

_METAL_SCRATCH_DEFAULTS = {
    "count": (1, 5),
    "width_px": (1.5, 16),
    "contrast": (20, 85),
    "bright_share": 0.8,
    "shallow_share": 0,
}
_DEFAULTS_BY_PART: dict[str, Table] = {
    "plate": {"view": {"whole_share": 0, "field_share": (0.12, 0.35), "tilt_deg": (0, 12), "fill": 0.98}},
    "facet": {
        "finishes": FACET_FINISHES,
        "scratches": ScratchStatistics().to_dict(),
        "grooves": {"depth_ratio": (0.003, 0.02), "roughness": (0, 0.015), "colour": (0.9, 1)},
        "view": {
            "projection": "telecentric",
            "whole_share": 0,
            "field_share": (0.035, 0.08),
            "tilt_deg": (0, 1),
            "roll_deg": (-2, 2),
            "fill": 0.8,
        },
        "lights": {"rigs": ["coaxial"], "backdrop": (0.02, 0.1)},
        "blemishes": {"marks": 0, "grain_deg": (80, 100), "stain": (0, 0.08), "dust": (0, 4)},
        "sensor": {"mono": True, "level": (105, 165), "full_well": (250, 700), "blur_px": (0.6, 0.9)},
    },
}


class BladeConfig(Settings):
    """The `[blade]` table: the shape of the built-in blade."""

    twist_deg: Range = (15, 55)
    camber: FractionRange = (0.04, 0.14)  # Height of the camber line, as a fraction of the chord.
    taper: PositiveRange = (0.6, 1.0)  # Ratio of the tip chord to the root chord.


class DistractorConfig(Settings):
    """The `[blemishes]` table: surface features that are rendered but never labelled."""

    dust: CountRange = (0, 10)  # Number of dust particles.
    marks: CountRange = (0, 5)  # Number of machining marks along the grain.
    mark_contrast: NonNegativeRange = (3, 11)  # 8-bit intensity difference of a machining mark.
    stain: FractionRange = (0, 0.3)  # Maximum fraction by which a stain darkens the surface.
    grain_deg: Range = (0, 180)  # Direction of the finish's grain on the part.


class LabelConfig(Settings):
    """The `[labels]` table: which pixels of a scratch the mask contains."""

    policy: Literal["visible", "geometric", "widened"] = "visible"
    widen_px: NonNegative = 2.0  # Dilation radius of the "widened" policy.


class SweepConfig(Settings):
    """The `[sweep]` table. Each view is rendered with every finish and every combination of these values."""

    colour: tuple[Colour, ...] = ()
    roughness: tuple[Roughness, ...] = ()
    metallic: tuple[Fraction, ...] = ()


class Recipe(Settings):
    """The validated settings of a rendered dataset. docs/recipes.md describes each key."""

    part: str = "blade"
    part_size_mm: Positive | None = None
    count: Count = 100
    size: Size = (512, 512)
    seed: Seed = 0
    quality: Literal["draft", "default", "reference"] = "default"
    clean_share: Fraction = 0.1
    finishes: Annotated[tuple[Finish, ...], Field(min_length=1)] = METAL_FINISHES
    sweep: SweepConfig | None = None
    blade: BladeConfig = BladeConfig()
    scratches: ScratchStatistics = ScratchStatistics()
    grooves: GrooveConfig = GrooveConfig()
    blemishes: DistractorConfig = DistractorConfig()
    view: CameraConfig = CameraConfig()
    lights: LightingConfig = LightingConfig()
    sensor: SensorConfig = SensorConfig()
    labels: LabelConfig = LabelConfig()

    @model_validator(mode="before")
    @classmethod
    def _apply_part_defaults(cls, raw_fields: object, info: ValidationInfo) -> object:
        """Merge `raw_fields` over the part's defaults, after loading `scratches` if it is a path."""
        if not isinstance(raw_fields, dict):
            return raw_fields
        if isinstance(raw_fields.get("scratches"), str | Path):
            statistics = ScratchStatistics.load(resolve_existing_path(raw_fields["scratches"], info))
            raw_fields = raw_fields | {"scratches": statistics.to_dict(exclude_unset=True)}
        part_defaults = _DEFAULTS_BY_PART.get(str(raw_fields.get("part")), {})
        defaults = merge_dicts({"scratches": _METAL_SCRATCH_DEFAULTS}, part_defaults)
        if isinstance(raw_fields.get("lights"), dict) and raw_fields["lights"].get("hdri"):
            defaults.pop("lights", None)
        return merge_dicts(defaults, raw_fields)

    @field_validator("part", mode="before")
    @classmethod
    def _resolve_part(cls, part: object, info: ValidationInfo) -> str:
        """Return the name of a built-in part, or the absolute path of a mesh file."""
        name = str(part)
        if name in BUILT_IN_SIZES_MM:
            return name
        if not Path(name).suffix:
            raise ValueError(f"expected {', '.join(BUILT_IN_SIZES_MM)} or the path of a mesh file, got {name!r}")
        return str(resolve_existing_path(name, info))

    @field_validator("finishes", mode="before")
    @classmethod
    def _expand_finish_names(cls, finishes: object) -> object:
        if isinstance(finishes, list | tuple):
            return [_expand_finish_name(finish) for finish in finishes]
        return finishes

    @model_validator(mode="after")
    def _require_unique_finish_names(self) -> Self:
        names = [finish.name for finish in self.all_finishes]
        if len(set(names)) < len(names):
            raise ValueError(f"finishes: duplicate name {max(names, key=names.count)!r}")
        return self

    @cached_property
    def all_finishes(self) -> tuple[Finish, ...]:
        """The Cartesian product of `finishes` and the values of `sweep`."""
        swept_values = {key: field_values for key, field_values in self.sweep or () if field_values}
        combinations = [
            dict(zip(swept_values, field_values, strict=True)) for field_values in product(*swept_values.values())
        ]
        return tuple(_create_finish_variant(finish, updates) for finish in self.finishes for updates in combinations)

    @property
    def files(self) -> list[Path]:
        """The paths of all input files: the mesh, the HDRI, the backdrop images and the texture maps."""
        hdri_files = [self.lights.hdri] if self.lights.hdri else []
        texture_files = [path for finish in self.finishes for path in finish.files]
        return [*list_part_files(self.part), *hdri_files, *self.lights.backdrop_files, *texture_files]


def load_recipe(
    recipe: PathLike | Recipe | None = None,
    *,
    part: PathLike | None = None,
    part_size_mm: float | None = None,
    count: int | None = None,
    size: int | str | Sequence[int] | None = None,
    seed: int | None = None,
    quality: str | None = None,
    clean_share: float | None = None,
    finishes: Sequence[str | Finish | Table] | None = None,
    sweep: SweepConfig | Table | None = None,
    blade: BladeConfig | Table | None = None,
    scratches: PathLike | ScratchStatistics | Table | None = None,
    grooves: GrooveConfig | Table | None = None,
    blemishes: DistractorConfig | Table | None = None,
    view: CameraConfig | Table | None = None,
    lights: LightingConfig | Table | None = None,
    sensor: SensorConfig | Table | None = None,
    labels: LabelConfig | Table | None = None,
) -> Recipe:
    """Load a recipe and override its keys. None keeps the recipe's value, and a dict is merged key by key.

    Args:
        recipe: A TOML file, a `Recipe`, or None for the defaults.
        part: "blade", "plate", "facet", or the path of a mesh file.
        part_size_mm: Length of the part's longest side.
        count: Number of samples.
        size: Frame size in pixels: one side, "WxH", or (width, height).
        seed: Seed of all random streams.
        quality: "draft", "default" or "reference".
        clean_share: Probability that a frame has no scratch.
        finishes: Names of built-in finishes, or finish definitions.
        sweep: Colours, roughnesses and metallic values with which to render each view.
        blade: Shape of the built-in blade.
        scratches: The scratch distribution, or the path of a file written by `fit`.
        grooves: Physical properties of the scratches.
        blemishes: Unlabelled dust, stains and machining marks.
        view: Camera and pose ranges.
        lights: Lighting rigs and backdrop.
        sensor: Exposure, blur and noise.
        labels: Labelling policy.

    Returns:
        The validated recipe, with absolute paths.

    Raises:
        InputError: If the file is unreadable, a key is unknown, a value is invalid, or a path does not exist.
    """
    overrides: dict[str, object] = {
        "part": part,
        "part_size_mm": part_size_mm,
        "count": count,
        "size": size,
        "seed": seed,
        "quality": quality,
        "clean_share": clean_share,
        "finishes": finishes,
        "sweep": sweep,
        "blade": blade,
        "scratches": scratches,
        "grooves": grooves,
        "blemishes": blemishes,
        "view": view,
        "lights": lights,
        "sensor": sensor,
        "labels": labels,
    }
    if isinstance(recipe, Recipe):
        return recipe.replace(**overrides)
    # Validate the overrides separately, so that their errors do not name the file and their paths do not resolve
    # against its directory.
    overrides_only = Recipe.parse(overrides)
    if recipe is None:
        return overrides_only
    if part:
        overrides["part"] = overrides_only.part
    if isinstance(scratches, str | Path):
        overrides["scratches"] = Path(scratches).resolve()
    path = Path(recipe)
    return Recipe.parse(merge_dicts(read_document(path), overrides), path)


def _expand_finish_name(finish: object) -> object:
    """Resolve a built-in finish name to its `Finish`, and merge a dict with such a name over that finish's fields."""
    if isinstance(finish, str):
        if finish not in NAMED_FINISHES:
            raise ValueError(f"expected a table or one of {', '.join(NAMED_FINISHES)}, got {finish!r}")
        return NAMED_FINISHES[finish]
    if isinstance(finish, dict) and str(finish.get("name")) in NAMED_FINISHES:
        return NAMED_FINISHES[finish["name"]].to_dict() | finish
    return finish


def _create_finish_variant(finish: Finish, updates: Table) -> Finish:
    """Return `finish` with `updates` applied and appended to its name, as in "ground roughness=0.2"."""
    name_parts = [finish.name]
    for key, value in updates.items():
        formatted_value = "/".join(map(str, value)) if isinstance(value, tuple) else value
        name_parts.append(f"{key}={formatted_value}")
    return finish.model_copy(update={**updates, "name": " ".join(name_parts)})
