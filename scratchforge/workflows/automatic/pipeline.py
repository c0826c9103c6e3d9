"""`auto`: trains a segmenter from a few labelled photographs within a time budget."""

import time
from dataclasses import dataclass
from pathlib import Path

from scratchforge.data import DatasetLike
from scratchforge.data.dataset import hash_items
from scratchforge.measure.bootstrap import Interval, bootstrap_iou
from scratchforge.render.environment import require_blender
from scratchforge.runtime.config import MAX_SIDE_PX
from scratchforge.runtime.errors import RunError
from scratchforge.runtime.files import PathLike, write_document
from scratchforge.runtime.hashing import hash_files
from scratchforge.runtime.log import logger
from scratchforge.runtime.manifest import require_same_settings
from scratchforge.runtime.outputs import lock_output_directory
from scratchforge.scenes import Recipe, load_recipe, sample_scene
from scratchforge.training.devices import select_device
from scratchforge.workflows.automatic import policy
from scratchforge.workflows.automatic.config import AutoManifest, AutoSettings
from scratchforge.workflows.automatic.inputs import InputImages
from scratchforge.workflows.automatic.policy import SynthesisMethodName, TrainingMix
from scratchforge.workflows.automatic.report import format_finding, write_auto_report
from scratchforge.workflows.automatic.stages import AutoStages, Backgrounds, Trial
from scratchforge.workflows.common_stages import STATISTICS_FILENAME, copy_subset, fit_scratch_statistics
from scratchforge.workflows.scores import stack_pixel_counts
from scratchforge.workflows.stage_cache import StageCache

_DEFAULT_PART = "plate"


@dataclass(frozen=True)
class AutoResult:
    """The result of `auto`.

    Attributes:
        model: The segmenter's directory.
        report: The HTML report.
        finding: A summary of the trials and of the training mix that they selected.
        trained_on: The training mix of the final model.
        kept_aside: The number of photographs in the validation split.
        iou: The validation IoU of each trial.
        gain: The IoU of the mixed trial minus that of the real-only trial, or None unless both ran.
        seconds: The time used, including the stages that earlier runs finished.
    """

    model: Path
    report: Path
    finding: str
    trained_on: TrainingMix
    kept_aside: int
    iou: dict[TrainingMix, float | None]
    gain: Interval | None
    seconds: float


def auto(
    photos: DatasetLike,
    *,
    out: PathLike,
    minutes: float = policy.DEFAULT_MINUTES,
    clean: PathLike | None = None,
    part: PathLike | None = None,
    part_size_mm: float | None = None,
    recipe: PathLike | None = None,
    synthetic_only: bool = False,
    bit_depth: int | None = None,
    seed: int = 0,
    device: str = "auto",
) -> AutoResult:
    """Generate synthetic data that matches the photographs, train a segmenter and write a report.

    Args:
        photos: Labelled photographs.
        out: The output directory. An earlier run with the same inputs resumes there.
        minutes: The time budget of all stages together.
        clean: Defect-free photographs, which train the diffusion model and serve as backgrounds. The default is
            `photos`, with their scratches inpainted.
        part: A built-in part or a mesh file to render. The default is a plate.
        part_size_mm: The part's longest side. By default it is inferred from the mesh.
        recipe: A recipe file with the known part, camera and lighting, from which calibration starts.
        synthetic_only: Use the labelled scratches for fitting and calibration only, never as training data.
        bit_depth: The significant bits of 16-bit image files. By default it is inferred from all photographs.
        seed: The seed of every stage.
        device: "auto", "cpu" or "gpu".

    Returns:
        The paths of the model and the report, and the trial results.

    Raises:
        InputError: An option or a photograph is invalid, or `out` contains other files or a run with different inputs.
        RunError: `part` or `recipe` is set and Blender is unavailable, or a stage failed.
    """
    start_time = time.monotonic()
    output_directory = Path(out)
    settings = AutoSettings.parse(
        {"minutes": minutes, "clean": clean, "synthetic_only": synthetic_only, "bit_depth": bit_depth, "seed": seed}
    )
    select_device(device)
    part_is_known = bool(part or recipe)
    start_recipe = load_recipe(recipe, part=part if part_is_known else _DEFAULT_PART, part_size_mm=part_size_mm)
    sample_scene(start_recipe, 0)  # This call rejects an invalid mesh before any output is written.
    images = InputImages.load(photos, settings.clean, settings.bit_depth)
    should_render = _should_render(part_is_known, settings.minutes, images.max_side_px)

    with lock_output_directory(output_directory, AutoManifest.exists_in):
        _write_or_verify_manifest(output_directory, settings, start_recipe, images)
        stages = AutoStages(
            StageCache(output_directory), settings, bit_depth=images.bit_depth, device=device, start_time=start_time
        )
        return _run_pipeline(stages, images, start_recipe if should_render else None, part_is_known=part_is_known)


