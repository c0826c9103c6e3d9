"""The model of one scratch: its path, and its cross-section at any point of the path. Lengths are in pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field
from scipy.ndimage import gaussian_filter, gaussian_filter1d, map_coordinates
from scipy.spatial import cKDTree

from scratchforge.runtime.config import NonNegative, Positive, Settings

Style = Literal["straight", "curved", "tapered", "broken", "bundled", "scuff"]
Profile = Literal["gaussian", "flat", "measured"]

# Styles that consist of several parallel grooves.
MULTI_GROOVE_STYLES: tuple[Style, ...] = ("bundled", "scuff")

_MIN_LABEL_WIDTH_PX = 1.25  # Keeps the mask of a hairline connected.
_MIN_FLANK_WIDTH_PX = 3.0

# The analytic profile. Radii are in half-widths.
_GAUSSIAN_EXPONENT = 2
_FLAT_BOTTOM_EXPONENT = 6
_MAX_RADIUS = 4
_MIN_REACH_RADIUS = 1.6
_FADE_RADIUS_PER_EDGE_LEVEL = 3

# Variation along the path.
_COARSE_SIGMA_PX, _COARSE_WEIGHT = 25, 0.85
_FINE_SIGMA_PX, _FINE_WEIGHT = 3, 0.5
_ROUGHNESS_SIGMA_PX = 4
_MAX_RELATIVE_ROUGHNESS = 0.4
_ROUGHNESS_PER_VARIATION = 0.25
_WIDTH_DRIFT_PER_VARIATION = 0.3

# Width envelopes of the tapered and broken styles.
_TIP_WIDTH_FRACTION, _TAPER_WIDTH_FRACTION = 0.3, 0.7
_TAPER_LENGTH_FRACTION_RANGE = (0.15, 0.8)
_GAP_LENGTH_FRACTION = 0.2
_GAP_EDGE_STEEPNESS = 2.5
_MIN_GAP_SIGMA_PX = 7.0
_GAP_SIGMA_PER_WIDTH = 1.5

# The striation table has one row per longitudinal bin and one column per lateral bin.
_LONGITUDINAL_BIN_PX = 4
_LATERAL_BIN_COUNT = 48
_MIN_STRIATION_WIDTH_PX = 3
_STRIATION_LATERAL_SIGMA_PX = 0.8
_STREAK_SIGMA_BINS = 25
_CHATTER_SIGMA_BINS, _CHATTER_WEIGHT = 0.6, 0.4
_GROOVE_SPACING_RANGE_PX = (3.5, 7)
_GROOVE_COUNT_RANGE = (2, 6)
_GROOVE_AMPLITUDE_RANGE = (0.2, 0.7)
_LATERAL_SLOPE_STD = 1.2
_MIN_STRIATION_FACTOR = 0.15


class CrossSection(NamedTuple):
    """A defect evaluated at a set of points.

    Attributes:
        depth: Relative depth, 1 on the centre line of a uniform scratch (SCRS equation 1 with h = 1).
        radius: Distance from the centre line in half-widths, 1 at the edge.
        strength: Relative depth of the centre line at the point's position along the path.
    """

    depth: np.ndarray
    radius: np.ndarray
    strength: np.ndarray


class MeasuredProfile(Settings):
    """The shape of a photographed scratch relative to its mask. Each tuple holds the means of evenly spaced bins.

    Attributes:
        across: Depth from one side to the other, 1 at the centre line. The mask spans the middle half.
        strength: Relative depth from one end to the other.
        width: Relative width from one end to the other.
        ragged_px: Standard deviation of the half-width between neighbouring pixels.
    """

    across: Annotated[tuple[float, ...], Field(min_length=3)]
    strength: Annotated[tuple[Positive, ...], Field(min_length=1)] = (1,)
    width: Annotated[tuple[Positive, ...], Field(min_length=1)] = (1,)
    ragged_px: NonNegative = 0


@dataclass(frozen=True)
class Scratch:
    """One scratch. A point is addressed by its distance `along` the path and its signed distance `across` it.

    Attributes:
        path_px: N×2 points (x, y), one pixel apart.
        width_px: Mean width of the mask.
        contrast: Signed 8-bit intensity difference from the surface (the depth h of SCRS).
        segments: Number of straight segments from which the path was built.
        style: Selects the width envelope and the cross-section.
        profile: The depth profile across the scratch.
        edge_level: Fraction of the depth that remains at the edge of the mask (α in SCRS).
        variation: Relative variation of the depth along the path.
        striation: Relative variation of the depth across the path.
        seed: Seed of the variation and the striation.
        form: A measured profile, which replaces the Gaussian profile and the style's width envelope.
    """

    path_px: np.ndarray
    width_px: float
    contrast: float
    segments: int = 1
    style: Style = "straight"
    profile: Profile = "gaussian"
    edge_level: float = 0.1
    variation: float = 0.0
    striation: float = 0.0
    seed: int = 0
    form: MeasuredProfile | None = None

    @property
    def length_px(self) -> float:
        return len(self.path_px) - 1.0

    @property
    def reach_px(self) -> float:
        """The distance from the path beyond which the depth is zero."""
        half_widths, _ = self._longitudinal_profile
        max_half_width = half_widths.max()
        if self.form:
            return float(max_half_width + compute_flank_width(max_half_width)) + 1
        reach_radius = max(_MIN_REACH_RADIUS, 1 + _FADE_RADIUS_PER_EDGE_LEVEL * self.edge_level)
        return float(max_half_width * reach_radius) + 1

    def compute_cross_section(self, along: np.ndarray, across: np.ndarray) -> CrossSection:
        """Evaluate the scratch at a set of points.

        Args:
            along: Each point's distance along the path, in pixels.
            across: Each point's signed distance from the path, in pixels.

        Returns:
            Arrays with the shape of `along`.
        """
        half_width, strength = self._interpolate_longitudinal_profile(along)
        distance = self._compute_path_distance(along, across)
        radius = distance / np.maximum(half_width, 1e-3)
        if self.profile == "flat":
            return CrossSection((radius <= 1) * strength, radius, strength)

        if self.form:
            # The measured bins span [-1, 1] inside the mask, and one further unit across each flank.
            flank_position = 1 + (distance - half_width) / compute_flank_width(half_width)
            lateral_position = np.copysign(np.where(radius <= 1, radius, flank_position), across)
            bin_positions = np.linspace(-2, 2, len(self.form.across))
            depth = np.interp(lateral_position, bin_positions, self.form.across, left=0, right=0) * strength
        else:
            depth = self._compute_analytic_depth(radius) * strength

        if self.striation:
            longitudinal_bin = along / _LONGITUDINAL_BIN_PX
            lateral_bin = (across / self.width_px + 0.5) * (_LATERAL_BIN_COUNT - 1)
            depth *= map_coordinates(self._striation_table, (longitudinal_bin, lateral_bin), order=1, mode="nearest")
        return CrossSection(depth, radius, strength)

    def compute_label_mask(
        self, along: np.ndarray, across: np.ndarray, pixel_size: float | np.ndarray = 1.0
    ) -> np.ndarray:
        """Select the points that the label covers.

        Args:
            along: Each point's distance along the path, in pixels.
            across: Each point's signed distance from the path, in pixels.
            pixel_size: Size of an image pixel at each point, in the same units, which sets the minimum label width.

        Returns:
            A bool array with the shape of `along`.
        """
        half_width, _ = self._interpolate_longitudinal_profile(along)
        label_half_width = np.maximum(half_width, pixel_size * _MIN_LABEL_WIDTH_PX / 2)
        return (half_width > 0) & (self._compute_path_distance(along, across) <= label_half_width)

    def _compute_analytic_depth(self, radius: np.ndarray) -> np.ndarray:
        """Return α^(r²), the Gaussian with σ = width / √(−8 ln α), or a flat-bottomed variant for several grooves."""
        exponent = _FLAT_BOTTOM_EXPONENT if self.style in MULTI_GROOVE_STYLES else _GAUSSIAN_EXPONENT
        depth = self.edge_level ** (np.minimum(radius, _MAX_RADIUS) ** exponent)
        # SCRS truncates the profile at the edge. Here it fades linearly, over a distance proportional to α.
        fade = np.clip(1 - (radius - 1) / (_FADE_RADIUS_PER_EDGE_LEVEL * self.edge_level), 0, 1)
        return depth * fade

    def _compute_path_distance(self, along: np.ndarray, across: np.ndarray) -> np.ndarray:
        """Return each point's distance to the path, including any distance beyond its ends."""
        overshoot = along - np.clip(along, 0, self.length_px)
        return np.hypot(across, overshoot)

    def _interpolate_longitudinal_profile(self, along: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the half-width and the strength at each position in `along`."""
        half_widths, strengths = self._longitudinal_profile
        positions = np.arange(len(half_widths))
        return np.interp(along, positions, half_widths), np.interp(along, positions, strengths)

    @cached_property
    def _longitudinal_profile(self) -> tuple[np.ndarray, np.ndarray]:
        """The half-width and the strength at each point of the path."""
        rng = np.random.default_rng([self.seed, 0])
        point_count = len(self.path_px)
        envelope = self._sample_width_envelope(rng)
        coarse_noise = sample_smooth_noise(rng, point_count, _COARSE_SIGMA_PX)
        fine_noise = sample_smooth_noise(rng, point_count, _FINE_SIGMA_PX)
        roughness_noise = sample_smooth_noise(rng, point_count, _ROUGHNESS_SIGMA_PX)

        if self.form:
            roughness = min(_MAX_RELATIVE_ROUGHNESS, 2 * self.form.ragged_px / self.width_px)
            width_drift = 0.0
            strengths = _interpolate_bin_means(self.form.strength, point_count)
        else:
            roughness = _ROUGHNESS_PER_VARIATION * self.variation
            width_drift = _WIDTH_DRIFT_PER_VARIATION * self.variation
            strengths = envelope

        half_widths = self.width_px / 2 * envelope * np.exp(width_drift * coarse_noise + roughness * roughness_noise)
        strengths = strengths * np.exp(self.variation * (_COARSE_WEIGHT * coarse_noise + _FINE_WEIGHT * fine_noise))
        mean_strength = max(1e-6, strengths[envelope > 0].mean())
        return half_widths, strengths / mean_strength

    def _sample_width_envelope(self, rng: np.random.Generator) -> np.ndarray:
        """Return the relative width at each point of the path, which is zero in the gaps of a broken scratch."""
        point_count = len(self.path_px)
        if self.form:
            return _interpolate_bin_means(self.form.width, point_count)
        if self.style == "tapered":
            position = np.linspace(0, 1, point_count)
            start_taper, end_taper = rng.uniform(*_TAPER_LENGTH_FRACTION_RANGE, 2)
            ramp = np.minimum(position / start_taper, (1 - position) / end_taper)
            envelope = _TIP_WIDTH_FRACTION + _TAPER_WIDTH_FRACTION * np.minimum(1, ramp)
            return envelope / envelope.mean()
        if self.style == "broken":
            sigma = max(_MIN_GAP_SIGMA_PX, _GAP_SIGMA_PER_WIDTH * self.width_px)
            noise = sample_smooth_noise(rng, point_count, sigma)
            gap_threshold = np.quantile(noise, _GAP_LENGTH_FRACTION)
            return np.sqrt(np.clip(_GAP_EDGE_STEEPNESS * (noise - gap_threshold), 0, 1))
        return np.ones(point_count)

    @cached_property
    def _striation_table(self) -> np.ndarray:
        """The table of depth factors, indexed by longitudinal bin and lateral bin."""
        rng = np.random.default_rng([self.seed, 1])
        shape = (len(self.path_px) // _LONGITUDINAL_BIN_PX + 2, _LATERAL_BIN_COUNT)
        bins_per_px = _LATERAL_BIN_COUNT / max(self.width_px, _MIN_STRIATION_WIDTH_PX)
        lateral_sigma = _STRIATION_LATERAL_SIGMA_PX * bins_per_px
        streak_noise = gaussian_filter(rng.standard_normal(shape), (_STREAK_SIGMA_BINS, lateral_sigma))
        chatter_noise = gaussian_filter(rng.standard_normal(shape), (_CHATTER_SIGMA_BINS, lateral_sigma))
        depth_factors = 1 + self.striation * (
            streak_noise / streak_noise.std() + _CHATTER_WEIGHT * chatter_noise / chatter_noise.std()
        )

        if self.style == "bundled":
            groove_spacing_px = rng.uniform(*_GROOVE_SPACING_RANGE_PX)
            groove_count = int(np.clip(self.width_px / groove_spacing_px, *_GROOVE_COUNT_RANGE))
            groove_phases = np.linspace(0, 2 * np.pi * groove_count, _LATERAL_BIN_COUNT)
            depth_factors *= 1 - rng.uniform(*_GROOVE_AMPLITUDE_RANGE) * np.cos(groove_phases)

        # A linear slope makes one side deeper than the other.
        lateral_slope = self.striation * rng.normal(0, _LATERAL_SLOPE_STD)
        depth_factors *= 1 + lateral_slope * np.linspace(-1, 1, _LATERAL_BIN_COUNT)
        return np.maximum(depth_factors, _MIN_STRIATION_FACTOR)


def compute_flank_width(half_width_px: np.ndarray) -> np.ndarray:
    """Return the distance in pixels beyond the edge of the mask that a measured profile covers."""
    return np.maximum(_MIN_FLANK_WIDTH_PX, half_width_px / 2)


def sample_smooth_noise(rng: np.random.Generator, count: int, scale: float) -> np.ndarray:
    """Sample one-dimensional, Gaussian-filtered white noise.

    Args:
        rng: Source of randomness.
        count: Number of values.
        scale: Sigma of the filter, in samples.

    Returns:
        `count` values with zero mean and unit variance in expectation.
    """
    margin = int(3 * scale)
    filtered_noise = gaussian_filter1d(rng.standard_normal(count + 2 * margin), scale)
    # The filter multiplies the variance by 1 / (2 √π σ).
    return filtered_noise[margin : margin + count] * np.sqrt(2 * np.sqrt(np.pi) * scale)


def find_nearest_path_vertices(points: np.ndarray, path: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Match points to the vertices of a densely sampled path, in any number of dimensions.

    Args:
        points: M×D coordinates.
        path: N×D coordinates.
        reach: Maximum distance from a point to its vertex.

    Returns:
        The indices of the points within `reach`, and the index of each one's nearest vertex.
    """
    _, vertex_indices = cKDTree(path, balanced_tree=False).query(points, distance_upper_bound=reach)
    point_indices = np.flatnonzero(vertex_indices < len(path))
    return point_indices, vertex_indices[point_indices]


def resample_path(vertices: np.ndarray) -> np.ndarray:
    """Return the polyline through the N×D `vertices` as at least two points, one unit apart."""
    segment_lengths = np.linalg.norm(np.diff(vertices, axis=0), axis=1)
    arc_lengths = np.concatenate([[0], segment_lengths.cumsum()])
    positions = np.arange(max(2, round(arc_lengths[-1]) + 1))
    return np.column_stack([np.interp(positions, arc_lengths, coordinates) for coordinates in vertices.T])


def _interpolate_bin_means(bin_means: Sequence[float], point_count: int) -> np.ndarray:
    """Interpolate the means of equal longitudinal bins to `point_count` evenly spaced points."""
    positions = (np.arange(point_count) + 0.5) / point_count * len(bin_means) - 0.5
    return np.interp(positions, np.arange(len(bin_means)), bin_means)
