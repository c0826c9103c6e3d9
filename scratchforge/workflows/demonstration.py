"""`demo`: a small study that runs every stage on the built-in parts."""

from pathlib import Path

from scratchforge.data import open_dataset
from scratchforge.evaluate import grade
from scratchforge.evaluate.grading import CONTACT_SHEET_FILENAME, Grades
from scratchforge.render import render
from scratchforge.render.environment import require_blender
from scratchforge.runtime.files import PathLike
from scratchforge.runtime.resources import ExecutionConfig
from scratchforge.scenes import Recipe
from scratchforge.segment import predict
from scratchforge.workflows.common_stages import fit_scratch_statistics
from scratchforge.workflows.stage_cache import Stage, StageCache
from scratchforge.workflows.studies.config import SettingsOverrides, StudyConfig
from scratchforge.workflows.studies.datasets import Grading, StudyDatasets
from scratchforge.workflows.studies.manifest import DEMO_TITLE, DemoManifest, lock_study_directory
from scratchforge.workflows.studies.report import ReportAdditions
from scratchforge.workflows.studies.runner import StudyResult, run_study

_NOTICE = (
    "This demo has no photographs: its references and test images are simulated. They come from the same "
    "renderer as the rendered training data, which favours that arm. The scores show that the stages work; "
    "they do not predict performance on real parts."
)
# Finishes that no training recipe contains. They simulate the unknown finish of a real part.
_HIDDEN_METAL_FINISH = {
    "name": "hidden",
    "pattern": "brushed",
    "colour": (0.4, 0.39, 0.38),
    "roughness": 0.42,
    "relief": 0.8,
}
_HIDDEN_FACET_FINISH = {
    "name": "hidden",
    "pattern": "cleaved",
    "colour": 0.3,
    "roughness": 0.3,
    "relief": 2,
    "mottle": 1.3,
}
_FACET_SIDE_PX = 192
_BLADE_SIDE_PX = 384

# Sample and step counts at scale 1.
_SAMPLES_PER_ARM = 160
_CLEAN_FACET_COUNT = 30
_TEST_FACET_COUNT = 50
_REFERENCE_BLADE_COUNT = 4
_GRADED_BLADE_COUNT = 18
_SEGMENTER_STEPS = 400
_DIFFUSION_STEPS = 400
_MIN_SCALED_COUNT = 3


def demo(*, out: PathLike, seed: int = 0, device: str = "auto", scale: float = 1.0) -> StudyResult:
    """Grade rendered blades, and compare rendered with diffusion training data on simulated chip facets.

    Args:
        out: The output directory. An earlier demo resumes there.
        seed: The seed of every stage.
        device: "auto", "cpu" or "gpu".
        scale: The factor applied to every sample count and step count.

    Returns:
        The report's path, the finding, and each arm's IoU and model.

    Raises:
        InputError: An argument is invalid, or `out` holds files that `demo` did not write.
        RunError: Blender is unavailable, or a stage failed.
    """
    output_directory = Path(out)
    config = _build_facet_study(seed, scale)
    execution = ExecutionConfig.parse({"device": device})
    require_blender()
    with lock_study_directory(output_directory, DemoManifest):
        cache = StageCache(output_directory)
        additions = _run_blade_stages(cache, seed, scale, device)
        datasets = StudyDatasets(config, cache, execution)
        result = run_study(datasets, additions)
        predict(result.models["both"], datasets.test_set.directory, out=output_directory / "predictions", device=device)
    return result


def _scale_count(count: int, scale: float) -> int:
    return max(_MIN_SCALED_COUNT, round(count * scale))


def _build_facet_study(seed: int, scale: float) -> StudyConfig:
    # The three rendered datasets have distinct seeds, so that they share no scene.
    training_recipe = {"part": "facet", "seed": 3 * seed}
    clean_recipe = {"part": "facet", "seed": 3 * seed + 1, "finishes": [_HIDDEN_FACET_FINISH], "clean_share": 1}
    test_recipe = {"part": "facet", "seed": 3 * seed + 2, "finishes": [_HIDDEN_FACET_FINISH]}
    return StudyConfig.parse(
        {
            "title": DEMO_TITLE,
            "test": "test facets",
            "seeds": [seed],
            "count": _scale_count(_SAMPLES_PER_ARM, scale),
            "size": _FACET_SIDE_PX,
            "train": {"steps": _scale_count(_SEGMENTER_STEPS, scale)},
            "diffusion": {"steps": _scale_count(_DIFFUSION_STEPS, scale), "seed": seed},
            "datasets": {
                "rendered facets": {"render": training_recipe},
                "clean facets": {"render": clean_recipe, "count": _scale_count(_CLEAN_FACET_COUNT, scale)},
                "diffusion facets": {"synth": {"seed": seed}, "surface": "clean facets", "on_surface": True},
                "test facets": {"render": test_recipe, "count": _scale_count(_TEST_FACET_COUNT, scale)},
            },
            "arms": [
                {"name": "rendered", "data": ["rendered facets"]},
                {"name": "diffusion", "data": ["diffusion facets"]},
                {"name": "both", "data": ["rendered facets", "diffusion facets"]},
            ],
        }
    )


def _run_blade_stages(cache: StageCache, seed: int, scale: float, device: str) -> ReportAdditions:
    """Render references with a hidden finish, fit the scratch distribution to them, and grade the default finishes."""
    reference_options = {
        "finishes": [_HIDDEN_METAL_FINISH],
        "seed": 2 * seed + 1,
        "count": _scale_count(_REFERENCE_BLADE_COUNT, scale),
    }
    reference_directory = _render_blades(cache, reference_options, device, label="Rendering references")
    fit_scratch_statistics(cache, open_dataset(reference_directory))
    blade_options = {"seed": 2 * seed, "count": _scale_count(_GRADED_BLADE_COUNT, scale)}
    blade_directory = _render_blades(cache, blade_options, device, label="Rendering blades")
    contact_sheet_path = blade_directory / CONTACT_SHEET_FILENAME
    stage_output = cache.run_stage(
        Stage.GRADE,
        [blade_directory.name, reference_directory.name],
        lambda _: grade(blade_directory, reference=reference_directory),
        result_type=Grades,
        output_paths=[contact_sheet_path],
        label="Grading blades",
    )
    grading = Grading("blades", stage_output.result, contact_sheet_path)
    return ReportAdditions(_NOTICE, {"rendered blades": open_dataset(blade_directory)}, [grading])


def _render_blades(cache: StageCache, options: SettingsOverrides, device: str, *, label: str) -> Path:
    recipe_options = options | {"size": _BLADE_SIDE_PX, "clean_share": 0}
    stage_output = cache.run_stage(
        Stage.RENDER,
        recipe_options,
        lambda directory: render(Recipe.parse(recipe_options), out=directory, device=device).count,
        result_type=int,
        label=label,
    )
    return stage_output.directory
