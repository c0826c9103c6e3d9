"""The scene of one frame, sampled from a recipe."""

from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from trimesh.util import unitize

from scratchforge.runtime.rng import RandomStream, create_rng, sample_integer, sample_uniform
from scratchforge.scenes.camera_sampling import sample_camera
from scratchforge.scenes.cameras import Camera, CameraMetadata
from scratchforge.scenes.grooves import Groove, GrooveConfig
from scratchforge.scenes.lights import Light
from scratchforge.scenes.parts import Part, load_part
from scratchforge.scenes.recipe import Recipe
from scratchforge.scenes.sensor import SensorParameters
from scratchforge.textures import Finish, Scratch, ScratchStatistics
from scratchforge.textures.defects.distribution import ScratchMeasurement
from scratchforge.textures.materials.patterns import TILE_SIZE

# Shallow scratches are sampled before rendering, so the surface's 8-bit standard deviation is a fixed estimate.
_ASSUMED_SURFACE_STD = 5.0

_MARK_STATISTICS = ScratchStatistics(styles=("tapered",), variation=(0.2, 0.5), wander_px=(0, 0.1))
_MARK_GROOVE_CONFIG = GrooveConfig(depth_ratio=(0.01, 0.05), lips=(0, 0), roughness=(0, 0))
_MARK_WIDTH_RANGE_PX = (1.5, 5)
_MARK_LENGTH_FRACTION_RANGE = (0.1, 0.9)  # Relative to the frame's shorter side.
_MARK_CONTRAST_SIGNS = (-1, 1, 1)  # Two thirds of the marks are bright.
_MARK_DIRECTION_STD_DEG = 0.5

_ANCHOR_FRACTION_RANGE = (0.08, 0.92)  # Position of a groove's anchor, relative to the frame's size.
_BASE_ANCHOR_COUNT = 64
_ANCHORS_PER_SCRATCH = 16
_MIN_ANCHOR_FACING_COSINE = 0.35
_MAX_PLACEMENT_ATTEMPTS = 4
# A groove clipped by an edge is accepted if it keeps this fraction of its length, or is long relative to its width.
_MIN_LENGTH_FRACTION = 0.7
_MIN_LENGTH_TO_WIDTH_RATIO = 3
_MIN_LENGTH_MARGIN_PX = 12

_TANGENT_AXIS_INDICES = [[1, 2], [0, 2], [0, 1]]  # The two coordinate axes perpendicular to x, y and z.


class ViewMetadata(CameraMetadata):
    """The `view` entry of a sample in metadata.jsonl."""

    index: int  # Shared by the samples of one view in a sweep.
    whole: bool  # Whether the frame shows the whole part.


@dataclass(frozen=True)
class SurfaceVariation:
    """The placement of the finish on one specimen, and its contamination."""

    tile_mm: float  # Side of a pattern tile, unless the finish sets its own.
    grain_deg: float
    stain: float  # Maximum fraction by which a stain darkens the surface.
    dust: int  # Number of dust particles.
    seed: int


@dataclass(frozen=True, eq=False)
class Scene:
    """All inputs of one rendered frame."""

    part: Part
    camera: Camera
    rig: Light
    finish: Finish
    surface_variation: SurfaceVariation
    sensor: SensorParameters
    grooves: list[Groove]
    machining_marks: list[Groove]  # Rendered like grooves, but never labelled.
    view: ViewMetadata
    backdrop_image: Path | None = None