def _should_render(part_is_known: bool, minutes: float, max_side_px: int) -> bool:
    """Return whether to run the rendering stages. They are mandatory if `part_is_known`."""
    try:
        require_blender()
    except RunError as error:
        if part_is_known:
            raise
        logger.warning(f"Skipping the rendering stages: {error}")
        return False
    return part_is_known or (minutes >= policy.MIN_MINUTES_TO_RENDER and max_side_px <= MAX_SIDE_PX)


def _write_or_verify_manifest(
    output_directory: Path, settings: AutoSettings, start_recipe: Recipe, images: InputImages
) -> None:
    """Write the manifest of a new run, or raise `InputError` if the stored run has different inputs."""
    manifest_fields = {
        "minutes": settings.minutes,
        "synthetic_only": settings.synthetic_only,
        "seed": settings.seed,
        "bit_depth": settings.bit_depth,
        "recipe": start_recipe,
        "photographs": hash_items(images.photos.items),
        "clean": images.clean_hash,
        "inputs": hash_files(*start_recipe.files),
    }
    if AutoManifest.exists_in(output_directory):
        require_same_settings(output_directory, AutoManifest.read(output_directory), manifest_fields)
    else:
        AutoManifest.model_validate(manifest_fields).write(output_directory)


def _run_pipeline(
    stages: AutoStages, images: InputImages, start_recipe: Recipe | None, *, part_is_known: bool
) -> AutoResult:
    """Run all stages in order. If `start_recipe` is None, the rendering stages are skipped."""
    cache = stages.cache
    settings = stages.settings
    validation_items = images.select_validation_items(settings.seed)
    train_items = [item for item in images.photos.items if item not in validation_items]
    all_photos = copy_subset(cache, images.photos, images.photos.items, images.bit_depth)
    train_photos = copy_subset(cache, images.photos, train_items, images.bit_depth)
    validation_photos = (
        copy_subset(cache, images.photos, validation_items, images.bit_depth) if validation_items else None
    )

    # Generate synthetic data from the training split only.
    if start_recipe is not None:
        stages.render_datasets(train_photos, start_recipe, part_is_known=part_is_known)
    if settings.clean:
        backgrounds = Backgrounds(settings.clean, images.clean_hash, is_clean=True)
    else:
        backgrounds = Backgrounds.from_subset(train_photos)
    diffusion_model = stages.train_diffusion_model(backgrounds)
    side_px = min(policy.MAX_SYNTHESIS_SIDE_PX, images.min_side_px)
    # These methods run no network, so they are much faster than mean shift. Transplanting copies labelled scratches.
    fast_methods: list[SynthesisMethodName] = ["darken"] if settings.synthetic_only else ["darken", "transplant"]
    all_methods: list[SynthesisMethodName] = ["mean-shift", *fast_methods]
    for method in all_methods:
        stages.synthesize_dataset(
            method, model=diffusion_model, backgrounds=backgrounds, photos=train_photos, side_px=side_px
        )

    # Compare the candidate mixes on the validation split.
    candidate_mixes: list[TrainingMix] = ["synthetic only"] if settings.synthetic_only else ["mixed", "real only"]
    trials: dict[TrainingMix, Trial] = {}
    if validation_photos is not None:
        for mix in candidate_mixes:
            trials[mix] = stages.run_trial(mix, photos=train_photos, validation_photos=validation_photos)
    iou_gain = _compute_synthetic_gain(trials)
    final_mix = candidate_mixes[0]
    if iou_gain is not None and policy.is_synthetic_data_harmful(
        iou_gain, validation_count=len(validation_items), trial_steps=trials["mixed"].steps
    ):
        final_mix = "real only"

    # The remaining stages include the validation split in the training data.
    final_backgrounds = Backgrounds.from_subset(all_photos)
    if final_mix != "real only" and final_backgrounds != backgrounds:
        for method in fast_methods:
            stages.synthesize_dataset(
                method, model=diffusion_model, backgrounds=final_backgrounds, photos=all_photos, side_px=side_px
            )
    statistics_path = cache.output_directory / STATISTICS_FILENAME
    if not statistics_path.exists():  # An existing file may have been edited.
        write_document(statistics_path, fit_scratch_statistics(cache, all_photos).to_dict(exclude_unset=True))
    model_directory = stages.train_final_model(final_mix, photos=all_photos, trial=trials.get(final_mix))

    finding = format_finding(final_mix, trials, iou_gain, len(validation_items))
    report_path = write_auto_report(stages, finding, images.photos, trials, validation_photos)
    return AutoResult(
        model=model_directory,
        report=report_path,
        finding=finding,
        trained_on=final_mix,
        kept_aside=len(validation_items),
        iou={mix: trial.scores.iou for mix, trial in trials.items()},
        gain=iou_gain,
        seconds=round(stages.elapsed_s, 1),
    )


def _compute_synthetic_gain(trials: dict[TrainingMix, Trial]) -> Interval | None:
    """Return the IoU of the mixed trial minus that of the real-only trial, or None unless both ran."""
    if "real only" not in trials:
        return None
    mixed_counts = stack_pixel_counts([trials["mixed"].scores])
    real_only_counts = stack_pixel_counts([trials["real only"].scores])
    return bootstrap_iou(mixed_counts, real_only_counts)
