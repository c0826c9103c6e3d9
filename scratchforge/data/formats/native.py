"""Scratchforge's own datasets: images/, masks/, ignore/, metadata.jsonl and dataset.json."""

from collections.abc import Collection, Mapping
from pathlib import Path

from scratchforge.data.bit_depth import MAX_BIT_DEPTH
from scratchforge.data.images import IMAGE_SUFFIXES
from scratchforge.data.metadata import METADATA_FILENAME, DatasetManifest, MetadataRecord, is_sample_stem, read_metadata
from scratchforge.data.pairing import create_directory_cache, list_file_names, walk_files
from scratchforge.data.types import DatasetItem


def is_native_dataset(directory: Path) -> bool:
    """Return whether a generator wrote `directory`. A dataset.json from another tool is ignored."""
    if not (directory / DatasetManifest.FILENAME).is_file():
        return False
    return (directory / METADATA_FILENAME).is_file() or DatasetManifest.exists_in(directory)


def read_native_items(directory: Path, errors: list[str]) -> tuple[list[DatasetItem], list[DatasetItem]]:
    """Return the generated samples, and the labelled images that a user added. No image or mask is opened."""
    records = read_metadata(directory)
    image_directory, mask_directory, ignore_directory = (directory / name for name in ("images", "masks", "ignore"))
    mask_names = set(list_file_names(mask_directory, IMAGE_SUFFIXES))
    ignore_names = set(list_file_names(ignore_directory, IMAGE_SUFFIXES))
    samples, other_names = [], []
    for name in list_file_names(image_directory, ("",)):
        record = records.get(f"images/{name}")
        if record and "index" in record and name in mask_names:
            ignore = ignore_directory / name if name in ignore_names else None
            sample = DatasetItem(image_directory / name, mask_directory / name, ignore, record, bit_depth=MAX_BIT_DEPTH)
            samples.append(sample)
        else:
            other_names.append(name)
    unfinished_names = _find_unfinished_names(other_names, records, mask_names)
    added_paths = [image_directory / name for name in other_names if name not in unfinished_names]
    return samples, _read_added_items(directory, added_paths, records, errors)


def _find_unfinished_names(
    names: list[str], records: Mapping[str, MetadataRecord], mask_names: Collection[str]
) -> set[str]:
    """Return the sample names in `names` that an interrupted run wrote without a metadata record.

    A killed run leaves one such sample. If there are several, samples that have a mask are treated as copies from
    another dataset and are not returned.
    """
    unrecorded_names = {
        name for name in names if is_sample_stem(name.removesuffix(".png")) and f"images/{name}" not in records
    }
    return unrecorded_names if len(unrecorded_names) == 1 else unrecorded_names.difference(mask_names)


def _read_added_items(
    directory: Path, paths: list[Path], records: Mapping[str, MetadataRecord], errors: list[str]
) -> list[DatasetItem]:
    index_directory = create_directory_cache(errors)
    items = []
    for path in paths:
        for image in [path] if path.suffix.lower() in IMAGE_SUFFIXES else walk_files(path, IMAGE_SUFFIXES):
            mask_directory = directory / "masks" / image.parent.relative_to(directory / "images")
            mask = index_directory(mask_directory).find_file(image.name)
            if mask is None:
                errors.append(f"{image}: has no mask in {mask_directory} (a clean image needs a black one)")
            items.append(DatasetItem(image, mask, metadata=records.get(image.relative_to(directory).as_posix(), {})))
    return items
