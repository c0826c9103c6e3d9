"""The parameter space that calibration searches."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from scratchforge.scenes import Recipe
from scratchforge.textures.materials.patterns import Pattern

_INITIAL_POSITION_BOUNDS = (0.05, 0.95)  # A search that starts on a bound cannot estimate its gradient there.
_MAX_BLUR_TO_WIDTH_RATIO = 0.4  # With a larger blur standard deviation, a scratch would appear wider than it is.


class SearchParameter(NamedTuple):
    """A bounded scalar. A position maps its range to [0, 1], linearly or logarithmically."""

    low: float
    high: float
    initial_value: float
    is_logarithmic: bool = True

    def compute_value(self, position: float) -> float:
        """Return the value at a position in [0, 1]."""
        if self.is_logarithmic:
            return float(self.low * (self.high / self.low) ** position)
        return float(self.low + (self.high - self.low) * position)

    def compute_initial_position(self, value: float) -> float:
        """Return the position of `value`, clipped to the interior of the range."""
        bounds_and_value = np.array([self.low, self.high, value], float)
        low, high, scaled_value = np.log(bounds_and_value) if self.is_logarithmic else bounds_and_value
        return float(np.clip((scaled_value - low) / (high - low), *_INITIAL_POSITION_BOUNDS))


# Parameters that are recipe keys, as TABLE.NAME. A range in the start recipe replaces the range given here.
RECIPE_PARAMETERS = {
    "lights.angle_deg": SearchParameter(0, 75, 25, is_logarithmic=False),
    "lights.spread_deg": SearchParameter(3, 42, 10),
    "lights.bearing_deg": SearchParameter(0, 360, 180, is_logarithmic=False),
    "lights.ambient": SearchParameter(0, 0.6, 0.12, is_logarithmic=False),
    "sensor.blur_px": SearchParameter(0.2, 2.5, 0.6, is_logarithmic=False),
    "sensor.full_well": SearchParameter(100, 100_000, 4000),
    "sensor.vignette": SearchParameter(0, 0.7, 0.15, is_logarithmic=False),
}
_MATERIAL_PARAMETERS = {
    "roughness": SearchParameter(0.08, 0.9, 0.35),
    "relief": SearchParameter(0.05, 4, 0.8),
    "mottle": SearchParameter(0.05, 6, 0.8),
    "scratch_depth": SearchParameter(0.1, 2.5, 0.7),  # Factor on the recipe's groove depth.
    "scratch_colour": SearchParameter(0.3, 2.5, 1),  # Factor on the recipe's groove colour.
}
_REFLECTANCE_PARAMETER = SearchParameter(0.01, 1, 0.35)
# These parameters are fitted to the texture energies. All other parameters are fitted to the shading.
TEXTURE_PARAMETER_NAMES = ("relief", "mottle", "sensor.blur_px", "sensor.full_well")


@dataclass(frozen=True)
class Candidate:
    """A point of the search space."""

    pattern: Pattern
    grain_scale: float  # Factor on the scene's texture tile size.
    rig: str
    values: dict[str, float]  # Maps each parameter name to its value.

    def replace_values(self, values: dict[str, float]) -> Self:
        """Return a copy in which `values` overrides the parameters of the same names."""
        return replace(self, values=self.values | values)

    def remove_texture(self) -> Self:
        """Return a copy with zero relief and mottle, which renders the shading alone."""
        return self.replace_values({"relief": 0, "mottle": 0})

    def get_table_values(self, table: str) -> dict[str, float]:
        """Return the parameter values of the recipe table `table`, such as "lights", keyed without the table prefix."""
        prefix = f"{table}."
        return {name.removeprefix(prefix): value for name, value in self.values.items() if name.startswith(prefix)}


def select_parameters(recipe: Recipe, *, is_aligned: bool, is_cropped: bool) -> dict[str, SearchParameter]:
    """Return the parameters that are identifiable from the references and not fixed by `recipe`, keyed by name.

    Args:
        recipe: The start recipe.
        is_aligned: Whether the camera poses are known. Without them, the shading does not determine the lighting.
        is_cropped: Whether the references are cropped, which removes the vignette.
    """
    parameters = dict(_MATERIAL_PARAMETERS)
    if recipe.sensor.gain:  # Automatic exposure cancels the reflectance.
        parameters["reflectance"] = _REFLECTANCE_PARAMETER
    for name, parameter in RECIPE_PARAMETERS.items():
        if not is_aligned and name not in TEXTURE_PARAMETER_NAMES:
            continue
        if is_cropped and name == "sensor.vignette":
            continue
        low, high = get_search_range(recipe, name)
        if low < high:
            parameters[name] = parameter._replace(low=low, high=high)
    return parameters


def get_search_range(recipe: Recipe, name: str) -> tuple[float, float]:
    """Return the bounds of the parameter `name`: its range in `recipe` if non-default, else its built-in bounds."""
    recipe_range = _get_recipe_range(recipe, name)
    default_range = _get_recipe_range(Recipe.parse({"part": recipe.part}), name)
    if recipe_range is not None and recipe_range != default_range:
        return recipe_range
    low, high = RECIPE_PARAMETERS[name].low, RECIPE_PARAMETERS[name].high
    # A smooth finish does not constrain the blur, so the median scratch width sets the upper bound.
    if name == "sensor.blur_px" and recipe.scratches.measurements:
        median_width_px = np.median([scratch.width_px for scratch in recipe.scratches.measurements])
        high = float(np.clip(_MAX_BLUR_TO_WIDTH_RATIO * median_width_px, 2 * low, high))
    return low, high


def _get_recipe_range(recipe: Recipe, name: str) -> tuple[float, float] | None:
    table, key = name.split(".")
    return getattr(getattr(recipe, table), key)
