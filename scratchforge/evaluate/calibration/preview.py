"""Preview renders, which use direct light only and need no Blender."""

import numpy as np

from scratchforge.render.direct_light import compute_direct_light
from scratchforge.render.geometry_buffer import GeometryBuffer
from scratchforge.render.material_maps import build_material_maps
from scratchforge.render.sensor_model import compute_exposure_gain, simulate_sensor
from scratchforge.scenes import Scene


def render_preview_radiance(scene: Scene, geometry: GeometryBuffer) -> np.ndarray:
    """Return the linear radiance at the sensor, shape (H, W, 3), with 1 at white."""
    radiance = compute_direct_light(scene, build_material_maps(scene, geometry))
    gain = compute_exposure_gain(radiance, geometry.part_mask, scene.sensor)
    return scene.camera.apply_distortion(radiance * gain)


def render_preview(scene: Scene, geometry: GeometryBuffer) -> np.ndarray:
    """Return the image that the scene's sensor records, shape (H, W, C), at the sensor's bit depth."""
    return simulate_sensor(render_preview_radiance(scene, geometry), scene.sensor)
