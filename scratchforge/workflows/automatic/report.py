"""The finding and the HTML report of an `auto` run."""

from pathlib import Path

from scratchforge.data import Dataset, open_dataset
from scratchforge.measure.bootstrap import Interval
from scratchforge.reports.html import encode_data_url, encode_sample_thumbnails, write_page
from scratchforge.workflows.automatic import policy
from scratchforge.workflows.automatic.policy import TrainingMix
from scratchforge.workflows.automatic.stages import AutoStages, Trial
from scratchforge.workflows.scores import draw_worst_predictions

_REPORT_FILENAME = "report.html"
_MIX_DESCRIPTIONS: dict[TrainingMix, str] = {
    "mixed": "The model is trained on the photographs and on synthetic images.",
    "synthetic only": "The model is trained on synthetic images only.",
    "real only": "The model is trained on the photographs only, because synthetic data reduced the validation IoU.",
}


def format_finding(
    final_mix: TrainingMix, trials: dict[TrainingMix, Trial], gain: Interval | None, validation_count: int
) -> str:
    """Describe the final training mix and the trial results.

    Args:
        final_mix: The training mix of the final model.
        trials: The trial of each training mix. It is empty without a validation split.
        gain: The IoU of the mixed trial minus that of the real-only trial, or None unless both ran.
        validation_count: The number of photographs in the validation split.

    Returns:
        A sentence that describes `final_mix`, followed by a sentence that describes `trials`.
    """
    return f"{_MIX_DESCRIPTIONS[final_mix]} {_describe_trials(trials, gain, validation_count)}."


def write_auto_report(
    stages: AutoStages,
    finding: str,
    photos: Dataset,
    trials: dict[TrainingMix, Trial],
    validation_photos: Dataset | None,
) -> Path:
    """Write the HTML report into the run's output directory.

    Args:
        stages: The run's finished stages.
        finding: The result of `format_finding`.
        photos: The labelled photographs.
        trials: The trial of each training mix. It is empty without a validation split.
        validation_photos: The photographs on which the trials were evaluated, or None if there were no trials.

    Returns:
        The report's path.
    """
    thumbnails_by_label = {"photographs": encode_sample_thumbnails(photos)}
    for dataset in stages.synthetic_datasets:
        thumbnails_by_label[dataset.label] = encode_sample_thumbnails(open_dataset(dataset.directory))
    worst_predictions = {}
    if validation_photos is not None:
        for mix, trial in trials.items():
            thumbnails = draw_worst_predictions(trial.model_directory, trial.scores, validation_photos, stages.device)
            worst_predictions[mix] = thumbnails
    report_path = stages.cache.output_directory / _REPORT_FILENAME
    write_page(
        report_path,
        "auto.html",
        title="From photographs to a model",
        finding=finding,
        is_simulated=photos.synthetic,
        budget_minutes=stages.settings.minutes,
        trials=trials,
        calibration_image=encode_data_url(stages.calibration_image) if stages.calibration_image else None,
        samples=thumbnails_by_label,
        worst_predictions=worst_predictions,
        timings=list(stages.cache.timings.values()),
    )
    return report_path


def _describe_trials(trials: dict[TrainingMix, Trial], gain: Interval | None, validation_count: int) -> str:
    if not trials:
        return (
            "It has no score, because a validation split needs at least "
            f"{policy.MIN_SCRATCHED_PHOTOS_TO_SPLIT} distinct scratched photographs"
        )
    noun = "photograph" if validation_count == 1 else "photographs"
    introduction = f"In a short trial on {validation_count} validation {noun}"
    if gain is None:
        (trial,) = trials.values()
        return f"{introduction}, it reached IoU {trial.scores.iou:.3f}"

    mixed_trial = trials["mixed"]
    real_only_iou = trials["real only"].scores.iou
    comparison = f"{introduction}, synthetic data changed IoU from {real_only_iou:.3f} to {mixed_trial.scores.iou:.3f}"
    if mixed_trial.steps < policy.MIN_TRIAL_STEPS:
        return f"{comparison}, but {mixed_trial.steps} steps are too few for a reliable comparison"
    if validation_count < policy.MIN_PHOTOS_FOR_INTERVAL:
        return f"{comparison}; a confidence interval needs at least {policy.MIN_PHOTOS_FOR_INTERVAL} photographs"
    significance = "" if gain.excludes_zero else ": no significant difference"
    return f"{comparison} ({gain.value:+.3f}, 95% interval {gain.low:+.3f} to {gain.high:+.3f}){significance}"
