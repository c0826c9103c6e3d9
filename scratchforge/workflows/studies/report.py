"""A study's HTML report, CSV table and plot."""

from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import tomli_w

from scratchforge.data import Dataset
from scratchforge.evaluate.grading import Grades
from scratchforge.reports.html import encode_data_url, encode_sample_thumbnails, write_page
from scratchforge.runtime.files import write_csv
from scratchforge.runtime.plots import write_figure
from scratchforge.workflows.scores import draw_worst_predictions
from scratchforge.workflows.stage_cache import WORK_DIRECTORY
from scratchforge.workflows.studies.datasets import Grading, StudyDatasets
from scratchforge.workflows.studies.results import ArmResult, TrainingRun, format_tier_comparison, select_baseline

_SIMULATED_TEST_NOTICE = (
    "The test images are simulated, not photographs. These scores do not predict performance on real parts."
)
_REPORTED_PACKAGES = ("scratchforge", "torch", "diffusers", "numpy")
_PLOT_WIDTH_IN = 6.5
_PLOT_MARGIN_IN = 0.9
_PLOT_ROW_HEIGHT_IN = 0.32
_MEAN_COLOUR = "#3b76af"
_SEED_COLOUR = "#59636e"
_GRID_COLOUR = "#e6eaee"


@dataclass(frozen=True)
class ReportAdditions:
    """Content for the report that does not come from the study's arms.

    Attributes:
        notice: A text that replaces the default notice below the finding.
        datasets: Datasets whose samples are shown, by heading.
        gradings: Gradings whose tables are shown.
    """

    notice: str | None = None
    datasets: dict[str, Dataset] = field(default_factory=dict)
    gradings: list[Grading] = field(default_factory=list)


class _GradingSection(NamedTuple):
    dataset_name: str
    grades: Grades
    contact_sheet_url: str
    tier_comparison: str


def write_study_report(
    datasets: StudyDatasets, results: list[ArmResult], finding: str, additions: ReportAdditions
) -> Path:
    """Write `report.html`, `results.csv`, `iou.png` and `iou.pdf` into the study's output directory.

    Args:
        datasets: The study's datasets, config and cache.
        results: The result of every arm.
        finding: The report's first paragraph.
        additions: Additional content for the report.

    Returns:
        The path of `report.html`.
    """
    output_directory = datasets.cache.output_directory
    test_set = datasets.test_set
    rows = [_build_csv_row(result, run) for result in results for run in result.runs]
    write_csv(output_directory / "results.csv", list(rows[0]), rows)
    plot_path = output_directory / "iou.png"
    _write_iou_plot(plot_path, results, is_simulated=test_set.synthetic)

    worst_predictions = {}
    for result in results:
        first_run = result.runs[0]
        worst_predictions[result.arm.name] = draw_worst_predictions(
            first_run.model_directory, first_run.scores, test_set, datasets.execution.device
        )
    sample_datasets = additions.datasets | _collect_sample_datasets(results)
    default_notice = _SIMULATED_TEST_NOTICE if test_set.synthetic else None
    report_path = output_directory / "report.html"
    write_page(
        report_path,
        "report.html",
        title=datasets.config.title,
        finding=finding,
        notice=additions.notice or default_notice,
        results=results,
        baseline=select_baseline(results),
        test_image_count=len(test_set.items),
        plot_url=encode_data_url(plot_path),
        grading_sections=_build_grading_sections(datasets, results, additions),
        samples={heading: encode_sample_thumbnails(dataset) for heading, dataset in sample_datasets.items()},
        worst_predictions=worst_predictions,
        timings=list(datasets.cache.timings.values()),
        versions=", ".join(f"{package} {version(package)}" for package in _REPORTED_PACKAGES),
        study_toml=tomli_w.dumps(datasets.config.to_dict(exclude_unset=True)),
    )
    return report_path


def _collect_sample_datasets(results: list[ArmResult]) -> dict[str, Dataset]:
    """Return the first dataset of each name and tier in `results`, keyed by its report heading."""
    datasets: dict[str, Dataset] = {}
    for result in results:
        tier = result.arm.tier
        for name, dataset in result.datasets.items():
            datasets.setdefault(f"{name}, {tier} tier" if tier else name, dataset)
    return datasets


def _build_grading_sections(
    datasets: StudyDatasets, results: list[ArmResult], additions: ReportAdditions
) -> list[_GradingSection]:
    sections = [_build_grading_section(grading, []) for grading in additions.gradings]
    directory_by_arm = datasets.grading_directory_by_arm
    for directory, grading in datasets.gradings.items():
        tier_results = [result for result in results if directory_by_arm.get(result.arm.name) == directory]
        sections.append(_build_grading_section(grading, tier_results))
    return sections


def _build_grading_section(grading: Grading, tier_results: list[ArmResult]) -> _GradingSection:
    tier_comparison = format_tier_comparison(tier_results, grading.grades)
    contact_sheet_url = encode_data_url(grading.contact_sheet)
    return _GradingSection(grading.dataset_name, grading.grades, contact_sheet_url, tier_comparison)


def _build_csv_row(result: ArmResult, run: TrainingRun) -> dict[str, str | float | None]:
    scores = run.scores
    return {
        "arm": result.arm.name,
        "seed": run.seed,
        "iou": scores.iou,
        "dice": scores.dice,
        "precision": scores.precision,
        "recall": scores.recall,
        "tolerant_f1": scores.tolerant_f1,
        "false_alarms_per_clean_image": scores.false_alarms_per_clean_image,
        "deep_iou": scores.deep["iou"],
        "shallow_iou": scores.shallow["iou"],
        "synthetic_images": sum(len(dataset.items) for dataset in result.datasets.values()),
        "steps": run.steps,
        "training_seconds": run.seconds,
        "simulated_test": scores.simulated,
        "model": f"{WORK_DIRECTORY}/{run.model_directory.name}",
    }


def _write_iou_plot(png_path: Path, results: list[ArmResult], *, is_simulated: bool) -> None:
    """Plot each arm's IoU, confidence interval and per-seed IoUs to `png_path` and to a PDF with the same stem."""
    height_in = _PLOT_MARGIN_IN + _PLOT_ROW_HEIGHT_IN * len(results)
    with write_figure(png_path, png_path.with_suffix(".pdf"), size_in=(_PLOT_WIDTH_IN, height_in)) as figure:
        axes = figure.subplots()
        for row, result in enumerate(results):
            axes.plot([result.iou.low, result.iou.high], [row, row], color=_MEAN_COLOUR)
            axes.plot(result.iou_by_seed, [row] * len(result.runs), "|", color=_SEED_COLOUR)
            axes.plot(result.iou.value, row, "o", color=_MEAN_COLOUR)
        # Without parse_math=False, an arm name that contains two dollar signs would be parsed as a formula.
        axes.set_yticks(range(len(results)), [result.arm.name for result in results], parse_math=False)
        test_description = "simulated images" if is_simulated else "test photographs"
        axes.set_xlabel(f"IoU on {test_description}: mean, 95% interval and seeds")
        axes.set_ylim(len(results) - 0.5, -0.5)
        axes.grid(axis="x", color=_GRID_COLOUR)
