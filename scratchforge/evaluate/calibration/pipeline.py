"""The `calibrate` command: a recipe whose renders match the photographs and cover their variation."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from scratchforge.data import DatasetLike, map_images, open_dataset
from scratchforge.data.images import encode_image
from scratchforge.data.visualization import make_image_grid, resize_to_fit
from scratchforge.evaluate.calibration.calibrated_recipe import (
    PhotographSummary,
    build_calibrated_recipe,
    is_calibrated_recipe,
    write_calibrated_recipe,
)
from scratchforge.evaluate.calibration.image_metrics import ImageMetrics, compute_image_metrics
from scratchforge.evaluate.calibration.objective import CalibrationObjective
from scratchforge.evaluate.calibration.parameters import Candidate
from scratchforge.evaluate.calibration.references import Reference, select_references
from scratchforge.evaluate.calibration.scratch_matching import match_scratch_appearance
from scratchforge.evaluate.calibration.search import CalibrationSearch
from scratchforge.runtime.config import Positive, Seed, Settings
from scratchforge.runtime.errors import InputError
from scratchforge.runtime.files import PathLike, write_bytes
from scratchforge.runtime.outputs import require_replaceable_file
from scratchforge.runtime.process_pool import map_in_processes
from scratchforge.runtime.resources import ExecutionConfig
from scratchforge.scenes import Recipe, load_recipe
from scratchforge.textures import Finish
from scratchforge.textures.defects.fitting import fit_statistics

_MAX_REFERENCES = 4
_CROP_PX = 256
_MAX_WORKERS = 6
_MEMORY_PER_WORKER_GB = 1
_POSTPROCESSING_S = 4  # Part of the time budget that is reserved for the steps after the search.
_THUMBNAIL_PX = 256


class _CalibrationConfig(Settings):
    minutes: Positive
    seed: Seed


@dataclass(frozen=True)
class CalibrationResult:
    """The result of `calibrate`.

    Attributes:
        out: The recipe file.
        sheet: The contact sheet of the references above their matched renders.
        pattern: The fitted finish's pattern.
        roughness: The fitted finish's roughness.
        rig: The selected lighting rig.
        psnr: Mean PSNR over the references in dB, or None without camera poses.
        texture_db: Mean texture distance to the references.
        evaluations: The number of candidates that were rendered.
        seconds: The elapsed time.
    """

    out: Path
    sheet: Path
    pattern: str
    roughness: float
    rig: str
    psnr: float | None
    texture_db: float
    evaluations: int
    seconds: float


@dataclass(frozen=True)
class _SearchResult:
    """The lowest-cost candidate of one worker."""

    cost: float
    candidate: Candidate
    finish: Finish
    is_aligned: bool
    mean_metrics: ImageMetrics
    contact_sheet: np.ndarray
    evaluation_count: int


def calibrate(
    photos: DatasetLike,
    *,
    out: PathLike,
    recipe: PathLike | Recipe | None = None,
    minutes: float = 2,
    seed: int = 0,
    bit_depth: int | None = None,
) -> CalibrationResult:
    """Search for the recipe whose renders best match labelled photographs.

    Args:
        photos: Labelled photographs of the part.
        out: The recipe file to write, ending in .toml. A contact sheet is written beside it, ending in .jpg.
        recipe: The start recipe. Its fixed values are kept, and its ranges bound the search. The default is a plate.
        minutes: The time budget.
        seed: The random seed of the dust and machining marks in the matched scenes.
        bit_depth: The significant bits of 16-bit photographs. By default it is inferred from all of them.

    Returns:
        The written files, and a summary of the lowest-cost candidate.

    Raises:
        InputError: An argument or input file is invalid, a photograph is not aligned with the part, or an output file
            exists and was not written by `calibrate`.
    """
    start_time = time.monotonic()
    config = _CalibrationConfig.parse({"minutes": minutes, "seed": seed})
    output_path = Path(out)
    _validate_output_path(output_path, recipe)
    dataset = open_dataset(photos, bit_depth=bit_depth)
    start_recipe = load_recipe(recipe) if recipe else load_recipe(part="plate")
    summaries = dict(zip(dataset.items, map_images(dataset.items, PhotographSummary.from_image), strict=True))
    if any(summary.has_scratches for summary in summaries.values()):
        start_recipe = start_recipe.replace(scratches=fit_statistics(dataset.items).to_dict(exclude_unset=True))
    references = select_references(
        dataset, start_recipe, max_count=_MAX_REFERENCES, use_source_scenes=False, crop_px=_CROP_PX
    )

    deadline = start_time + 60 * config.minutes - _POSTPROCESSING_S
    results = _run_searches(references, deadline, config.seed)
    lowest_cost_result = min(results, key=lambda result: result.cost)

    if start_recipe.size == Recipe().size:  # The grain was fitted at the photographs' scale.
        height, width = references[0].item.load().mask.shape
        start_recipe = start_recipe.replace(size=(width, height))
    calibrated_recipe = build_calibrated_recipe(
        start_recipe,
        lowest_cost_result.candidate,
        lowest_cost_result.finish,
        summaries=list(summaries.values()),
        reference_summaries=[summaries[reference.item] for reference in references],
        is_aligned=lowest_cost_result.is_aligned,
    )
    if start_recipe.scratches.photographs:
        calibrated_recipe = match_scratch_appearance(calibrated_recipe)
    write_calibrated_recipe(output_path, calibrated_recipe)
    write_bytes(_get_sheet_path(output_path), encode_image(lowest_cost_result.contact_sheet, ".jpg"))
    return CalibrationResult(
        out=output_path,
        sheet=_get_sheet_path(output_path),
        pattern=lowest_cost_result.finish.pattern,
        roughness=round(lowest_cost_result.finish.roughness, 3),
        rig=lowest_cost_result.candidate.rig,
        psnr=round(lowest_cost_result.mean_metrics.psnr, 2) if lowest_cost_result.is_aligned else None,
        texture_db=round(lowest_cost_result.mean_metrics.texture_db, 2),
        evaluations=sum(result.evaluation_count for result in results),
        seconds=round(time.monotonic() - start_time, 1),
    )


def _get_sheet_path(recipe_path: Path) -> Path:
    return recipe_path.with_suffix(".jpg")


def _is_calibration_output(path: Path) -> bool:
    """Return whether `calibrate` wrote the recipe at `path`. A renamed copy has no contact sheet and returns False."""
    return _get_sheet_path(path).is_file() and is_calibrated_recipe(path)


def _validate_output_path(output_path: Path, start_recipe: PathLike | Recipe | None) -> None:
    if output_path.suffix.lower() != ".toml":
        raise InputError(f"{output_path}: out must be a file name that ends in .toml")
    if isinstance(start_recipe, str | Path) and Path(start_recipe).resolve() == output_path.resolve():
        raise InputError(f"{output_path}: out and recipe are the same file; choose another name for out")
    require_replaceable_file(output_path, _is_calibration_output, companions=[_get_sheet_path(output_path)])


def _run_searches(references: Sequence[Reference], deadline: float, seed: int) -> list[_SearchResult]:
    """Run one search in each worker process."""
    available_workers = ExecutionConfig(device="cpu").get_worker_count(memory_per_worker_gb=_MEMORY_PER_WORKER_GB)
    worker_count = min(_MAX_WORKERS, available_workers)
    task = partial(_run_search, worker_count=worker_count, references=references, deadline=deadline, seed=seed)
    return map_in_processes(task, range(worker_count), worker_count, "Calibrating")


def _run_search(
    worker_index: int, *, worker_count: int, references: Sequence[Reference], deadline: float, seed: int
) -> _SearchResult:
    objective = CalibrationObjective(references, seed)
    cost, candidate = CalibrationSearch(objective, deadline).find_optimum(worker_index, worker_count)
    previews = objective.render_previews(candidate)
    metrics = [
        compute_image_metrics(matched_scene, preview)
        for matched_scene, preview in zip(objective.matched_scenes, previews, strict=True)
    ]
    photographs = [matched_scene.photograph.image for matched_scene in objective.matched_scenes]
    thumbnails = [resize_to_fit(image, _THUMBNAIL_PX) for image in (*photographs, *previews)]
    return _SearchResult(
        cost=cost,
        candidate=candidate,
        finish=objective.build_finish(candidate),
        is_aligned=objective.is_aligned,
        mean_metrics=ImageMetrics(*np.mean(metrics, axis=0).tolist()),
        contact_sheet=make_image_grid(thumbnails, len(references)),
        evaluation_count=objective.evaluation_count,
    )
