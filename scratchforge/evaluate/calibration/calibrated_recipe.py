"""Construction of a recipe whose ranges surround the search result and cover the photographs' variation."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import JsonValue

from scratchforge.data import LabelledImage
from scratchforge.data.images import to_greyscale
from scratchforge.evaluate.calibration.objective import CALIBRATED_FINISH_NAME
from scratchforge.evaluate.calibration.parameters import Candidate, get_search_range
from scratchforge.measure.texture import compute_grain_energy_db
from scratchforge.runtime.config import merge_dicts
from scratchforge.runtime.files import read_document, write_document
from scratchforge.scenes import Recipe
from scratchforge.textures import Finish

# Each variant finish has one quantile of the photographs' texture energy, and one factor on the fitted roughness.
_TEXTURE_QUANTILES = (0.03, 0.25, 0.5, 0.75, 0.97)
_FITTED_ROUGHNESS_FACTORS = (1.1, 0.9, 1.2, 0.8, 1)
_UNFITTED_ROUGHNESS_FACTORS = (1.4, 1.2, 0.85, 0.63, 0.75)  # Without a camera pose, the roughness is not fitted.
_VARIANT_NAMES = [f"{CALIBRATED_FINISH_NAME}-{number}" for number in range(1, len(_TEXTURE_QUANTILES) + 1)]
_MAX_TEXTURE_AMPLITUDE = 10  # The upper bound of a finish's relief and mottle.
_INTENSITY_MARGIN = 0.1  # Fraction by which the exposure range exceeds that of the photographs.
_RELATIVE_MARGIN = 0.25  # Half-width of the range around a fitted value, as a fraction of it.
_BEARING_MARGIN_DEG = 20
_SIGNIFICANT_DIGITS = 6


@dataclass(frozen=True)
class PhotographSummary:
    """Statistics of one photograph's defect-free pixels."""

    mean_intensity: float
    texture_db: float  # Texture energy relative to the mean intensity.
    channel_count: int
    has_scratches: bool

    @classmethod
    def from_image(cls, labelled: LabelledImage) -> Self:
        grey_image, defect_free_mask = to_greyscale(labelled.image), ~labelled.mask
        mean_intensity = max(1.0, float(grey_image[defect_free_mask].mean()))
        energy_db = compute_grain_energy_db(grey_image, defect_free_mask)[1:].mean()  # Index 0 is the finest scale.
        texture_db = float(energy_db - 20 * np.log10(mean_intensity))
        return cls(mean_intensity, texture_db, labelled.image.shape[2], bool(labelled.mask.any()))


def build_calibrated_recipe(
    start_recipe: Recipe,
    candidate: Candidate,
    finish: Finish,
    *,
    summaries: Sequence[PhotographSummary],
    reference_summaries: Sequence[PhotographSummary],
    is_aligned: bool,
) -> Recipe:
    """Return the start recipe with the fitted finish, five variants of it, and ranges around the fitted values.

    Args:
        start_recipe: The recipe that the search started from.
        candidate: The search result.
        finish: The finish of `candidate`.
        summaries: The statistics of each photograph.
        reference_summaries: The statistics of each photograph that the search used.
        is_aligned: Whether the camera poses were known. The rig and the roughness are fitted only if they were.
    """
    light_overrides = _compute_ranges(start_recipe, candidate, "lights")
    if is_aligned:
        light_overrides["rigs"] = [candidate.rig]
    sensor_overrides = _compute_ranges(start_recipe, candidate, "sensor")
    sensor_overrides["mono"] = all(summary.channel_count == 1 for summary in summaries)
    if not start_recipe.sensor.gain:
        intensities = [summary.mean_intensity for summary in summaries]
        sensor_overrides["level"] = [
            (1 - _INTENSITY_MARGIN) * min(intensities),
            (1 + _INTENSITY_MARGIN) * max(intensities),
        ]
    overrides = {
        "lights": light_overrides,
        "sensor": sensor_overrides,
        "grooves": _scale_groove_ranges(start_recipe, candidate),
    }
    recipe_fields = merge_dicts(start_recipe.to_dict(), overrides)
    variants = _build_finish_variants(finish, summaries, reference_summaries, is_aligned)
    recipe_fields["finishes"] = [finish.to_dict(), *(variant.to_dict() for variant in variants)]
    recipe_fields["sweep"] = None
    return Recipe.parse({key: round_floats(value) for key, value in recipe_fields.items()})


