"""The scratch distribution, P(S) in SCRS section 2.1.1: the number, size, contrast and shape of scratches."""

from collections.abc import Callable
from typing import Annotated, Literal, get_args

import numpy as np
from pydantic import Field
from scipy.ndimage import gaussian_filter1d

from scratchforge.runtime.config import (
    CountRange,
    Fraction,
    FractionRange,
    NonNegative,
    NonNegativeRange,
    Positive,
    PositiveRange,
    Range,
    Settings,
)
from scratchforge.runtime.rng import sample_integer, sample_log_uniform, sample_uniform
from scratchforge.textures.defects.scratch import (
    MULTI_GROOVE_STYLES,
    MeasuredProfile,
    Profile,
    Scratch,
    Style,
    resample_path,
    sample_smooth_noise,
)

DistributionName = Literal["fitted", "uniform"]

_MIN_MULTI_GROOVE_WIDTH_PX = 7
_THIN_WIDTH_PX = 4  # Below this width, lens blur determines much of a scratch's appearance.
_MIN_BUNDLED_STRIATION = 0.05
_SEED_LIMIT = 1 << 31
# The remaining scratches use the Gaussian profile, so that the distribution does not overfit a small dataset.
_MEASURED_PROFILE_PROBABILITY = 0.8

# Contrasts of shallow and deep scratches, in standard deviations of the surface.
_SHALLOW_CONTRAST_RANGE = (0.55, 0.95)
_MIN_DEEP_CONTRAST = 1.2

# Parameters of the path.
# Concentration of the Dirichlet distribution that divides the length among the segments.
_SEGMENT_LENGTH_CONCENTRATION = 4.0
_MIN_CORNER_SIGMA_PX = 2.0
_MIN_WANDER_SIGMA_PX = 5.0

# Jitter of measured scratches. The IMAGE values apply to all scratches of one image together.
_MAX_SCRATCHES_PER_IMAGE = 12
_IMAGE_DIRECTION_STD_DEG = 6
_IMAGE_LOG_CONTRAST_STD = 0.2
_DIRECTION_STD_DEG = 1
_LOG_CONTRAST_STD = 0.12
_LOG_WIDTH_STD = 0.18
_LOG_LENGTH_STD = 0.25
_TRUNCATED_LOG_LENGTH_MEAN = 0.3  # A scratch that the image border cuts is longer than its measured part.


class ScratchMeasurement(Settings):
    """One scratch as `fit` measures it. `RegionProperties` defines the shape fields.

    Attributes:
        cut: Whether the image border truncates the scratch.
        form: The measured profile, or None if the length or the contrast is below the minimum for a profile.
    """

    width_px: Positive
    length_px: Positive
    contrast: float
    direction_deg: float
    segments: Annotated[int, Field(ge=1)] = 1
    bend_deg: NonNegative = 0
    cut: bool = False
    form: MeasuredProfile | None = None


