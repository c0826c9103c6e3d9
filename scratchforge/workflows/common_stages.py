"""Cached stages that `auto`, `study` and `demo` share."""

from functools import partial
from pathlib import Path

from scratchforge.data import Dataset, DatasetItem, open_dataset
from scratchforge.data.mask_files import encode_upright_mask
from scratchforge.data.parallel import map_items
from scratchforge.evaluate.calibration.poses import VIEWS_FILENAME, read_poses
from scratchforge.runtime.files import write_bytes, write_document
from scratchforge.textures import ScratchStatistics, fit
from scratchforge.workflows.cache_keys import hash_photos
from scratchforge.workflows.stage_cache import Stage, StageCache

STATISTICS_FILENAME = "scratches.json"


def copy_subset(cache: StageCache, dataset: Dataset, items: list[DatasetItem], bit_depth: int | None = None) -> Dataset:
    """Copy `items` of `dataset`, and their poses, into the `images/` and `masks/` layout.

    Args:
        cache: The cache that stores the copy.
        dataset: The source dataset, in any layout.
        items: The items of `dataset` to copy.
        bit_depth: The result of `choose_camera_bit_depth`. Inference from `items` alone could underestimate it.

    Returns:
        The copied dataset. Its directory name is a hash of the images, labels, poses and bit depth.

    Raises:
        InputError: An image, a label or `views.json` is invalid.
    """
    stems = {item.stem for item in items}
    all_poses = read_poses(dataset.directory)
    poses = {stem: pose.to_dict(exclude_unset=True) for stem, pose in all_poses.items() if stem in stems}

    def copy_items(directory: Path) -> None:
        map_items(items, partial(_copy_item, directory=directory), "Copying photographs")
        write_document(directory / VIEWS_FILENAME, poses)

    inputs = [hash_photos(items, bit_depth), poses]
    label = f"Copying {len(items)} photographs"
    stage_output = cache.run_stage(Stage.COPY_SUBSET, inputs, copy_items, result_type=type(None), label=label)
    return open_dataset(stage_output.directory, bit_depth=bit_depth)


def fit_scratch_statistics(cache: StageCache, dataset: Dataset) -> ScratchStatistics:
    """Fit the scratch distribution to a dataset.

    Args:
        cache: The cache that stores the result.
        dataset: The output of an earlier stage in `cache`.

    Returns:
        The fitted distribution.

    Raises:
        InputError: The dataset's masks contain no scratches.
    """
    stage_output = cache.run_stage(
        Stage.FIT_STATISTICS,
        dataset.directory.name,
        lambda directory: fit(dataset, directory / STATISTICS_FILENAME),
        result_type=ScratchStatistics,
        label="Fitting the scratch distribution",
    )
    return stage_output.result


def _copy_item(item: DatasetItem, directory: Path) -> None:
    labelled = item.load()
    mask_filename = f"{item.stem}.png"
    write_bytes(directory / "images" / item.name, item.image.read_bytes())
    write_bytes(directory / "masks" / mask_filename, encode_upright_mask(labelled.mask))
    if labelled.ignore is not None:
        write_bytes(directory / "ignore" / mask_filename, encode_upright_mask(labelled.ignore))
