"""The `render` function, which writes a recipe's samples to a dataset directory."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from scratchforge.data.images import read_image
from scratchforge.data.writer import GenerationResult, generate_dataset
from scratchforge.render.environment import require_blender
from scratchforge.render.generator import BLEND_PATH_PATTERN, RenderGenerator
from scratchforge.render.renderers import QUALITIES
from scratchforge.runtime.files import PathLike
from scratchforge.runtime.hashing import hash_files
from scratchforge.runtime.log import logger
from scratchforge.runtime.resources import ExecutionConfig
from scratchforge.scenes import Recipe, load_recipe, sample_scene
from scratchforge.scenes.camera_sampling import CameraConfig
from scratchforge.scenes.grooves import GrooveConfig
from scratchforge.scenes.hdri import read_hdri
from scratchforge.scenes.lighting import LightingConfig
from scratchforge.scenes.lights import ENVIRONMENT_ROWS
from scratchforge.scenes.recipe import BladeConfig, DistractorConfig, LabelConfig, SweepConfig, Table
from scratchforge.scenes.sensor import SensorConfig
from scratchforge.textures import Finish, ScratchStatistics

_PIXEL_AFFECTING_LIBRARIES = ("bpy", "opencv-python-headless", "trimesh")
_BASE_WORKER_MEMORY_GB = 1
_WORKER_MEMORY_GB_PER_MEGAPIXEL = 0.8
_BASE_TIMEOUT_S = 300
_TIMEOUT_S_PER_MEGAPIXEL = {"draft": 300, "default": 300, "reference": 3000}


def render(
    recipe: PathLike | Recipe | None = None,
    *,
    out: PathLike,
    device: str = "auto",
    workers: int | None = None,
    cluster: str | None = None,
    minutes: float | None = None,
    save_blend: bool = False,
    part: PathLike | None = None,
    part_size_mm: float | None = None,
    count: int | None = None,
    size: int | str | Sequence[int] | None = None,
    seed: int | None = None,
    quality: str | None = None,
    clean_share: float | None = None,
    finishes: Sequence[str | Finish | Table] | None = None,
    sweep: SweepConfig | Table | None = None,
    blade: BladeConfig | Table | None = None,
    scratches: PathLike | ScratchStatistics | Table | None = None,
    grooves: GrooveConfig | Table | None = None,
    blemishes: DistractorConfig | Table | None = None,
    view: CameraConfig | Table | None = None,
    lights: LightingConfig | Table | None = None,
    sensor: SensorConfig | Table | None = None,
    labels: LabelConfig | Table | None = None,
) -> GenerationResult:
    """Render a labelled dataset, or resume or extend one.

    The arguments from `part` onwards override the recipe: None keeps its value, and a dict is merged key by key.

    Args:
        recipe: A TOML file, a `Recipe`, or None for the defaults.
        out: The dataset directory: new, empty, or written by `render` with the same recipe.
        device: "auto", "cpu" or "gpu".
        workers: Number of worker processes. The default depends on the cores, memory and GPUs.
        cluster: Address of a Dask scheduler whose workers render the samples.
        minutes: Time limit, after which the job ends and keeps the completed samples.
        save_blend: Whether to write each scene to `out`/blend as well.
        part: "blade", "plate", "facet", or the path of a mesh file.
        part_size_mm: Length of the part's longest side.
        count: Number of samples.
        size: Frame size in pixels: one side, "WxH", or (width, height).
        seed: Seed of all random streams.
        quality: "draft", "default" or "reference".
        clean_share: Probability that a frame has no scratch.
        finishes: Names of built-in finishes, or finish definitions.
        sweep: Colours, roughnesses and metallic values with which to render each view.
        blade: Shape of the built-in blade.
        scratches: The scratch distribution, or the path of a file written by `fit`.
        grooves: Physical properties of the scratches.
        blemishes: Unlabelled dust, stains and machining marks.
        view: Camera and pose ranges.
        lights: Lighting rigs and backdrop.
        sensor: Exposure, blur and noise.
        labels: Labelling policy.

    Returns:
        The output directory, the sample counts, the duration and the device.

    Raises:
        InputError: If a setting or an input file is invalid, or `out` contains other data.
        RunError: If Blender is not installed, or samples fail to render. Finished samples are kept.
    """
    resolved_recipe = load_recipe(
        recipe,
        part=part,
        part_size_mm=part_size_mm,
        count=count,
        size=size,
        seed=seed,
        quality=quality,
        clean_share=clean_share,
        finishes=finishes,
        sweep=sweep,
        blade=blade,
        scratches=scratches,
        grooves=grooves,
        blemishes=blemishes,
        view=view,
        lights=lights,
        sensor=sensor,
        labels=labels,
    )
    execution = ExecutionConfig.parse({"device": device, "workers": workers, "cluster": cluster, "minutes": minutes})
    _validate_inputs(resolved_recipe)
    require_blender()
    width, height = resolved_recipe.size
    megapixels = width * height / 1e6
    input_files = resolved_recipe.files
    return generate_dataset(
        RenderGenerator(resolved_recipe, QUALITIES[resolved_recipe.quality], execution.device, save_blend),
        Path(out),
        count=resolved_recipe.count,
        source="render",
        settings=resolved_recipe,
        inputs_hash=hash_files(*input_files),
        execution=execution,
        memory_per_worker_gb=_BASE_WORKER_MEMORY_GB + _WORKER_MEMORY_GB_PER_MEGAPIXEL * megapixels,
        libraries=_PIXEL_AFFECTING_LIBRARIES,
        timeout_s=_BASE_TIMEOUT_S + _TIMEOUT_S_PER_MEGAPIXEL[resolved_recipe.quality] * megapixels,
        attachments=[BLEND_PATH_PATTERN] if save_blend else [],
        input_files=input_files,
    )


def _validate_inputs(recipe: Recipe) -> None:
    """Read the mesh, lens, HDRI and texture maps before any worker starts, and log the part's dimensions."""
    scene = sample_scene(recipe, 0)
    dimensions = " × ".join(f"{length:.4g}" for length in np.ptp(scene.part.vertices, axis=0))
    logger.info(f"Part {Path(recipe.part).name}: {dimensions} mm ({scene.part.size_source})")
    _ = scene.camera.undistorted  # Raises InputError for a lens model that is not invertible.
    if recipe.lights.hdri:
        read_hdri(recipe.lights.hdri, ENVIRONMENT_ROWS)
    for finish in recipe.finishes:
        for path in finish.files:
            read_image(path)