class ScratchStatistics(Settings):
    """A distribution of scratches. The defaults describe chip facets; docs/recipes.md documents every field.

    Attributes:
        length_share: Length as a fraction of the image's shorter side.
        contrast: Absolute contrast, in 8-bit intensity units.
        photographs: The measured scratches of each photograph. If there are any, they replace the preceding fields.
        spread: Scales the jitter of the measured widths and contrasts.
    """

    count: CountRange = (1, 3)
    width_px: PositiveRange = (2.5, 9)
    length_share: PositiveRange = (0.25, 0.9)
    contrast: NonNegativeRange = (8, 45)
    bright_share: Fraction = 0.3
    shallow_share: Fraction = 0.2
    segments: CountRange = (1, 4)
    bend_deg: NonNegativeRange = (1, 14)
    direction_deg: Range = (0, 180)
    photographs: tuple[tuple[ScratchMeasurement, ...], ...] = ()
    spread: NonNegative = 1.0
    distribution: DistributionName = "fitted"
    profile: Profile = "gaussian"
    edge_level: Annotated[float, Field(ge=0.01, le=0.7)] = 0.15
    styles: Annotated[tuple[Style, ...], Field(min_length=1)] = get_args(Style)
    variation: FractionRange = (0.05, 0.3)
    striation: FractionRange = (0.0, 0.25)
    wander_px: NonNegativeRange = (0, 0.4)

    @property
    def measurements(self) -> list[ScratchMeasurement]:
        """The measured scratches of all photographs."""
        return [measurement for photograph in self.photographs for measurement in photograph]

    @property
    def measured_bright_fraction(self) -> float:
        """The fraction of the measured scratches that are brighter than the surface."""
        return float(np.mean([measurement.contrast > 0 for measurement in self.measurements]))

    @property
    def is_thin(self) -> bool:
        """Whether the area-weighted mean width of the measured scratches is below _THIN_WIDTH_PX."""
        measurements = self.measurements
        if not measurements:
            return False
        widths = np.array([measurement.width_px for measurement in measurements])
        lengths = np.array([measurement.length_px for measurement in measurements])
        return bool(np.average(widths, weights=widths * lengths) < _THIN_WIDTH_PX)

    def sample(self, rng: np.random.Generator, size: tuple[int, int], surface_std: float) -> list[Scratch]:
        """Sample the scratches of one image.

        Args:
            rng: Source of randomness.
            size: Width and height of the image, in pixels.
            surface_std: Standard deviation of the surface's intensity, which separates shallow from deep scratches.

        Returns:
            Scratches whose paths are centred on (0, 0).
        """
        scratched_photographs = [photograph for photograph in self.photographs if photograph]
        if self.distribution == "uniform":
            measurements = _sample_from_ranges(_UNIFORM_RANGES, rng, size, surface_std, sample_uniform)
        elif scratched_photographs:
            photograph = scratched_photographs[rng.integers(len(scratched_photographs))]
            measurements = _jitter_measurements(photograph, self.spread, rng)
        else:
            measurements = _sample_from_ranges(self, rng, size, surface_std, sample_log_uniform)
        return [self.sample_scratch(measurement, rng) for measurement in measurements]

    def sample_scratch(self, measurement: ScratchMeasurement, rng: np.random.Generator) -> Scratch:
        """Sample a scratch's style, path and variation.

        Args:
            measurement: The width, length, contrast, direction and bend that the scratch must have.
            rng: Source of randomness.

        Returns:
            A scratch whose path is centred on (0, 0).
        """
        measured_profile = None
        if measurement.form and self.profile == "measured" and rng.random() < _MEASURED_PROFILE_PROBABILITY:
            measured_profile = _mirror_profile(measurement.form, rng)
        is_wide = measurement.width_px >= _MIN_MULTI_GROOVE_WIDTH_PX
        style = self._sample_style(measurement.width_px, is_wide and not measured_profile, rng)
        path = _sample_path(measurement, style, self.wander_px, rng)
        variation = sample_uniform(rng, self.variation)
        striation = sample_uniform(rng, self.striation)
        if measured_profile and not is_wide:
            striation = 0.0
        elif style == "bundled":
            striation = max(_MIN_BUNDLED_STRIATION, striation)
        return Scratch(
            path_px=path,
            width_px=measurement.width_px,
            contrast=measurement.contrast,
            segments=measurement.segments,
            style=style,
            profile=self.profile,
            edge_level=self.edge_level,
            variation=variation,
            striation=striation,
            seed=int(rng.integers(_SEED_LIMIT)),
            form=measured_profile,
        )

    def _sample_style(self, width_px: float, allow_multi_groove: bool, rng: np.random.Generator) -> Style:
        """Sample one of `styles`. The weight of a multi-groove style grows with the square of `width_px`."""
        allowed_styles = [style for style in self.styles if allow_multi_groove or style not in MULTI_GROOVE_STYLES]
        candidate_styles = allowed_styles or self.styles
        multi_groove_weight = (width_px / _MIN_MULTI_GROOVE_WIDTH_PX) ** 2
        weights = np.array([multi_groove_weight if style in MULTI_GROOVE_STYLES else 1 for style in candidate_styles])
        return candidate_styles[rng.choice(len(candidate_styles), p=weights / weights.sum())]


# The "random" ablation of SCRS: broad, uniform, independent ranges that do not depend on the surface.
_UNIFORM_RANGES = ScratchStatistics(
    count=(1, 6),
    width_px=(1, 30),
    length_share=(0.05, 1.2),
    contrast=(2, 100),
    bright_share=0.5,
    shallow_share=0,
    segments=(1, 8),
    bend_deg=(0, 45),
)


