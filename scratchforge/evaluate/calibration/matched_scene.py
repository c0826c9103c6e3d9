"""Matched scenes, which have a photograph's view and scratches, so that finishes can be compared with it."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d

from scratchforge.data import LabelledImage
from scratchforge.data.images import to_greyscale
from scratchforge.evaluate.calibration.poses import VIEWS_FILENAME, create_frontal_camera
from scratchforge.evaluate.calibration.preview import render_preview, render_preview_radiance
from scratchforge.evaluate.calibration.references import Reference
from scratchforge.evaluate.calibration.registration import register_camera
from scratchforge.measure import MIN_DEFECT_AREA_PX, find_regions, measure_region
from scratchforge.measure.texture import estimate_grain_direction
from scratchforge.render.geometry_buffer import GeometryBuffer
from scratchforge.render.sensor_model import encode_gamma
from scratchforge.runtime.errors import InputError
from scratchforge.runtime.rng import MidpointGenerator
from scratchforge.scenes import Camera, Recipe, Scene, sample_scene
from scratchforge.scenes.grooves import Groove
from scratchforge.scenes.lights import Light
from scratchforge.scenes.scene import compute_grain_axes
from scratchforge.textures.defects.scratch import Scratch, Style

_MIN_VISIBLE_PART_PX = 1000
_MIN_SILHOUETTE_FRACTION = 0.002  # With fewer silhouette pixels in the image, the pose is not refined.
_CENTRE_LINE_SMOOTHING_PX = 1.5
_MIN_ON_PART_FRACTION = 0.7  # Minimum fraction of a labelled scratch's centre line that lies on the part.
_MIN_GROOVE_POINTS = 3
_MAX_LINE_WIDTH_PX = 12  # A wider scratch is rendered as a scuff.
_GRAIN_ANGLE_STEPS = 91
_EPSILON = 1e-9


@dataclass
class MatchedScene:
    """A photograph and a scene that reproduces it.

    Attributes:
        photograph: The reference image and its labels.
        scene: The scene. Its part, camera and grooves must not change, because `geometry` is cached.
        is_aligned: Whether the camera pose is known. Without a pose, only the texture can be compared.
        is_cropped: Whether `photograph` and the camera of `scene` were centre-cropped.
    """

    photograph: LabelledImage
    scene: Scene
    is_aligned: bool
    is_cropped: bool = False

    @cached_property
    def geometry(self) -> GeometryBuffer:
        return GeometryBuffer(self.scene)

    @cached_property
    def grey_photograph(self) -> np.ndarray:
        return to_greyscale(self.photograph.image)

    @cached_property
    def part_mask(self) -> np.ndarray:
        """The pixels of the render that show the part, without its silhouette."""
        interior_mask = self.geometry.part_mask & ~self.geometry.edge_mask
        return self.scene.camera.apply_distortion(interior_mask.view(np.uint8)) > 0

    @cached_property
    def defect_free_mask(self) -> np.ndarray:
        """The pixels of the photograph that show defect-free surface."""
        _, mask, ignore = self.photograph
        unlabelled_mask = ~mask if ignore is None else ~(mask | ignore)
        return unlabelled_mask & self.part_mask if self.is_aligned else unlabelled_mask

    @property
    def render_texture_mask(self) -> np.ndarray:
        """The pixels of the render on which its texture is measured."""
        return self.defect_free_mask if self.is_aligned else self.part_mask


def build_matched_scene(reference: Reference) -> MatchedScene:
    """Build the scene that matches a reference.

    Settings take the midpoint of the recipe's ranges. The exposure, grain direction and rig are estimated from the
    photograph.

    Raises:
        InputError: The photograph or its labels are not aligned with the part.
    """
    photograph, image_path = reference.item.load(), reference.item.image
    if reference.source_recipe:
        source_scene = sample_scene(reference.source_recipe, reference.item.metadata["index"])
        return MatchedScene(photograph, source_scene, is_aligned=True)
    recipe = reference.recipe
    scene = _build_midpoint_scene(recipe, photograph)
    camera = _estimate_camera(reference, photograph, scene)
    if camera is not None:
        scene = replace(scene, camera=camera)
        scene = replace(scene, grooves=_project_labelled_scratches(photograph, scene, recipe, image_path))
    matched_scene = MatchedScene(photograph, scene, is_aligned=camera is not None)
    if reference.crop_px:
        matched_scene = _crop_to_centre(matched_scene, reference.crop_px)
    matched_scene.scene = _match_appearance(matched_scene, recipe)
    return matched_scene


def create_midpoint_rig(recipe: Recipe, rig_name: str) -> Light:
    """Return the named rig at the midpoint of the recipe's lighting ranges."""
    return recipe.lights.replace(rigs=[rig_name]).sample(MidpointGenerator())


