"""Selection of the reference photographs for grading and calibration."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scratchforge.data import Dataset, DatasetItem, map_images
from scratchforge.data.metadata import METADATA_FILENAME, DatasetManifest
from scratchforge.evaluate.calibration.poses import VIEWS_FILENAME, Pose, read_poses
from scratchforge.runtime.config import MAX_SIDE_PX
from scratchforge.runtime.errors import InputError
from scratchforge.scenes import Recipe

_MIN_SIDE_PX = 64


@dataclass(frozen=True)
class Reference:
    """The inputs from which a worker process builds one matched scene.

    Attributes:
        item: The photograph and its labels.
        recipe: The recipe that defines the part, lights and sensor.
        pose: The camera pose, if it is known.
        source_recipe: For a simulated reference, the recipe that rendered it, which reproduces its scene exactly.
        crop_px: If set, a larger photograph is centre-cropped to approximately this side length.
    """

    item: DatasetItem
    recipe: Recipe
    pose: Pose | None = None
    source_recipe: Recipe | None = None
    crop_px: int | None = None


def select_references(
    dataset: Dataset, recipe: Recipe, *, max_count: int, use_source_scenes: bool, crop_px: int | None = None
) -> list[Reference]:
    """Select evenly spaced images of a dataset. If any image has a pose, only those with a pose are considered.

    Args:
        dataset: Labelled photographs, or a rendered dataset that simulates them.
        recipe: The recipe that is matched to the images of `dataset`.
        max_count: The maximum number of references.
        use_source_scenes: For a rendered dataset, whether to reuse its scenes or only its camera poses.
        crop_px: The side of the centre crop of each reference, or None for no crop.

    Raises:
        InputError: views.json is invalid, an image is too small or too large, or the renders show another part.
    """
    poses = read_poses(dataset.directory)
    if unknown_stems := poses.keys() - {item.stem for item in dataset.items}:
        views_path = dataset.directory / VIEWS_FILENAME
        raise InputError(f"{views_path}: the key {min(unknown_stems)!r} matches no image of the dataset")
    source_recipe = None
    if not poses and dataset.description.get("source") == "render":
        poses = _get_rendered_poses(dataset)
        if poses and use_source_scenes:
            source_recipe = _parse_source_recipe(dataset, expected_part=recipe.part)
    eligible_items = [item for item in dataset.items if item.stem in poses] or dataset.items
    indices = np.linspace(0, len(eligible_items) - 1, min(max_count, len(eligible_items))).astype(int)
    items = [eligible_items[index] for index in indices]
    _validate_image_sizes(items)
    return [Reference(item, recipe, poses.get(item.stem), source_recipe, crop_px) for item in items]


def _get_rendered_poses(dataset: Dataset) -> dict[str, Pose]:
    """Return the poses in a rendered dataset's metadata, keyed by stem. Items without `view` metadata are omitted."""
    metadata_path = dataset.directory / METADATA_FILENAME
    rendered_items = [item for item in dataset.items if "view" in item.metadata]
    return {item.stem: Pose.from_view(item.metadata["view"], metadata_path) for item in rendered_items}


def _parse_source_recipe(dataset: Dataset, expected_part: str | Path) -> Recipe:
    recipe = Recipe.parse(dataset.description["recipe"], dataset.directory / DatasetManifest.FILENAME)
    if recipe.part != expected_part:
        raise InputError(f"{dataset.directory}: the references show the part {recipe.part}; expected {expected_part}")
    return recipe


def _validate_image_sizes(items: list[DatasetItem]) -> None:
    shapes = map_images(items, lambda labelled: labelled.mask.shape)
    for item, (height, width) in zip(items, shapes, strict=True):
        if min(height, width) < _MIN_SIDE_PX or max(height, width) > MAX_SIDE_PX:
            raise InputError(
                f"{item.image}: is {width}×{height}; a reference must have sides of {_MIN_SIDE_PX} to {MAX_SIDE_PX} px"
            )
