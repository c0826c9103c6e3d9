"""Generation of one rendered sample, in a worker process."""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from scratchforge.data import Sample
from scratchforge.data.metadata import SampleMetadata, format_sample_stem
from scratchforge.render.backdrop import compute_backdrop_tint
from scratchforge.render.labels import compute_labels
from scratchforge.render.material_maps import build_material_maps
from scratchforge.render.renderers import Renderer, select_renderer
from scratchforge.render.sensor_model import compute_exposure_gain, simulate_sensor
from scratchforge.scenes import Recipe, Scene, sample_scene

if TYPE_CHECKING:
    from scratchforge.render.blender.session import BlenderSession

BLEND_PATH_PATTERN = "blend/{}.blend"


@cache
def get_blender_session(device: str) -> "BlenderSession":
    """Return this process's Blender session. Call it only in a worker: Blender writes to stdout and may crash.

    Args:
        device: "auto", "cpu" or "gpu". A process must use the same value in all calls.

    Raises:
        InputError: If `device` is "gpu" and Cycles has no usable GPU.
    """
    from scratchforge.render.blender.session import BlenderSession

    return BlenderSession(device)


def render_radiance(scene: Scene, renderer: Renderer, device: str = "cpu") -> tuple[np.ndarray, np.ndarray]:
    """Render the radiance of `scene` at the sensor, including the backdrop image, exposure and lens distortion.

    Args:
        scene: The scene.
        renderer: The renderer. If it does not support `scene`, the reference path tracer is used.
        device: "auto", "cpu" or "gpu".

    Returns:
        (H, W, 3) float32 linear radiance in which 1 is saturation, and the (H, W) bool mask of the part.

    Raises:
        InputError: If an input image is unreadable, or `device` is "gpu" and Cycles has no usable GPU.
        RunError: If `device` is "gpu" and rendering fails on every GPU backend.
    """
    maps = build_material_maps(scene)
    session = get_blender_session(device)
    session.load_scene(scene, maps)
    radiance = select_renderer(renderer, scene).compute_radiance(session, scene, maps)
    if scene.backdrop_image:
        radiance *= compute_backdrop_tint(scene.backdrop_image, maps.part_mask, scene.surface_variation.seed)
    radiance *= compute_exposure_gain(radiance, maps.part_mask, scene.sensor)
    part_mask = scene.camera.apply_distortion(maps.part_mask.view(np.uint8)) > 0
    return scene.camera.apply_distortion(radiance), part_mask


@dataclass(frozen=True)
class RenderGenerator:
    """A `SampleGenerator` that renders a recipe."""

    recipe: Recipe
    renderer: Renderer
    device: str = "cpu"
    save_blend: bool = False  # Whether each sample includes its scene as a .blend file.

    def generate(self, index: int) -> Sample:
        """Render and label sample `index`, which depends only on the recipe, the renderer and `index`."""
        scene = sample_scene(self.recipe, index)
        radiance, _ = render_radiance(scene, self.renderer, self.device)
        image = simulate_sensor(radiance, scene.sensor)
        labelled_image, scratches = compute_labels(scene, image, self.recipe.labels)
        metadata = SampleMetadata(
            source="render",
            seed=self.recipe.seed,
            finish=scene.finish.name,
            rig=scene.rig.name,
            view=dict(scene.view),
            scratches=scratches,
        )
        session = get_blender_session(self.device)
        attachments = {}
        if self.save_blend:
            attachments[BLEND_PATH_PATTERN.format(format_sample_stem(index))] = session.export_blend_file()
        return Sample(labelled_image, metadata, session.device, attachments)
