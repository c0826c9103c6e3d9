"""Training defaults that depend on the initial model and the labels.

The values for one label were chosen on five surfaces of the development suite. The others are extrapolated.
"""

from dataclasses import dataclass

import numpy as np

from scratchforge.segment.config import TrainSettings
from scratchforge.segment.image_summary import DefectSummary
from scratchforge.segment.networks import NETWORKS

_NEW_NETWORK_STEPS = 1000
# Each setting below is interpolated between these numbers of defective images, on a logarithmic scale.
_DEFECTIVE_IMAGE_COUNTS = (1, 5, 20)
_STEPS = (300, 600, 1000)
_LEARNING_RATES = (6e-4, 1e-3, 1.5e-3)
_PAINT_PROBABILITIES = (0.3, 0.2, 0.1)
_PASTE_PROBABILITIES = (0.35, 0.3, 0.15)
_REPLAY_FRACTION = 1 / 8
_MAX_WORKING_WIDTH_PX = 24
_MIN_WORKING_SCALE = 1 / 8


@dataclass(frozen=True)
class Schedule:
    """The default budget and learning rate, and the amount of synthetic data in a batch.

    Attributes:
        steps: The default number of steps.
        learning_rate: The default peak learning rate.
        replay_fraction: The fraction of each batch that consists of procedural images.
        paint_probability: The probability that procedural defects are painted on a patch of a photograph.
        paste_probability: The probability that a labelled defect is copied into a defect-free patch of a photograph.
    """

    steps: int
    learning_rate: float
    replay_fraction: float = 0
    paint_probability: float = 0
    paste_probability: float = 0


def choose_schedule(settings: TrainSettings, defective_image_count: int) -> Schedule:
    """Return the schedule of a run. With fewer labels it is shorter, and has more synthetic defects."""
    if not settings.procedural:
        return Schedule(_NEW_NETWORK_STEPS, NETWORKS[settings.network].learning_rate)

    def interpolate_setting(values: tuple[float, ...]) -> float:
        return float(np.interp(np.log(max(1, defective_image_count)), np.log(_DEFECTIVE_IMAGE_COUNTS), values))

    return Schedule(
        steps=round(interpolate_setting(_STEPS)),
        learning_rate=interpolate_setting(_LEARNING_RATES),
        replay_fraction=_REPLAY_FRACTION,
        paint_probability=interpolate_setting(_PAINT_PROBABILITIES),
        paste_probability=interpolate_setting(_PASTE_PROBABILITIES),
    )


def choose_working_scale(defects: list[DefectSummary]) -> float:
    """Return the largest power of √2, up to 1, that reduces the median label width to `_MAX_WORKING_WIDTH_PX`."""
    if not defects:
        return 1.0
    # Weighting by length, not area, prevents one wide patch from outweighing many hairlines.
    lengths = [defect.area_px / defect.width_px for defect in defects]
    width_px = np.quantile([defect.width_px for defect in defects], 0.5, weights=lengths, method="inverted_cdf")
    half_octaves = max(0.0, np.ceil(2 * np.log2(width_px / _MAX_WORKING_WIDTH_PX)))
    return round(max(_MIN_WORKING_SCALE, 2 ** (-half_octaves / 2)), 3)
