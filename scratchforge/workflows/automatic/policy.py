"""The tuned constants of `auto`, and the decisions that use them.

The values were tuned with `benchmarks/auto_gain.py` on steel, commutator and simulated hairline images.
"""

import math
from typing import Literal

from scratchforge.measure.bootstrap import Interval
from scratchforge.segment import TrainSettings

TrainingMix = Literal["mixed", "synthetic only", "real only"]
RenderKind = Literal["renders", "broad renders", "whole renders"]
SynthesisMethodName = Literal["mean-shift", "darken", "transplant"]

DEFAULT_MINUTES = 30.0
MIN_IMAGE_SIDE_PX = 64

# Validation split. The fraction and the maximum apply to scratched and to clean photographs separately.
VALIDATION_FRACTION = 0.2
MAX_VALIDATION_GROUPS_PER_CLASS = 12
MIN_SCRATCHED_PHOTOS_TO_SPLIT = 4

# Fractions of the time budget. The final training gets the remainder.
CALIBRATION_BUDGET_FRACTION = 0.03
DIFFUSION_BUDGET_FRACTION = 0.03
TRIAL_BUDGET_FRACTION = 0.04
RENDER_BUDGET_FRACTIONS: dict[RenderKind, float] = {"renders": 0.025, "broad renders": 0.025, "whole renders": 0.075}
SYNTHESIS_BUDGET_FRACTIONS: dict[SynthesisMethodName, float] = {"mean-shift": 0.03, "darken": 0.015, "transplant": 0.02}
_USABLE_BUDGET_FRACTION = 0.98
# The time reserved for the report is a constant plus a multiple of the time that evaluating the trials took.
_REPORT_BASE_S = 4
_REPORT_EVALUATION_MULTIPLE = 2
# Blender's start-up time is fixed, so a smaller budget renders only if a part or a recipe is specified.
MIN_MINUTES_TO_RENDER = 5

# Synthetic datasets.
MAX_SAMPLES_PER_DATASET = 2000
MAX_SYNTHESIS_SIDE_PX = 448
# Rendering all of a large frame would give too few scratches within the budget, so only a window is rendered.
RENDER_WINDOW_PX = 320
# Sampling weights; the default is 1. With 7, "whole renders" equals the total weight of all other datasets.
RENDER_WEIGHTS: dict[RenderKind, int] = {"whole renders": 7}
# Dataset i of a run has the seed DATASET_SEED_STRIDE * seed + i.
DATASET_SEED_STRIDE = 10
CLEAN_SAMPLE_PROBABILITY = 0.05
# Probability of augmenting a background. Clean photographs are more numerous and varied than labelled ones.
CLEAN_BACKGROUND_AUGMENTATION_PROBABILITY = 0.15
LABELLED_BACKGROUND_AUGMENTATION_PROBABILITY = 0.7

# Choice of the training mix.
# Training on photographs alone converges sooner, so a trial with fewer steps is biased against synthetic data.
MIN_TRIAL_STEPS = 400
MIN_PHOTOS_FOR_INTERVAL = 3
# The IoU difference that rejects synthetic data, before division by the square root of the validation count.
_IOU_MARGIN = 0.15
# On one or two photographs, repeats of the same trial differ by more than 0.1 IoU.
_SMALL_SPLIT_MARGIN_FACTOR = 2.0
_SIGNIFICANT_MARGIN_FACTOR = 0.5

# Training.
# Ensemble members alternate between these encoders, because neither has the higher IoU on every surface.
_ENSEMBLE_ENCODERS = ("mobilenetv3_large_100", "resnet18", "mobilenetv3_large_100", "resnet18")
_ENSEMBLE_SIZES = (1, 2, 4)
_ENSEMBLE_LEARNING_RATE = 1e-3
# The IoU of a thin scratch depends on each boundary pixel, which takes longer to learn.
_MINUTES_PER_MEMBER_WIDE = 4
_MINUTES_PER_MEMBER_THIN = 8
# The product of the member count and the flip count is fixed, which keeps the inference cost constant.
_FORWARD_PASSES_PER_IMAGE = 4
# Fractions of each batch that come from photographs. Wide scratches overfit on photographs alone. Only photographs
# and renders show the boundary of a thin scratch accurately.
_INITIAL_REAL_FRACTION = 0.3
_FINAL_REAL_FRACTION_WIDE = 0.8
_FINAL_REAL_FRACTION_THIN_WITH_RENDERS = 0.6
_FINAL_REAL_FRACTION_THIN = 1.0
# The threshold that maximises IoU is IoU / (1 + IoU), and the expected IoU is about 0.75.
_THRESHOLD = 0.43