def _sample_from_ranges(
    ranges: ScratchStatistics,
    rng: np.random.Generator,
    size: tuple[int, int],
    surface_std: float,
    sample_width: Callable[[np.random.Generator, tuple[float, float]], float],
) -> list[ScratchMeasurement]:
    """Sample the measurements of one image's scratches independently from the range fields of `ranges`."""
    measurements = []
    for _ in range(sample_integer(rng, ranges.count)):
        contrast = sample_uniform(rng, ranges.contrast)
        if rng.random() < ranges.shallow_share:
            contrast = surface_std * rng.uniform(*_SHALLOW_CONTRAST_RANGE)
        elif ranges.shallow_share:
            contrast = max(contrast, _MIN_DEEP_CONTRAST * surface_std)
        measurement = ScratchMeasurement(
            width_px=sample_width(rng, ranges.width_px),
            length_px=sample_uniform(rng, ranges.length_share) * min(size),
            contrast=contrast if rng.random() < ranges.bright_share else -contrast,
            direction_deg=sample_uniform(rng, ranges.direction_deg),
            segments=max(1, sample_integer(rng, ranges.segments)),
            bend_deg=sample_uniform(rng, ranges.bend_deg),
        )
        measurements.append(measurement)
    return measurements


def _jitter_measurements(
    photograph: tuple[ScratchMeasurement, ...], spread: float, rng: np.random.Generator
) -> list[ScratchMeasurement]:
    """Return a smoothed bootstrap sample of one photograph's scratches, which preserves their correlations."""
    image_rotation_deg = rng.normal(0, _IMAGE_DIRECTION_STD_DEG)
    image_gain = np.exp(rng.normal(0, _IMAGE_LOG_CONTRAST_STD * spread))
    measurements = []
    for index in rng.permutation(len(photograph))[:_MAX_SCRATCHES_PER_IMAGE]:
        source_measurement = photograph[index]
        width_factor = np.exp(rng.normal(0, _LOG_WIDTH_STD * spread))
        length_factor = np.exp(rng.normal(_TRUNCATED_LOG_LENGTH_MEAN if source_measurement.cut else 0, _LOG_LENGTH_STD))
        contrast_factor = np.exp(rng.normal(0, _LOG_CONTRAST_STD * spread))
        jittered_fields = {
            "width_px": source_measurement.width_px * width_factor,
            "length_px": source_measurement.length_px * length_factor,
            "contrast": float(source_measurement.contrast * image_gain * contrast_factor),
            "direction_deg": source_measurement.direction_deg + image_rotation_deg + rng.normal(0, _DIRECTION_STD_DEG),
        }
        measurements.append(source_measurement.model_copy(update=jittered_fields))
    return measurements


def _mirror_profile(profile: MeasuredProfile, rng: np.random.Generator) -> MeasuredProfile:
    """Reverse `profile` laterally and longitudinally, each with probability 0.5."""
    lateral_step, longitudinal_step = rng.choice([-1, 1], 2)
    mirrored_fields = {
        "across": profile.across[::lateral_step],
        "strength": profile.strength[::longitudinal_step],
        "width": profile.width[::longitudinal_step],
    }
    return profile.model_copy(update=mirrored_fields)


def _sample_path(
    measurement: ScratchMeasurement, style: Style, wander_range_px: tuple[float, float], rng: np.random.Generator
) -> np.ndarray:
    """Sample a polyline with rounded corners and lateral noise, as N×2 points centred on (0, 0)."""
    angle_offsets = rng.standard_normal(measurement.segments)
    if style == "curved":
        # Monotonic angles make the path turn in one direction only.
        angle_offsets = np.sort(angle_offsets) * rng.choice([-1, 1])
    bends_deg = measurement.bend_deg * (angle_offsets - angle_offsets.mean()) / (angle_offsets.std() + 1e-9)
    angles = np.radians(measurement.direction_deg + bends_deg)
    length_fractions = rng.dirichlet(np.full(measurement.segments, _SEGMENT_LENGTH_CONCENTRATION))
    segment_lengths = length_fractions * measurement.length_px
    segments = segment_lengths[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    polyline = resample_path(np.vstack([(0, 0), segments.cumsum(axis=0)]))

    if style == "curved":
        corner_sigma = len(polyline) / (2 * measurement.segments)
    else:
        corner_sigma = max(_MIN_CORNER_SIGMA_PX, measurement.width_px)
    smoothed_steps = gaussian_filter1d(np.diff(polyline, axis=0), corner_sigma, axis=0, mode="nearest")
    path = np.vstack([(0, 0), smoothed_steps.cumsum(axis=0)])

    normal = np.array([-np.sin(angles.mean()), np.cos(angles.mean())])
    wander_px = sample_uniform(rng, wander_range_px)
    wander_noise = sample_smooth_noise(rng, len(path), max(_MIN_WANDER_SIGMA_PX, measurement.width_px))
    path = resample_path(path + wander_px * wander_noise[:, None] * normal)
    return path - path[len(path) // 2]
