"""Deciding whether a dataset's labels were drawn on its images' stored pixels or on their EXIF-rotated display."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from scratchforge.data.annotations import ImageAnnotations
from scratchforge.data.images import open_image_file, to_greyscale
from scratchforge.data.mask_files import UPRIGHT, apply_orientation, get_orientation, is_transposing
from scratchforge.data.types import DatasetItem
from scratchforge.runtime.errors import InputError

# TIFF is omitted, because every decoder applies its orientation tag.
_EXIF_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp")
_MAX_COMPARED_IMAGES = 12
_MIN_CONTRAST_RATIO = 2  # Minimum ratio between the labels' contrasts in the two orientations.
_MIN_CONTRAST = 2  # 8-bit intensity
_SURROUND_SIZE_PX = 31


class _RotatedItem(NamedTuple):
    item_index: int
    orientation: int
    size_matches_stored: bool | None  # None if the label's size matches both orientations, or neither.


def resolve_label_orientation(source: Path, items: list[DatasetItem], *, assume_upright: bool) -> list[DatasetItem]:
    """Set `label_orientation` where the labels of EXIF-rotated images were drawn on the stored pixels.

    For a 90° rotation, the label size determines the orientation. Other rotations use the result of those images or,
    if there is none, the orientation in which the labelled pixels have the higher contrast.

    Args:
        source: The dataset, for error messages.
        items: The items of `source`, with `mask_encoding` set.
        assume_upright: Whether to use the displayed orientation if the result is ambiguous, as labelling tools do.

    Returns:
        The items in the same order.

    Raises:
        InputError: If the orientation is ambiguous, the two orientations give different masks, and
            `assume_upright` is false.
    """
    rotated_items = [rotated_item for index, item in enumerate(items) if (rotated_item := _inspect_item(index, item))]
    size_matches = {rotated_item.size_matches_stored for rotated_item in rotated_items} - {None}
    ambiguous_items = [rotated_item for rotated_item in rotated_items if rotated_item.size_matches_stored is None]
    uses_stored_pixels = size_matches.pop() if len(size_matches) == 1 else _compare_contrast(items, ambiguous_items)
    if uses_stored_pixels is None and not assume_upright:
        example_path = items[ambiguous_items[0].item_index].image
        raise InputError(
            f"{source}: {example_path.name} has the EXIF orientation {ambiguous_items[0].orientation}, and it is "
            "ambiguous whether the masks were drawn before or after that rotation; remove the images' orientation tag "
            "if before, or save the images upright if after"
        )
    resolved_items = list(items)
    for index, orientation, size_matches_stored in rotated_items:
        if uses_stored_pixels if size_matches_stored is None else size_matches_stored:
            resolved_items[index] = replace(items[index], label_orientation=orientation)
    return resolved_items


def _read_header(path: Path) -> tuple[tuple[int, int], int | None]:
    with open_image_file(path) as file:
        return file.size, get_orientation(file)


def _inspect_item(index: int, item: DatasetItem) -> _RotatedItem | None:
    """Return the orientation data of `item`, or None if its image is upright or its label has an orientation tag."""
    if item.mask is None or item.image.suffix.lower() not in _EXIF_SUFFIXES:
        return None
    try:
        stored_size, orientation = _read_header(item.image)
        if orientation is None or orientation == UPRIGHT:
            return None
        label_size, label_orientation = (
            (item.mask.size, None) if isinstance(item.mask, ImageAnnotations) else _read_header(item.mask)
        )
    except InputError:  # `DatasetItem.load` reports the error later.
        return None
    if label_orientation is not None:
        return None
    is_size_conclusive = is_transposing(orientation) and stored_size != stored_size[::-1]
    if is_size_conclusive and label_size in (stored_size, stored_size[::-1]):
        return _RotatedItem(index, orientation, label_size == stored_size)
    return _RotatedItem(index, orientation, None)


def _compare_contrast(items: list[DatasetItem], rotated_items: list[_RotatedItem]) -> bool | None:
    """Return whether the labels align with the stored pixels, or None if both orientations have similar contrast."""
    contrasts = []
    for index, orientation, _ in rotated_items:
        try:
            image, upright_mask, _ = items[index].load()
        except InputError:
            continue
        stored_mask = apply_orientation(upright_mask, orientation)
        if stored_mask.shape != upright_mask.shape or np.array_equal(stored_mask, upright_mask):
            continue
        grey_image = to_greyscale(image)
        contrasts.append([_measure_label_contrast(grey_image, mask) for mask in (upright_mask, stored_mask)])
        if len(contrasts) == _MAX_COMPARED_IMAGES:
            break
    if not contrasts:
        return False
    upright_contrast, stored_contrast = np.mean(contrasts, axis=0)
    min_contrast, max_contrast = sorted((upright_contrast, stored_contrast))
    if max_contrast < max(_MIN_CONTRAST, _MIN_CONTRAST_RATIO * min_contrast):
        return None
    return bool(stored_contrast > upright_contrast)


def _measure_label_contrast(grey_image: np.ndarray, mask: np.ndarray) -> float:
    """Return the absolute mean difference between each component and its surroundings, weighted by area."""
    kernel_size = (_SURROUND_SIZE_PX, _SURROUND_SIZE_PX)
    weights = (~mask).astype(np.float32)
    surround_weight = cv2.blur(weights, kernel_size)
    is_measured = mask & (surround_weight > 1 / _SURROUND_SIZE_PX)
    surround_means = cv2.blur(grey_image * weights, kernel_size)[is_measured] / surround_weight[is_measured]
    _, components = cv2.connectedComponents(mask.view(np.uint8))
    difference_sums = np.bincount(components[is_measured], grey_image[is_measured] - surround_means)
    return float(np.abs(difference_sums).sum() / max(1, surround_means.size))