def sample_scene(recipe: Recipe, index: int) -> Scene:
    """Sample the scene of one frame.

    Args:
        recipe: The recipe.
        index: The sample's index. In a sweep, consecutive indices share a view and differ only in the finish.

    Returns:
        A scene that depends only on `recipe` and `index`.

    Raises:
        InputError: If the recipe's mesh file is invalid.
    """
    finishes = recipe.all_finishes
    view_index = index // len(finishes) if recipe.sweep else index
    create_stream = partial(create_rng, recipe.seed, view_index)

    part = _sample_part(recipe, create_stream(RandomStream.PART))
    camera, shows_whole_part = sample_camera(recipe.view, part, recipe.size, create_stream(RandomStream.CAMERA))
    variation = _sample_surface_variation(recipe, part, create_stream(RandomStream.SURFACE_VARIATION))
    marks_rng = create_stream(RandomStream.MACHINING_MARKS)
    return Scene(
        part=part,
        camera=camera,
        rig=recipe.lights.sample(create_stream(RandomStream.LIGHTING)),
        finish=finishes[index % len(finishes)],
        surface_variation=variation,
        sensor=recipe.sensor.sample(create_stream(RandomStream.SENSOR)),
        grooves=_sample_grooves(recipe, part, camera, create_stream(RandomStream.SCRATCHES)),
        machining_marks=sample_machining_marks(recipe, part, camera, variation.grain_deg, marks_rng),
        view={"index": view_index, "whole": shows_whole_part, **camera.to_dict()},
        backdrop_image=_sample_backdrop_image(recipe, create_stream(RandomStream.BACKDROP)),
    )


def sample_machining_marks(
    recipe: Recipe, part: Part, camera: Camera, grain_deg: float, rng: np.random.Generator
) -> list[Groove]:
    """Sample faint, unlabelled grooves parallel to the grain.

    Args:
        recipe: The recipe, whose `blemishes` table sets the count and the contrast.
        part: The part.
        camera: The camera in whose view the marks are positioned.
        grain_deg: Direction of the grain on the part.
        rng: Random number generator.

    Returns:
        The marks whose projection onto the part succeeded.
    """
    measurements = [
        ScratchMeasurement(
            width_px=rng.uniform(*_MARK_WIDTH_RANGE_PX),
            length_px=rng.uniform(*_MARK_LENGTH_FRACTION_RANGE) * min(camera.size),
            contrast=sample_uniform(rng, recipe.blemishes.mark_contrast) * rng.choice(_MARK_CONTRAST_SIGNS),
            direction_deg=rng.normal(0, _MARK_DIRECTION_STD_DEG),
        )
        for _ in range(sample_integer(rng, recipe.blemishes.marks))
    ]
    scratches = [_MARK_STATISTICS.sample_scratch(measurement, rng) for measurement in measurements]
    return _project_scratches(scratches, _MARK_GROOVE_CONFIG, part, camera, rng, grain_deg)


def compute_grain_axes(grain_deg: float) -> np.ndarray:
    """Compute the texture axes of a triplanar mapping.

    Args:
        grain_deg: Direction of the grain within each projection plane.

    Returns:
        A (3, 2, 3) float32 array: for surfaces whose normal is closest to x, y and z, the unit vectors along and
        across the grain.
    """
    cosine = np.cos(np.radians(grain_deg))
    sine = np.sin(np.radians(grain_deg))
    plane_axes = np.eye(3)[_TANGENT_AXIS_INDICES]
    return (np.array([[cosine, sine], [sine, -cosine]]) @ plane_axes).astype(np.float32)


def compute_surface_axes(normal: np.ndarray, reference_direction: np.ndarray) -> np.ndarray:
    """Compute the `axes` argument of `Groove.project_onto_part`.

    Args:
        normal: (3,) outward unit normal of the surface.
        reference_direction: (3,) direction whose projection onto the surface is the first axis.

    Returns:
        A (3, 3) matrix whose rows are two unit tangents and the inward normal.
    """
    tangent = unitize(reference_direction - (reference_direction @ normal) * normal)
    return np.array([tangent, np.cross(-normal, tangent), -normal])


def _sample_part(recipe: Recipe, rng: np.random.Generator) -> Part:
    """Load `recipe.part`. For the built-in blade, sample the shape from `recipe.blade`."""
    if recipe.part != "blade":
        return load_part(recipe.part, recipe.part_size_mm)
    ranges = recipe.blade.twist_deg, recipe.blade.camber, recipe.blade.taper
    blade_shape = tuple(sample_uniform(rng, bounds) for bounds in ranges)
    return load_part(recipe.part, recipe.part_size_mm, blade_shape)


