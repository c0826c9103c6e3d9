"""The `grade` command: each finish's similarity to reference photographs, and three quality tiers."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scratchforge.data import DatasetLike, open_dataset
from scratchforge.data.dataset import TIERS
from scratchforge.data.images import encode_image
from scratchforge.data.metadata import DatasetManifest
from scratchforge.data.visualization import make_image_grid, resize_to_fit
from scratchforge.evaluate.calibration.image_metrics import ImageMetrics, compute_image_metrics
from scratchforge.evaluate.calibration.matched_scene import build_matched_scene
from scratchforge.evaluate.calibration.references import Reference, select_references
from scratchforge.evaluate.tiers import FinishGrade, FinishRanking
from scratchforge.render.environment import require_blender
from scratchforge.render.generator import render_radiance
from scratchforge.render.renderers import QUALITIES
from scratchforge.render.sensor_model import simulate_sensor
from scratchforge.runtime.errors import InputError
from scratchforge.runtime.files import PathLike, write_bytes
from scratchforge.runtime.outputs import lock_output_directory, require_replaceable_file
from scratchforge.runtime.process_pool import map_in_processes
from scratchforge.runtime.resources import ExecutionConfig
from scratchforge.scenes import Recipe

CONTACT_SHEET_FILENAME = "grades.jpg"
_DEFAULT_MAX_REFERENCES = 8
_MEMORY_PER_WORKER_GB = 2
_THUMBNAIL_PX = 192
_PIXELWISE_METHOD = "Finishes are ordered by their mean rank on PSNR and SSIM over the part, and split into thirds."
_TEXTURE_METHOD = "Finishes are ordered by texture distance, because no camera pose is known, and split into thirds."


@dataclass(frozen=True)
class Grades:
    """The result of `grade`, which dataset.json stores under `grades`.

    Attributes:
        finishes: A grade for each finish, in rank order.
        method: A sentence that names the ranking criterion.
        indistinct: Pairs of adjacent tiers whose difference is not statistically significant.
        references: File names of the reference images.
        simulated: Whether the references are generated images.
    """

    finishes: list[FinishGrade]
    method: str
    indistinct: list[list[str]]
    references: list[str]
    simulated: bool


class _ReferenceResult(NamedTuple):
    photograph_thumbnail: np.ndarray
    render_thumbnails: list[np.ndarray]  # The thumbnail of each finish's render.
    metrics: list[ImageMetrics]  # The metrics of each finish's render.


def grade(
    dataset: PathLike, *, reference: DatasetLike, most: int = _DEFAULT_MAX_REFERENCES, bit_depth: int | None = None
) -> Grades:
    """Grade the finishes of a rendered dataset, and store the tiers in its dataset.json.

    Args:
        dataset: A directory written by `render`. A contact sheet, grades.jpg, is added to it.
        reference: Labelled photographs of the part.
        most: The maximum number of photographs to use.
        bit_depth: The significant bits of 16-bit photographs. By default it is inferred from all of them.

    Returns:
        The tier and the metrics of each finish.

    Raises:
        InputError: `dataset` is not rendered, has fewer than three finishes, or holds a grades.jpg that `grade` did not
            write; or a photograph is invalid or is not aligned with the part.
        RunError: Blender is not available.
    """
    rendered_dataset = open_dataset(dataset)
    if rendered_dataset.description.get("source") != "render":
        raise InputError(
            f"{rendered_dataset.directory}: has no finishes to grade; expected the output of `scratchforge render`"
        )
    with lock_output_directory(rendered_dataset.directory, DatasetManifest.exists_in):
        manifest = DatasetManifest.read(rendered_dataset.directory)
        recipe = Recipe.parse(manifest.recipe, rendered_dataset.directory / DatasetManifest.FILENAME)
        sheet_path = rendered_dataset.directory / CONTACT_SHEET_FILENAME
        require_replaceable_file(sheet_path, lambda _: manifest.grades is not None)
        reference_dataset = open_dataset(reference, bit_depth=bit_depth)
        grades = grade_recipe(recipe, reference_dataset, sheet_path, max_references=most)
        manifest.model_copy(update={"grades": asdict(grades)}).write(rendered_dataset.directory)
    return grades


def grade_recipe(
    recipe: Recipe, photos: DatasetLike, sheet_path: Path, *, max_references: int = _DEFAULT_MAX_REFERENCES
) -> Grades:
    """Grade the finishes of a recipe.

    Args:
        recipe: The recipe that defines the part, the lights and at least three finishes.
        photos: Labelled photographs of the part.
        sheet_path: The contact sheet to write. Each row shows a photograph and its renders in rank order.
        max_references: The maximum number of photographs to use.

    Returns:
        The tier and the metrics of each finish.

    Raises:
        InputError: There are fewer than three finishes, or a photograph is invalid or is not aligned with the part.
        RunError: Blender is not available.
    """
    finish_names = [finish.name for finish in recipe.all_finishes]
    if len(finish_names) < len(TIERS):
        raise InputError(f"finishes: three tiers need at least three finishes; got {len(finish_names)}")
    if max_references < 1:
        raise InputError(f"most: the number of references must be at least 1; got {max_references}")
    dataset = open_dataset(photos)
    references = select_references(dataset, recipe, max_count=max_references, use_source_scenes=True)
    require_blender()
    worker_count = ExecutionConfig(device="cpu").get_worker_count(memory_per_worker_gb=_MEMORY_PER_WORKER_GB)
    results: list[_ReferenceResult] = map_in_processes(_compare_finishes, references, worker_count, "Grading")
    ranking = FinishRanking([result.metrics for result in results])
    _write_contact_sheet(sheet_path, results, ranking.order)
    return Grades(
        finishes=ranking.list_grades(finish_names),
        method=_PIXELWISE_METHOD if ranking.is_pixelwise else _TEXTURE_METHOD,
        indistinct=ranking.list_indistinct_tiers(),
        references=[reference.item.name for reference in references],
        simulated=dataset.synthetic,
    )


def _compare_finishes(reference: Reference) -> _ReferenceResult:
    """Render a reference's matched scene with each finish. This starts Blender, so it must run in a worker process."""
    matched_scene = build_matched_scene(reference)
    # A different seed prevents a simulated reference from sharing its sensor noise with the renders.
    sensor = replace(matched_scene.scene.sensor, seed=matched_scene.scene.sensor.seed + 1)
    thumbnails, metrics = [], []
    for finish in reference.recipe.all_finishes:
        radiance, _ = render_radiance(replace(matched_scene.scene, finish=finish), QUALITIES["default"])
        image = simulate_sensor(radiance, sensor)
        thumbnails.append(resize_to_fit(image, _THUMBNAIL_PX))
        metrics.append(compute_image_metrics(matched_scene, image))
    return _ReferenceResult(resize_to_fit(matched_scene.photograph.image, _THUMBNAIL_PX), thumbnails, metrics)


def _write_contact_sheet(path: Path, results: list[_ReferenceResult], finish_order: np.ndarray) -> None:
    thumbnails = []
    for result in results:
        thumbnails.append(result.photograph_thumbnail)
        thumbnails.extend(result.render_thumbnails[index] for index in finish_order)
    contact_sheet = make_image_grid(thumbnails, columns=1 + len(finish_order))
    write_bytes(path, encode_image(contact_sheet, ".jpg"))
