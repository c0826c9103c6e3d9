"""The Blender scene of a worker process. It is updated in place, so that Cycles keeps its data between frames."""

import os
import tempfile
from functools import partial
from pathlib import Path

import bpy
import numpy as np

from scratchforge.render.blender.data_blocks import read_rendered_image, remove_unused_data
from scratchforge.render.blender.devices import DeviceSelector
from scratchforge.render.blender.scene_objects import BackdropPlane, FrameCamera, PartObject, RayPortal, WorldLight
from scratchforge.render.blender.settings import REFERENCE_SETTINGS, CyclesSettings
from scratchforge.render.material_maps import MaterialMaps
from scratchforge.runtime.resources import get_core_count
from scratchforge.scenes import Scene

_METRES_PER_UNIT = 0.001
_MAX_BOUNCES = 3
_MAX_DIFFUSE_BOUNCES = 1
_MAX_INDIRECT_RADIANCE = 4
_MIN_ADAPTIVE_SAMPLES = 8


class BlenderSession:
    """Renders scenes with Cycles. Creating a session resets Blender, so a process can have only one."""

    def __init__(self, device: str) -> None:
        """Create an empty scene.

        Args:
            device: "auto", "cpu" or "gpu".

        Raises:
            InputError: If `device` is "gpu" and Cycles has no usable GPU.
        """
        bpy.ops.wm.read_factory_settings(use_empty=True)
        self.blender_scene = bpy.context.scene
        self._output_path = Path(tempfile.mkdtemp(), "frame.exr")
        self._configure_output()
        self._configure_integrator()
        preferences = bpy.context.preferences.addons["cycles"].preferences
        self._device_selector = DeviceSelector(preferences, self.blender_scene.cycles, device)
        self._frame_camera = FrameCamera()
        self._part_object = PartObject()
        self._world_light = WorldLight()
        self._backdrop_plane = BackdropPlane()
        self._ray_portal = RayPortal()

    @property
    def device(self) -> str:
        """A description of the device that Cycles is using."""
        return self._device_selector.description

    def load_scene(self, scene: Scene, maps: MaterialMaps) -> None:
        """Update Blender's objects to show `scene` with its material `maps`. Call this before rendering."""
        self._camera = scene.camera.undistorted
        self._frame_camera.update(self._camera, scene.part.size_mm)
        self._part_object.update(scene.part, self._camera, maps)
        self._world_light.update(scene.rig, self._camera)
        self._backdrop_plane.update(scene)
        self._ray_portal.update(self._camera)

    def render_frame(self, settings: CyclesSettings, binning: int = 1) -> np.ndarray:
        """Render the whole frame.

        Args:
            settings: Sampling and denoising settings.
            binning: Side of one output pixel, in pixels of the scene's camera.

        Returns:
            (⌈H / binning⌉, ⌈W / binning⌉, 3) float32 linear radiance.
        """
        self._frame_camera.activate(self._camera, binning)
        return self._render_active_camera(settings)

    def render_pixels(self, rows: np.ndarray, columns: np.ndarray, settings: CyclesSettings) -> np.ndarray:
        """Render a list of pixels, at a cost proportional to its length.

        Args:
            rows: (N,) row indices. Each repetition of a pixel is sampled independently.
            columns: (N,) column indices.
            settings: Sampling settings, without denoising.

        Returns:
            (N, 3) float32 linear radiance.
        """
        self._ray_portal.activate(self._camera, rows, columns)
        packed_pixels = self._render_active_camera(settings)
        return packed_pixels[::-1].reshape(-1, 3)[: len(rows)]

    def export_blend_file(self) -> bytes:
        """Return the loaded scene as a .blend file, with packed textures and the reference quality's settings."""
        self._frame_camera.activate(self._camera, binning=1)
        self._apply_settings(REFERENCE_SETTINGS)
        self._part_object.pack_textures()
        self._world_light.pack_texture()
        path = self._output_path.with_suffix(".blend")
        bpy.ops.wm.save_as_mainfile(filepath=str(path), copy=True, compress=True, relative_remap=False)
        return path.read_bytes()

    def _configure_output(self) -> None:
        """Configure Blender to write uncompressed linear float32 EXR files, without compositing."""
        self.blender_scene.unit_settings.scale_length = _METRES_PER_UNIT
        self.blender_scene.view_settings.view_transform = "Standard"
        render_settings = self.blender_scene.render
        render_settings.use_compositing = False
        render_settings.use_sequencer = False
        render_settings.filepath = str(self._output_path)
        render_settings.image_settings.file_format = "OPEN_EXR"
        render_settings.image_settings.exr_codec = "NONE"
        render_settings.image_settings.color_mode = "RGBA"
        render_settings.image_settings.color_depth = "32"

    def _configure_integrator(self) -> None:
        """Set the Cycles options that are the same for every render."""
        render_settings = self.blender_scene.render
        render_settings.engine = "CYCLES"
        render_settings.use_persistent_data = True
        render_settings.threads_mode = "FIXED"
        render_settings.threads = int(os.environ.get("OMP_NUM_THREADS", 0)) or get_core_count()
        cycles_settings = self.blender_scene.cycles
        cycles_settings.pixel_filter_type = "BOX"  # The sensor model applies the lens blur.
        cycles_settings.max_bounces = _MAX_BOUNCES
        cycles_settings.glossy_bounces = _MAX_BOUNCES
        cycles_settings.diffuse_bounces = _MAX_DIFFUSE_BOUNCES
        cycles_settings.sample_clamp_indirect = _MAX_INDIRECT_RADIANCE
        cycles_settings.adaptive_min_samples = _MIN_ADAPTIVE_SAMPLES
        cycles_settings.use_light_tree = False  # The world is the only light.
        # With persistent data, the default blue-noise pattern depends on earlier renders; Sobol sampling does not.
        cycles_settings.sampling_pattern = "TABULATED_SOBOL"

    def _apply_settings(self, settings: CyclesSettings) -> None:
        cycles_settings = self.blender_scene.cycles
        cycles_settings.samples = settings.samples
        cycles_settings.seed = settings.seed
        cycles_settings.use_adaptive_sampling = settings.noise_threshold > 0
        cycles_settings.adaptive_threshold = settings.noise_threshold
        cycles_settings.use_denoising = settings.denoising_quality is not None
        cycles_settings.denoising_quality = settings.denoising_quality or "FAST"
        cycles_settings.denoising_prefilter = settings.denoising_prefilter

    def _render_active_camera(self, settings: CyclesSettings) -> np.ndarray:
        """Render with `settings`, and return (H, W, 3) float32 linear radiance."""
        self._apply_settings(settings)
        self._device_selector.run_with_fallback(partial(bpy.ops.render.render, write_still=True))
        radiance = read_rendered_image(self._output_path)
        # Delete the file, so that a later render that writes none cannot return a stale image.
        self._output_path.unlink()
        remove_unused_data()
        return radiance
