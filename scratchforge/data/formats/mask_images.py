"""A mask image for each image: in masks/, in another parallel tree, or beside the image."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from scratchforge.data.formats.base import LabelFormat, LabelSet
from scratchforge.data.formats.tree import FileTree, format_paths
from scratchforge.data.images import IMAGE_SUFFIXES
from scratchforge.data.mask_files import WHITE_8_BIT, compute_intensity, decode_mask
from scratchforge.data.mask_statistics import MIN_REGION_AREA_PX, compute_component_areas
from scratchforge.data.pairing import DirectoryRole, normalize_stem, strip_mask_affix
from scratchforge.data.types import DatasetItem
from scratchforge.runtime.errors import InputError

_LOSSY_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif")
_STEM_SUFFIX = re.compile(r"(.+)([ _.-][^\W\d_][^\W_]*)")
_NUMBER_SUFFIX = re.compile(r"[ _-]\d+$")
_MAX_SAMPLED_FILES = 6
_MAX_MASK_VALUE_COUNT = 16
_MIN_SOFT_MASK_BLACK_FRACTION = 0.9
_MIN_NOISE_COMPONENT_COUNT = 16
_LOSSY_TOLERANCE = 64  # Maximum JPEG compression error in a binary mask, in 8-bit intensity.


def is_mask_like(path: Path, *, allow_blank: bool, allow_soft: bool = True) -> bool:
    """Return whether `path` is at least 50% black, with a mask's value counts. A JPEG requires `allow_soft`."""
    is_lossy = path.suffix.lower() in _LOSSY_SUFFIXES
    if is_lossy and not allow_soft:
        return False
    try:
        pixel_values = decode_mask(path).values
    except InputError:
        return False
    black_fraction = 1 - np.count_nonzero(pixel_values) / pixel_values.size
    if black_fraction == 1 or black_fraction < 0.5:
        return black_fraction == 1 and allow_blank
    if is_lossy:
        return _is_compressed_binary_mask(compute_intensity(pixel_values))
    if allow_soft and black_fraction >= _MIN_SOFT_MASK_BLACK_FRACTION:
        return True
    return np.unique(pixel_values[pixel_values > 0]).size <= _MAX_MASK_VALUE_COUNT and not _is_sensor_noise(
        pixel_values > 0
    )


def _is_compressed_binary_mask(intensity: np.ndarray) -> bool:
    """Return whether most values of `intensity` above `_LOSSY_TOLERANCE` are within that tolerance of white."""
    white_count = np.count_nonzero(intensity >= WHITE_8_BIT - _LOSSY_TOLERANCE)
    return bool(2 * white_count > np.count_nonzero(intensity > _LOSSY_TOLERANCE))


def _is_sensor_noise(is_nonzero: np.ndarray) -> bool:
    """Return whether the non-zero pixels form many small components, as in a dark-field frame clipped at black."""
    areas = compute_component_areas(is_nonzero)
    return areas.size >= _MIN_NOISE_COMPONENT_COUNT and bool(np.median(areas) < MIN_REGION_AREA_PX)


def _find_files(tree: FileTree) -> list[Path]:
    return _find_masks(tree, [])[0]


def _find_masks(tree: FileTree, errors: list[str]) -> tuple[list[Path], dict[Path, Path]]:
    """Return all mask files, and the mask of each image.

    Masks are detected by directory name, else by stem affix, else by content.
    """
    files = tree.list_files(*IMAGE_SUFFIXES)
    labelled_files = [file for file in files if tree.has_role(file, DirectoryRole.LABELS)]
    if masks := tree.list_files_under("masks", files) or labelled_files:
        return masks, tree.pair_files(tree.all_images, masks, errors) or _pair_by_content(tree, masks, errors)
    masks, mask_by_image = tree.pair_affixed_masks(errors)
    if mask_by_image:
        return masks, mask_by_image
    mask_by_image = _pair_by_content(tree, files, errors)
    return list(mask_by_image.values()), mask_by_image