def _sample_surface_variation(recipe: Recipe, part: Part, rng: np.random.Generator) -> SurfaceVariation:
    """Sample the grain direction and contamination. One texel matches a pixel of the smallest field of view."""
    min_field_mm, _ = recipe.view.get_field_range_mm(part)
    return SurfaceVariation(
        tile_mm=TILE_SIZE * min_field_mm / max(recipe.size),
        grain_deg=sample_uniform(rng, recipe.blemishes.grain_deg),
        stain=sample_uniform(rng, recipe.blemishes.stain),
        dust=sample_integer(rng, recipe.blemishes.dust),
        seed=int(rng.integers(1 << 31)),
    )


def _sample_backdrop_image(recipe: Recipe, rng: np.random.Generator) -> Path | None:
    """Return a random path from `recipe.lights.backdrop_files`, or None if that list is empty."""
    paths = recipe.lights.backdrop_files
    return paths[rng.integers(len(paths))] if paths else None


def _sample_grooves(recipe: Recipe, part: Part, camera: Camera, rng: np.random.Generator) -> list[Groove]:
    """Sample the labelled grooves of a frame. Return an empty list with probability `recipe.clean_share`."""
    if rng.random() < recipe.clean_share:
        return []
    scratches = recipe.scratches.sample(rng, camera.size, _ASSUMED_SURFACE_STD)
    return _project_scratches(scratches, recipe.grooves, part, camera, rng)


def _project_scratches(
    scratches: list[Scratch],
    config: GrooveConfig,
    part: Part,
    camera: Camera,
    rng: np.random.Generator,
    grain_deg: float | None = None,
) -> list[Groove]:
    """Project each of `scratches` onto a random visible point of `part`.

    A scratch is discarded if the length that remains within the edges of the part is below the minimum.
    A scratch's direction is relative to the grain if `grain_deg` is given, and otherwise to the frame's x axis.
    """
    anchor_count = _BASE_ANCHOR_COUNT + _ANCHORS_PER_SCRATCH * len(scratches)
    anchor_pixels = rng.uniform(*_ANCHOR_FRACTION_RANGE, (anchor_count, 2)) * camera.size
    hits = part.cast_rays(*camera.generate_rays(anchor_pixels))
    is_facing = hits.normals @ camera.axes[2] < -_MIN_ANCHOR_FACING_COSINE
    unused_hit_indices = iter(np.flatnonzero(hits.is_hit & is_facing))
    grooves = []
    for scratch in scratches:
        for hit_index in islice(unused_hit_indices, _MAX_PLACEMENT_ATTEMPTS):
            anchor_mm = hits.points[hit_index].astype(float)
            normal = hits.normals[hit_index].astype(float)
            if grain_deg is None:
                reference_direction = camera.axes[0]
            else:
                reference_direction = compute_grain_axes(grain_deg)[np.abs(normal).argmax(), 0]
            axes = compute_surface_axes(normal, reference_direction)
            mm_per_px = float(camera.compute_mm_per_px(anchor_mm))
            resized_scratch, parameters = config.sample_groove(scratch, mm_per_px, rng)
            groove = Groove.project_onto_part(resized_scratch, parameters, part, anchor_mm, axes, mm_per_px)
            if groove and groove.scratch.length_px >= _compute_min_length_px(resized_scratch):
                grooves.append(groove)
                break
    return grooves


def _compute_min_length_px(scratch: Scratch) -> float:
    """Return the shortest length to which edges may clip `scratch`."""
    elongated_length_px = _MIN_LENGTH_TO_WIDTH_RATIO * scratch.width_px + _MIN_LENGTH_MARGIN_PX
    return min(_MIN_LENGTH_FRACTION * scratch.length_px, elongated_length_px)
