"""Defects that are defined by tables along their path: cracks, gouges and scuffed patches."""

from dataclasses import dataclass

import cv2
import numpy as np

from scratchforge.textures.defects.scratch import CrossSection

_MIN_HALF_WIDTH_PX = 0.65  # Keeps a hairline's mask connected.
_EDGE_EXPONENT = 1.6  # The depth at the outline is exp(-1.6), a fifth of that on the path.
_MAX_RADIUS = 1.7  # Radius in half-widths beyond which the depth is negligible for every flatness.


@dataclass(frozen=True)
class OutlinedDefect:
    """A `Defect` with an independent half-width on each side, and an optional table of depth factors."""

    path_px: np.ndarray  # N×2 points, one pixel apart.
    half_widths_px: np.ndarray  # 2×N half-widths, for the negative and the positive side of the path.
    strengths: np.ndarray  # N relative depths.
    flatness: float = 2.0  # Exponent of the profile: 2 is a Gaussian, and more gives a flat floor.
    # Depth factors, with one row per lateral pixel and one column per longitudinal pixel.
    floor: np.ndarray | None = None

    @property
    def width_px(self) -> float:
        return float(self.half_widths_px.sum(axis=0).mean())

    @property
    def reach_px(self) -> float:
        return float(self.half_widths_px.max()) * min(_MAX_RADIUS, 3 ** (1 / self.flatness)) + 1

    def compute_cross_section(self, along: np.ndarray, across: np.ndarray) -> CrossSection:
        radius = self._compute_radius(along, across)
        strength = self.strengths[self._compute_vertex_indices(along)]
        depth = strength * np.exp(-_EDGE_EXPONENT * np.minimum(radius, 3) ** self.flatness)
        if self.floor is not None:
            rows = np.clip(across + len(self.floor) / 2, 0, len(self.floor) - 1.001)
            first_rows = rows.astype(int)
            columns = self._compute_vertex_indices(along)
            fraction = rows - first_rows
            depth *= (1 - fraction) * self.floor[first_rows, columns] + fraction * self.floor[first_rows + 1, columns]
        return CrossSection(depth, radius, strength)

    def compute_label_mask(self, along: np.ndarray, across: np.ndarray) -> np.ndarray:
        return self._compute_radius(along, across) <= 1

    def _compute_vertex_indices(self, along: np.ndarray) -> np.ndarray:
        return np.clip(along + 0.5, 0, len(self.path_px) - 1).astype(int)

    def _compute_radius(self, along: np.ndarray, across: np.ndarray) -> np.ndarray:
        half_width = self.half_widths_px[(across > 0).view(np.uint8), self._compute_vertex_indices(along)]
        overshoot = along - np.clip(along, 0, len(self.path_px) - 1)
        return np.sqrt(across**2 + overshoot**2) / np.maximum(half_width, _MIN_HALF_WIDTH_PX)


def integrate_headings(headings: np.ndarray) -> np.ndarray:
    """Return the path, centred on (0, 0), with a step of one pixel along each of the `headings`, in radians."""
    path = np.column_stack([np.cos(headings), np.sin(headings)]).cumsum(axis=0)
    return path - path[len(path) // 2]


def sample_streaks(rng: np.random.Generator, shape: tuple[int, int], scale_px: tuple[float, float]) -> np.ndarray:
    """Return noise of about unit variance with feature sizes `scale_px`.

    Both `shape` and `scale_px` are ordered (lateral, longitudinal).
    """
    grid_shape = [int(side / scale) + 2 for side, scale in zip(shape, scale_px, strict=True)]
    return 1.15 * cv2.resize(rng.standard_normal(grid_shape, np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC)