def write_calibrated_recipe(path: Path, recipe: Recipe) -> None:
    """Write a recipe as TOML, with the long `scratches` table last."""
    recipe_fields = recipe.to_dict()
    recipe_fields["scratches"] = recipe_fields.pop("scratches")
    write_document(path, recipe_fields)


def is_calibrated_recipe(path: Path) -> bool:
    """Return whether a TOML file has exactly the finishes that `build_calibrated_recipe` creates."""
    finishes = read_document(path).get("finishes")
    if not isinstance(finishes, list):
        return False
    finish_names = [finish.get("name") if isinstance(finish, dict) else None for finish in finishes]
    return finish_names == [CALIBRATED_FINISH_NAME, *_VARIANT_NAMES]


def round_floats(value: JsonValue) -> JsonValue:
    """Round every float in a JSON value to six significant digits, which keeps a recipe readable."""
    if isinstance(value, dict):
        return {key: round_floats(element) for key, element in value.items()}
    if isinstance(value, list):
        return [round_floats(element) for element in value]
    return float(f"{value:.{_SIGNIFICANT_DIGITS}g}") if isinstance(value, float) else value


def _build_finish_variants(
    finish: Finish,
    summaries: Sequence[PhotographSummary],
    reference_summaries: Sequence[PhotographSummary],
    is_aligned: bool,
) -> list[Finish]:
    """Return variants of the fitted finish that span the texture energies of all photographs."""
    reference_db = np.mean([summary.texture_db for summary in reference_summaries])
    offsets_db = np.quantile([summary.texture_db - reference_db for summary in summaries], _TEXTURE_QUANTILES)
    amplitude_factors = 10 ** (offsets_db / 20)
    roughness_factors = _FITTED_ROUGHNESS_FACTORS if is_aligned else _UNFITTED_ROUGHNESS_FACTORS
    return [
        finish.replace(
            name=name,
            relief=min(_MAX_TEXTURE_AMPLITUDE, finish.relief * amplitude_factor),
            mottle=min(_MAX_TEXTURE_AMPLITUDE, finish.mottle * amplitude_factor),
            roughness=min(1, finish.roughness * roughness_factor),
        )
        for name, amplitude_factor, roughness_factor in zip(
            _VARIANT_NAMES, amplitude_factors, roughness_factors, strict=True
        )
    ]


def _compute_ranges(start_recipe: Recipe, candidate: Candidate, table_name: str) -> dict[str, JsonValue]:
    """Return a range around each fitted value of the recipe table `table_name`, clipped to its search bounds."""
    ranges: dict[str, JsonValue] = {}
    for key, value in candidate.get_table_values(table_name).items():
        low, high = get_search_range(start_recipe, f"{table_name}.{key}")
        margin = _BEARING_MARGIN_DEG if key == "bearing_deg" else _RELATIVE_MARGIN * value
        ranges[key] = [max(low, value - margin), min(high, value + margin)]
    return ranges


def _scale_groove_ranges(start_recipe: Recipe, candidate: Candidate) -> dict[str, JsonValue]:
    """Return the recipe's groove depth and colour ranges, multiplied by the fitted factors."""
    grooves = start_recipe.grooves
    depth_key = "depth_um" if grooves.depth_um else "depth_ratio"
    return {
        depth_key: [bound * candidate.values["scratch_depth"] for bound in getattr(grooves, depth_key)],
        "colour": [bound * candidate.values["scratch_colour"] for bound in grooves.colour],
    }
