"""The interface that every kind of defect offers to the generators."""

from typing import Protocol

import numpy as np

from scratchforge.textures.defects.scratch import CrossSection


class Defect(Protocol):
    """Damage around a path. Points are given in pixels `along` the path and `across` it."""

    @property
    def path_px(self) -> np.ndarray:
        """The N×2 points of the path, one pixel apart."""

    @property
    def width_px(self) -> float:
        """The nominal width in pixels."""

    @property
    def reach_px(self) -> float:
        """The distance from the path beyond which the depth is zero."""

    def compute_cross_section(self, along: np.ndarray, across: np.ndarray) -> CrossSection:
        """Return the relative depth, about 1 on the path, at each point."""

    def compute_label_mask(self, along: np.ndarray, across: np.ndarray) -> np.ndarray:
        """Return whether each point belongs to the label."""