def _pair_by_content(tree: FileTree, files: Sequence[Path], errors: list[str]) -> dict[Path, Path]:
    """Group files by how their path differs from an image's, and return the group whose files are mask-like."""
    groups: dict[tuple[str, ...], dict[Path, Path]] = defaultdict(dict)
    for difference, image, candidate in _list_related_files(tree, files):
        groups[difference][image] = candidate
    mask_groups = [mask_by_image for mask_by_image in groups.values() if _is_mask_group(mask_by_image)]
    if len(mask_groups) > 1:  # The dataset may have one group of masks per class.
        examples = [next(iter(mask_by_image.values())) for mask_by_image in mask_groups]
        errors.append(f"{tree.source}: has several sets of masks ({format_paths(examples)}); put one in masks/")
    return {image: mask for mask_by_image in mask_groups for image, mask in mask_by_image.items()}


def _is_mask_group(mask_by_image: Mapping[Path, Path]) -> bool:
    step = max(1, len(mask_by_image) // _MAX_SAMPLED_FILES)
    sampled_pairs = list(mask_by_image.items())[::step][:_MAX_SAMPLED_FILES]
    if not all(is_mask_like(mask, allow_blank=True) for _, mask in sampled_pairs):
        return False
    return not all(is_mask_like(image, allow_blank=True) for image, _ in sampled_pairs)


def _list_related_files(tree: FileTree, files: Sequence[Path]) -> Iterator[tuple[tuple[str, ...], Path, Path]]:
    """Yield a description, an image, and a file that differs from it in suffix, last word, or top directory."""
    images_by_key = defaultdict(list)
    for image in tree.all_images:
        images_by_key[_get_path_key(tree, image, image.stem)].append(image)
    for file in files:
        top_directory = file.relative_to(tree.root).parent.parts[:1]
        match = _STEM_SUFFIX.fullmatch(file.stem)
        for stem, word in [(file.stem, ""), *([match.groups()] if match else [])]:
            for image in images_by_key.get(_get_path_key(tree, file, stem), ())[:_MAX_SAMPLED_FILES]:
                if image != file:
                    directory = () if image.parent == file.parent else (*top_directory, "/")
                    yield (*directory, word.lower(), file.suffix.lower()), image, file


def _get_path_key(tree: FileTree, file: Path, stem: str) -> tuple[str, ...]:
    return (*file.relative_to(tree.root).parent.parts[1:], normalize_stem(stem))


def _read_labels(tree: FileTree, files: list[Path], errors: list[str]) -> LabelSet:
    masks, mask_by_image = _find_masks(tree, errors)
    mask_set = set(masks)
    images = [image for image in tree.images if image not in mask_set]
    if not images:
        raise InputError(f"{tree.source}: has masks, such as {masks[0]}, but no directory images/")
    tree.require_single_split(images)
    return create_label_set(tree, images, mask_by_image, masks, errors)


def create_label_set(
    tree: FileTree, images: Sequence[Path], mask_by_image: Mapping[Path, Path], masks: Sequence[Path], errors: list[str]
) -> LabelSet:
    """Pair `images` with their masks.

    Args:
        tree: The dataset's files, in which the class list is searched.
        images: The image files.
        mask_by_image: The mask file of each image that has one.
        masks: All mask files. Must not be empty.
        errors: Receives a message for each image without a mask, and for each second mask of an image.

    Returns:
        A label set with one item per image.
    """
    for image in images:
        if image not in mask_by_image:
            errors.append(f"{image}: has no mask in {masks[0].parent} (a clean image needs a black one)")
    paired_masks = set(mask_by_image.values())
    paired_stems = {mask.with_suffix("") for mask in paired_masks if strip_mask_affix(mask.stem) != mask.stem}
    for mask in masks:
        if mask not in paired_masks and mask.with_name(_NUMBER_SUFFIX.sub("", mask.stem) or mask.stem) in paired_stems:
            errors.append(f"{mask}: is a second mask of one image; merge an image's masks into one file")
    items = [DatasetItem(image, mask_by_image.get(image)) for image in images]
    return LabelSet(items, mask_class_names=tree.find_class_names(masks[0]), may_ignore_exif=True)


FORMAT = LabelFormat(_find_files, _read_labels)
