"""The geometry of one image's defects, drawn from broad ranges over the shared defect model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from scratchforge.procedural.fields import sample_angle
from scratchforge.runtime.rng import sample_log_uniform
from scratchforge.textures.defects.abrasion import sample_gouge, sample_scuff
from scratchforge.textures.defects.crack import sample_crack
from scratchforge.textures.defects.defect import Defect
from scratchforge.textures.defects.distribution import ScratchMeasurement, ScratchStatistics

_Sampler = Callable[[np.random.Generator, float, float, float], list]
_SCRATCHES = ScratchStatistics(variation=(0.05, 0.45), striation=(0, 0.35), wander_px=(0, 0.8), edge_level=0.2)
_LENGTH_SKEW = 0.7  # Below 1, long defects are more frequent than in a log-uniform distribution.
_LABEL_MARGIN_PX = 1.7  # The label's width minus the defect's width.
_HINT_LOG_WIDTH_STD = 0.45
_HINT_POLARITY_PROBABILITY = 0.9
_MIN_STRIATED_WIDTH_PX = 4
_HAIRLINES = _SCRATCHES.model_copy(update={"striation": (0, 0)})


@dataclass(frozen=True)
class DefectKind:
    """The sampling weight, size ranges and appearance of one kind of defect."""

    sample: _Sampler  # Maps the length, width and direction to defects centred on (0, 0).
    weight: float
    width_px: tuple[float, float]
    length_px: tuple[float, float]
    min_aspect: float  # Minimum ratio of length to width.
    mean_extra_count: float  # Mean number of additional defects in the same image.
    bright_probability: float
    # Probability that the defect exposes other material, which replaces the surface's texture.
    exposure_probability: float


def _sample_scratch(
    rng: np.random.Generator, length_px: float, width_px: float, direction: float, max_bend_deg: float = 28
) -> list:
    measurement = ScratchMeasurement(
        width_px=width_px,
        length_px=length_px,
        contrast=1,
        direction_deg=math.degrees(direction),
        segments=int(rng.integers(1, 5)),
        bend_deg=sample_log_uniform(rng, (max_bend_deg / 50, max_bend_deg)),
    )
    distribution = _SCRATCHES if width_px >= _MIN_STRIATED_WIDTH_PX else _HAIRLINES
    return [distribution.sample_scratch(measurement, rng)]


KINDS = {
    "hairline": DefectKind(_sample_scratch, 0.21, (1.2, 4), (18, 380), 6, 1.3, 0.65, 0),
    "scratch": DefectKind(_sample_scratch, 0.15, (4, 30), (25, 450), 3.5, 0.7, 0.68, 0.3),
    # A drag mark is nearly straight, because a stationary tool cuts it into a moving part.
    "drag mark": DefectKind(partial(_sample_scratch, max_bend_deg=1), 0.08, (4, 34), (200, 600), 6, 0.3, 0.8, 0.2),
    "crack": DefectKind(sample_crack, 0.26, (1.3, 8), (35, 450), 10, 0.3, 0.12, 0),
    "gouge": DefectKind(lambda *sizes: [sample_gouge(*sizes)], 0.14, (6, 34), (18, 130), 1.4, 0.3, 0.6, 0.65),
    "scuff": DefectKind(lambda *sizes: [sample_scuff(*sizes)], 0.16, (12, 80), (35, 260), 1.3, 0.2, 0.65, 0.5),
}


class DefectHint(NamedTuple):
    """A labelled defect that new ones should resemble."""

    width_px: float  # The width of the label.
    is_bright: bool


def sample_kind(rng: np.random.Generator, hint: DefectHint | None) -> DefectKind:
    """Sample a `DefectKind`. If `hint` is set, centre the width range on its width and bias the polarity to it."""
    kinds = list(KINDS.values())
    if hint is not None:
        width_px = (hint.width_px - _LABEL_MARGIN_PX) * rng.lognormal(0, _HINT_LOG_WIDTH_STD)
        width_px = float(np.clip(width_px, KINDS["hairline"].width_px[0], KINDS["scuff"].width_px[1]))
        bright_probability = _HINT_POLARITY_PROBABILITY if hint.is_bright else 1 - _HINT_POLARITY_PROBABILITY
        kinds = [
            replace(kind, width_px=(0.8 * width_px, 1.2 * width_px), bright_probability=bright_probability)
            for kind in kinds
            if kind.width_px[0] <= width_px <= kind.width_px[1]
        ]
    weights = np.array([kind.weight for kind in kinds])
    return kinds[rng.choice(len(kinds), p=weights / weights.sum())]


def sample_defects(rng: np.random.Generator, kind: DefectKind, region: np.ndarray) -> list[list[Defect]]:
    """Sample groups of defects of `kind`, centred in the H×W coverage `region`.

    Each group contains one defect followed by its branches, if it has any.
    """
    candidate_centres = np.argwhere(region[4::8, 4::8] > 0.5)[:, ::-1] * 8
    if not len(candidate_centres):
        return []
    typical_width_px = sample_log_uniform(rng, kind.width_px)
    direction = sample_angle(rng)
    direction_std = sample_log_uniform(rng, (0.02, 2))
    defect_groups = []
    for _ in range(rng.geometric(1 / (1 + kind.mean_extra_count))):
        width_px = float(np.clip(typical_width_px * rng.lognormal(0, 0.25), *kind.width_px))
        min_length_px = max(kind.length_px[0], kind.min_aspect * width_px)
        length_px = min_length_px * max(1.0, kind.length_px[1] / min_length_px) ** (rng.random() ** _LENGTH_SKEW)
        centre = candidate_centres[rng.integers(len(candidate_centres))] + rng.uniform(0, 8, 2)
        defects = kind.sample(rng, length_px, width_px, rng.normal(direction, direction_std))
        defect_groups.append([replace(defect, path_px=defect.path_px + centre) for defect in defects])
    return defect_groups
