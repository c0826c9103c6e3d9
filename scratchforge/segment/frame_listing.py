"""The frames under the input of `predict`: every page of every image file, except label images."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from scratchforge.data.dataset import list_labelled_images
from scratchforge.data.images import IMAGE_FORMAT_NAMES, IMAGE_SUFFIXES, list_pages
from scratchforge.data.pairing import normalize_stem
from scratchforge.data.types import DatasetItem
from scratchforge.runtime.errors import InputError, raise_input_errors
from scratchforge.runtime.log import logger
from scratchforge.segment.prediction_files import PredictionManifest

# Image formats that have no decoder. These files are reported as errors, whereas non-image files are ignored.
_UNSUPPORTED_SUFFIXES = (
    *(".heic", ".heif", ".jxl", ".jxr", ".j2k", ".jpx", ".exr", ".hdr", ".pfm", ".pam", ".tga", ".pcx", ".dib"),
    *(".psd", ".xcf", ".qoi", ".dcm", ".fit", ".fits", ".btf", ".apng", ".mpo", ".ras", ".sgi", ".czi", ".nd2"),
    *(".raw", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2", ".pef"),
)
_FRAME_SUFFIXES = (*IMAGE_SUFFIXES, *_UNSUPPORTED_SUFFIXES)


@dataclass(frozen=True)
class Frame:
    """One page of an image file."""

    item: DatasetItem
    name: str  # The name in the tables: "line2/b.png", or "e.tif[2]" for the second page of a file.
    stem: str  # The stem of the output files: "line2/b" or "e_page2".
    page_index: int = 0
    error: str | None = None  # The read error, if one is known before decoding.


def list_frames(source: Path) -> tuple[list[Frame], list[Path]]:
    """List the frames to inspect.

    Hidden files and directories, and the output directories of `predict`, are not searched.

    Args:
        source: An image file, a directory tree of images, or a labelled dataset.

    Returns:
        The frames, with unique stems; and, for a labelled dataset, the image files under `source` that are not
        its labels and lie outside its image directories.

    Raises:
        InputError: If `source` is missing or has no image, a directory cannot be listed, or two frames have the
            same stem.
    """
    if not source.exists():
        raise InputError(f"{source}: no such file or directory")
    if source.is_file():
        file_frames, skipped_paths = [Frame(DatasetItem(source, None), source.name, source.stem)], list[Path]()
    else:
        file_frames, skipped_paths = _list_directory_frames(source)
    if not file_frames:
        raise InputError(f"{source}: contains no {IMAGE_FORMAT_NAMES} images")
    frames = [page_frame for frame in _disambiguate_stems(file_frames) for page_frame in _expand_pages(frame)]
    _require_unique_stems(frames)
    return frames, skipped_paths


def _raise_listing_error(error: OSError) -> None:
    raise InputError(f"{error.filename}: cannot be listed: {error.strerror}") from error


def _walk_image_files(source: Path) -> Iterator[Path]:
    visited_directories = set()
    for directory_name, subdirectory_names, file_names in os.walk(
        source, onerror=_raise_listing_error, followlinks=True
    ):
        directory = Path(directory_name)
        is_previous_output = directory != source and PredictionManifest.is_output_directory(directory)
        if is_previous_output or directory.resolve() in visited_directories:
            subdirectory_names.clear()
            continue
        visited_directories.add(directory.resolve())
        subdirectory_names[:] = sorted(name for name in subdirectory_names if not name.startswith("."))
        for name in sorted(file_names):
            if name.lower().endswith(_FRAME_SUFFIXES) and not name.startswith("."):
                yield directory / name


def _create_frame(path: Path, source: Path) -> Frame:
    """Return the frame of `path`, named by its path relative to `source/images` if possible, or else to `source`."""
    root = source / "images" if path.is_relative_to(source / "images") else source
    relative_path = path.relative_to(root)
    return Frame(DatasetItem(path, None), relative_path.as_posix(), relative_path.with_suffix("").as_posix())


def _list_directory_frames(source: Path) -> tuple[list[Frame], list[Path]]:
    paths = list(_walk_image_files(source))
    items = list_labelled_images(source)
    if not items:
        return [_create_frame(path, source) for path in paths], []
    # Each frame is named after its dataset item, because `evaluate` looks up masks by that name.
    frames = [Frame(item, item.name, item.stem) for item in items]
    dataset_paths = {path.resolve() for item in items for path in item.files}
    image_directories = {directory.resolve() for directory in {item.image.parent for item in items}}
    if label_count := len(dataset_paths) - len(items):
        logger.info(f"{source} is a labelled dataset; its {label_count} label files are not inspected")
    skipped_paths = []
    for path in paths:
        if path.resolve() in dataset_paths:
            continue
        if image_directories.isdisjoint(path.resolve().parents):
            skipped_paths.append(path)
        else:
            frames.append(_create_frame(path, source))
    return frames, skipped_paths


def _disambiguate_stems(frames: list[Frame]) -> list[Frame]:
    """Append the file suffix to colliding stems in `frames`, so that a.png and a.webp become a_png and a_webp."""
    stem_counts = Counter(normalize_stem(frame.stem) for frame in frames)
    return [
        replace(frame, stem=f"{frame.stem}_{frame.item.image.suffix.removeprefix('.')}")
        if stem_counts[normalize_stem(frame.stem)] > 1
        else frame
        for frame in frames
    ]


def _expand_pages(frame: Frame) -> list[Frame]:
    path = frame.item.image
    if path.suffix.lower() in _UNSUPPORTED_SUFFIXES:
        return [replace(frame, error=f"{path}: unsupported image format; convert it to PNG or TIFF")]
    try:
        page_indices = list_pages(path)
    except InputError as error:
        return [replace(frame, error=str(error))]
    if len(page_indices) == 1:
        return [replace(frame, page_index=page_indices[0])]
    return [
        replace(
            frame, name=f"{frame.name}[{page_number}]", stem=f"{frame.stem}_page{page_number}", page_index=page_index
        )
        for page_number, page_index in enumerate(page_indices, 1)
    ]


def _require_unique_stems(frames: list[Frame]) -> None:
    frames_by_stem: dict[str, Frame] = {}
    errors = []
    for frame in frames:
        first_frame = frames_by_stem.setdefault(normalize_stem(frame.stem), frame)
        if first_frame is not frame:
            errors.append(f"{frame.item.image}: has the same output stem as {first_frame.item.image}; rename one")
    raise_input_errors(errors)