def choose_training_settings(
    minutes: float, *, mix: TrainingMix, thin_scratches: bool, has_renders: bool = False, seed: int = 0
) -> TrainSettings:
    """Choose the settings of a training run.

    One network converges within minutes on a few photographs, so a larger budget trains a larger ensemble.

    Args:
        minutes: The training budget.
        mix: The kinds of data in the training set.
        thin_scratches: The `is_thin` property of the scratch distribution fitted to the photographs.
        has_renders: Whether the synthetic data includes renders.
        seed: The training seed.

    Returns:
        The settings. Fields that `auto` does not choose are left unset.
    """
    minutes_per_member = _MINUTES_PER_MEMBER_THIN if thin_scratches else _MINUTES_PER_MEMBER_WIDE
    feasible_sizes = [size for size in _ENSEMBLE_SIZES if size * minutes_per_member <= minutes]
    member_count = max(feasible_sizes, default=1)
    training_options = {
        "minutes": minutes,
        "seed": seed,
        "holdout": 0,
        # A high final fraction of photographs adapts the model to the contrast and width of the labelled scratches.
        "strategy": "gradual" if mix == "mixed" else None,
        "real_share": _INITIAL_REAL_FRACTION,
        "final_share": _choose_final_real_fraction(thin_scratches, has_renders),
        "mirrors": _FORWARD_PASSES_PER_IMAGE // member_count,
        "threshold": _THRESHOLD,
    }
    if member_count > 1:
        training_options["members"] = member_count
        training_options["encoder"] = ",".join(_ENSEMBLE_ENCODERS[:member_count])
        training_options["learning_rate"] = _ENSEMBLE_LEARNING_RATE
    return TrainSettings.parse(training_options)


def is_synthetic_data_harmful(gain: Interval, *, validation_count: int, trial_steps: int) -> bool:
    """Return whether `gain` shows that synthetic data reduces the validation IoU.

    Args:
        gain: The IoU of the mixed trial minus that of the real-only trial, with its 95% confidence interval.
        validation_count: The number of photographs on which the trials were evaluated.
        trial_steps: The number of steps that the mixed trial reached.

    Returns:
        Whether `gain` is negative by more than the margin for this `validation_count`.
    """
    if trial_steps < MIN_TRIAL_STEPS:
        return False
    margin = _IOU_MARGIN / math.sqrt(validation_count)
    if validation_count < MIN_PHOTOS_FOR_INTERVAL:
        margin *= _SMALL_SPLIT_MARGIN_FACTOR
    elif gain.excludes_zero:
        margin *= _SIGNIFICANT_MARGIN_FACTOR
    return gain.value < -margin


def compute_final_training_minutes(budget_minutes: float, *, elapsed_s: float, evaluation_s: float) -> float:
    """Compute the budget of the final training.

    Args:
        budget_minutes: The budget of the whole run.
        elapsed_s: The time that the run has used.
        evaluation_s: The time that evaluating the trials took.

    Returns:
        The remaining minutes minus a reserve for the report, and at least the budget of one trial.
    """
    usable_s = _USABLE_BUDGET_FRACTION * 60 * budget_minutes
    report_s = _REPORT_BASE_S + _REPORT_EVALUATION_MULTIPLE * evaluation_s
    remaining_minutes = (usable_s - elapsed_s - report_s) / 60
    min_minutes = TRIAL_BUDGET_FRACTION * budget_minutes
    return max(round(remaining_minutes, 3), min_minutes)


def _choose_final_real_fraction(thin_scratches: bool, has_renders: bool) -> float:
    if not thin_scratches:
        return _FINAL_REAL_FRACTION_WIDE
    return _FINAL_REAL_FRACTION_THIN_WITH_RENDERS if has_renders else _FINAL_REAL_FRACTION_THIN
