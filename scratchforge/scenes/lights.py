"""Lights, as data classes that are fixed to the camera and define the radiance from every direction."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from scratchforge.scenes.hdri import read_hdri

RigName = Literal["ring", "bar", "dome", "coaxial", "darkfield", "hdri"]
ENVIRONMENT_ROWS = 96  # Height of an environment map. The width is twice the height.
_EDGE_WIDTH_DEG = 3  # Width of the linear transition at the edge of an emitter.
_MIN_EMISSION = 1e-6
_BAR_HALF_LENGTH_DEG = 38
_RING_ASYMMETRY = 0.45  # Relative brightness increase of an annular light towards its bearing.
# Ambient radiance increases linearly towards the camera and towards one side.
_AMBIENT_AXIAL_OFFSET = 1.25
_AMBIENT_LATERAL_GRADIENT = 0.5


class _DirectionGrid(NamedTuple):
    """The direction of each texel of an environment map. The arrays broadcast to the map's shape."""

    polar_angle: np.ndarray  # Radians from the direction of the camera.
    along_bearing: np.ndarray  # along_bearing, across_bearing and axial are the components of the unit vector.
    across_bearing: np.ndarray
    axial: np.ndarray
    irradiance_weights: np.ndarray  # Cosine-weighted solid angle over π, for a surface that faces the camera.

    @classmethod
    def from_bearing(cls, bearing_deg: float) -> "_DirectionGrid":
        """Return the directions in a coordinate system rotated by `bearing_deg` about the optical axis."""
        polar_angle = (np.arange(ENVIRONMENT_ROWS)[:, None] + 0.5) * np.pi / ENVIRONMENT_ROWS
        azimuth = np.pi - (np.arange(2 * ENVIRONMENT_ROWS) + 0.5) * np.pi / ENVIRONMENT_ROWS - np.radians(bearing_deg)
        radial = np.sin(polar_angle)
        axial = np.cos(polar_angle)
        irradiance_weights = np.maximum(axial, 0) * radial * np.pi / ENVIRONMENT_ROWS**2
        return cls(polar_angle, radial * np.cos(azimuth), radial * np.sin(azimuth), axial, irradiance_weights)

    def compute_irradiance(self, radiance: np.ndarray) -> float:
        """Return the irradiance, divided by π, that a grey `radiance` map gives a surface facing the camera."""
        return (radiance * self.irradiance_weights).sum()


@dataclass(frozen=True)
class Light(ABC):
    """The lighting of one frame. `LightingConfig` documents the fields."""

    name: ClassVar[RigName]
    default_angle_deg: ClassVar[tuple[float, float]]
    default_spread_deg: ClassVar[tuple[float, float]]
    # Whether the incident radiance is independent of position. Closed-form shading requires this.
    is_distant: ClassVar[bool] = True

    angle_deg: float
    spread_deg: float
    bearing_deg: float
    ambient: float
    backdrop: float

    @abstractmethod
    def compute_environment_map(self) -> np.ndarray:
        """Compute the incident radiance, normalised so that matt white facing the camera has a radiance of 1.

        Returns:
            A float32 equirectangular map in Blender's layout, of shape (ENVIRONMENT_ROWS, 2 × ENVIRONMENT_ROWS, C)
            with C = 1 or 3. Row 0 is the direction of the camera.
        """


class ParametricLight(Light):
    """A white emitter of analytic shape, mixed with ambient light."""

    def compute_environment_map(self) -> np.ndarray:
        directions = _DirectionGrid.from_bearing(self.bearing_deg)
        emission = self._compute_emission(directions)
        ambient = (_AMBIENT_AXIAL_OFFSET + directions.axial) * (
            1 + _AMBIENT_LATERAL_GRADIENT * directions.across_bearing
        )
        radiance = (1 - self.ambient) * emission / directions.compute_irradiance(emission)
        radiance += self.ambient * ambient / directions.compute_irradiance(ambient)
        return np.atleast_3d(radiance).astype(np.float32)

    @abstractmethod
    def _compute_emission(self, directions: _DirectionGrid) -> np.ndarray:
        """Return the emitter's unnormalised radiance from each of `directions`."""


class AnnularLight(ParametricLight):
    """An annulus around the optical axis, brighter towards `bearing_deg`."""

    def _compute_emission(self, directions: _DirectionGrid) -> np.ndarray:
        annulus = _compute_angular_window(directions.polar_angle, self.angle_deg, self.spread_deg)
        return annulus * (1 + _RING_ASYMMETRY * directions.along_bearing)


class RingLight(AnnularLight):
    """A narrow bright-field ring around the lens."""

    name = "ring"
    default_angle_deg = (16, 32)
    default_spread_deg = (4, 7)


class DomeLight(AnnularLight):
    """A diffuse hemisphere with an aperture for the lens."""

    name = "dome"
    default_angle_deg = (44, 48)
    default_spread_deg = (38, 41)


class CoaxialLight(AnnularLight):
    """A disc centred on the optical axis."""

    name = "coaxial"
    default_angle_deg = (0, 0)
    default_spread_deg = (12, 22)


class DarkfieldLight(AnnularLight):
    """A narrow ring at a grazing angle."""

    name = "darkfield"
    default_angle_deg = (58, 72)
    default_spread_deg = (4, 7)


class BarLight(ParametricLight):
    """A bar on the side given by `bearing_deg`, perpendicular to that direction."""

    name = "bar"
    default_angle_deg = (18, 42)
    default_spread_deg = (6, 11)

    def _compute_emission(self, directions: _DirectionGrid) -> np.ndarray:
        transverse_angle = np.arctan2(directions.along_bearing, directions.axial)
        longitudinal_angle = np.arcsin(directions.across_bearing)
        transverse_window = _compute_angular_window(transverse_angle, self.angle_deg, self.spread_deg)
        return transverse_window * _compute_angular_window(longitudinal_angle, 0, _BAR_HALF_LENGTH_DEG)


@dataclass(frozen=True)
class HdriLight(Light):
    """An environment image, rotated by `bearing_deg`. It ignores `angle_deg`, `spread_deg` and `ambient`."""

    name = "hdri"
    default_angle_deg = (0, 0)
    default_spread_deg = (1, 1)

    path: Path

    def compute_environment_map(self) -> np.ndarray:
        column_shift = -round(self.bearing_deg / 180 * ENVIRONMENT_ROWS)
        radiance = np.roll(read_hdri(self.path, ENVIRONMENT_ROWS), column_shift, axis=1)
        irradiance = _DirectionGrid.from_bearing(self.bearing_deg).compute_irradiance(radiance.mean(axis=2))
        return (radiance / irradiance).astype(np.float32)


LIGHT_CLASS_BY_RIG: dict[RigName, type[Light]] = {
    "ring": RingLight,
    "bar": BarLight,
    "dome": DomeLight,
    "coaxial": CoaxialLight,
    "darkfield": DarkfieldLight,
    "hdri": HdriLight,
}


def _compute_angular_window(angle: np.ndarray, centre_deg: float, half_width_deg: float) -> np.ndarray:
    """Return 1 where `angle`, in radians, is within `half_width_deg` of `centre_deg`, falling linearly at the edges."""
    margin_deg = half_width_deg - np.abs(np.degrees(angle) - centre_deg)
    return np.clip(margin_deg / _EDGE_WIDTH_DEG + 0.5, _MIN_EMISSION, 1)