def _build_midpoint_scene(recipe: Recipe, photograph: LabelledImage) -> Scene:
    """Return a scene of the photograph's size and channel count, without defects or distractors."""
    height, width, channel_count = photograph.image.shape
    blade_midpoints = {name: sum(bounds) / 2 for name, bounds in recipe.blade}
    resized_recipe = recipe.replace(size=(width, height), view={"whole_share": 0}, blade=blade_midpoints)
    scene = sample_scene(resized_recipe, 0)
    return replace(
        scene,
        rig=recipe.lights.sample(MidpointGenerator()),
        sensor=replace(recipe.sensor.sample(MidpointGenerator()), mono=channel_count == 1, bits=8),
        surface_variation=replace(scene.surface_variation, stain=0, dust=0),
        grooves=[],
        machining_marks=[],
    )


def _estimate_camera(reference: Reference, photograph: LabelledImage, scene: Scene) -> Camera | None:
    """Return the photograph's camera, or None for a curved part without a pose."""
    camera_config, image_path = reference.recipe.view, reference.item.image
    image_size = photograph.mask.shape[1], photograph.mask.shape[0]
    if reference.pose:
        camera = reference.pose.create_camera(camera_config, scene.part, image_size, image_path)
        return _refine_camera(MatchedScene(photograph, replace(scene, camera=camera), is_aligned=True), image_path)
    if scene.part.flat_face_normal is not None:
        return create_frontal_camera(camera_config, scene.part, image_size)
    return None


def _refine_camera(matched_scene: MatchedScene, image_path: Path) -> Camera:
    """Return the scene's camera registered to the photograph, or the unchanged camera if no silhouette is visible."""
    scene, geometry = matched_scene.scene, matched_scene.geometry
    if matched_scene.part_mask.sum() < _MIN_VISIBLE_PART_PX:
        raise InputError(
            f"{image_path}: is not aligned with the part at its pose in {VIEWS_FILENAME} (the part is out of view)"
        )
    if geometry.edge_mask.mean() < _MIN_SILHOUETTE_FRACTION:
        return scene.camera
    untextured_finish = scene.finish.model_copy(update={"relief": 0, "mottle": 0})
    radiance = render_preview_radiance(replace(scene, finish=untextured_finish), geometry)
    return register_camera(
        scene.camera,
        preview=to_greyscale(encode_gamma(radiance)),
        silhouette_mask=scene.camera.apply_distortion(geometry.edge_mask.view(np.uint8)) > 0,
        photograph=matched_scene.grey_photograph,
        image_path=image_path,
    )


def _project_labelled_scratches(
    photograph: LabelledImage, scene: Scene, recipe: Recipe, image_path: Path
) -> list[Groove]:
    """Return a groove on the part for each labelled scratch, with its measured width and contrast."""
    grey_image = to_greyscale(photograph.image)
    grooves = []
    for region in find_regions(photograph.mask, MIN_DEFECT_AREA_PX):
        centre_line_xy = (region.centre_line + region.top_left)[:, ::-1].astype(float)
        path_px = gaussian_filter1d(centre_line_xy, _CENTRE_LINE_SMOOTHING_PX, axis=0, mode="nearest")
        hits = scene.part.cast_rays(*scene.camera.generate_rays(path_px))
        if hits.is_hit.mean() < _MIN_ON_PART_FRACTION:
            raise InputError(f"{image_path}: is not aligned with the part (a labelled scratch lies outside the part)")
        if hits.is_hit.sum() < _MIN_GROOVE_POINTS:
            continue
        points_mm, normals = hits.points[hits.is_hit], hits.normals[hits.is_hit]
        mm_per_px = float(np.median(scene.camera.compute_mm_per_px(points_mm)))
        properties = measure_region(region, grey_image, photograph.mask)
        style: Style = "scuff" if properties.width_px > _MAX_LINE_WIDTH_PX else "straight"
        contrast = properties.contrast.intensity_difference
        scratch = Scratch(path_px, properties.width_px, contrast, 1, style, edge_level=recipe.scratches.edge_level)
        _, parameters = recipe.grooves.sample_groove(scratch, mm_per_px, MidpointGenerator())
        grooves.append(Groove.from_surface_points(scratch, parameters, points_mm, normals, mm_per_px))
    return grooves


def _crop_to_centre(matched_scene: MatchedScene, side_px: int) -> MatchedScene:
    """Crop the photograph and the camera symmetrically to approximately `side_px`, and set the vignette to 0."""
    height, width = matched_scene.photograph.mask.shape
    left, top = max(0, width - side_px) // 2, max(0, height - side_px) // 2
    if not left and not top:
        return matched_scene
    window = np.s_[top : height - top, left : width - left]
    image, mask, ignore = matched_scene.photograph
    photograph = LabelledImage(image[window].copy(), mask[window].copy(), None if ignore is None else ignore[window])
    scene = matched_scene.scene
    scene = replace(scene, camera=scene.camera.crop(left, top), sensor=replace(scene.sensor, vignette=0))
    return MatchedScene(photograph, scene, matched_scene.is_aligned, is_cropped=True)


def _match_appearance(matched_scene: MatchedScene, recipe: Recipe) -> Scene:
    """Return the scene with the photograph's grain direction and mean intensity, and the rig with the lowest MSE."""
    scene = matched_scene.scene
    metering_mask = matched_scene.part_mask if matched_scene.is_aligned else matched_scene.defect_free_mask
    mean_intensity = max(1.0, float(matched_scene.grey_photograph[metering_mask].mean()))
    surface_variation = replace(scene.surface_variation, grain_deg=_estimate_grain_angle(matched_scene, recipe))
    scene = replace(scene, surface_variation=surface_variation, sensor=replace(scene.sensor, level=mean_intensity))
    if not matched_scene.is_aligned or len(recipe.lights.rigs) == 1:
        return scene

    def compute_mean_squared_error(candidate: Scene) -> float:
        preview = to_greyscale(render_preview(candidate, matched_scene.geometry))
        return float(np.square(preview - matched_scene.grey_photograph).mean())

    candidates = [replace(scene, rig=create_midpoint_rig(recipe, rig_name)) for rig_name in recipe.lights.rigs]
    return min(candidates, key=compute_mean_squared_error)


def _estimate_grain_angle(matched_scene: MatchedScene, recipe: Recipe) -> float:
    """Return the `grain_deg` within the recipe's range whose projection is closest to the photograph's grain."""
    image_direction = estimate_grain_direction(matched_scene.grey_photograph, matched_scene.defect_free_mask)
    hits = matched_scene.geometry.hits
    normal_axis_indices = np.abs(hits.normals[hits.is_hit]).argmax(axis=1)
    dominant_axis_index = np.bincount(normal_axis_indices).argmax()
    image_axes = matched_scene.scene.camera.axes[:2]

    def compute_cosine_similarity(grain_deg: float) -> float:
        projected_direction = image_axes @ compute_grain_axes(grain_deg)[dominant_axis_index, 0]
        return abs(projected_direction @ image_direction) / (np.linalg.norm(projected_direction) + _EPSILON)

    return max(np.linspace(*recipe.blemishes.grain_deg, _GRAIN_ANGLE_STEPS), key=compute_cosine_similarity)
