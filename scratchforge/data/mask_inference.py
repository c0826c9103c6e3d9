"""Inference of one `MaskEncoding` from all the masks of a dataset."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from scratchforge.data.class_names import ClassNames
from scratchforge.data.classes import (
    ALL_CLASSES,
    BACKGROUND_NAMES,
    IGNORE_NAMES,
    format_classes,
    is_class_value,
    normalize_class_name,
    select_classes,
)
from scratchforge.data.mask_files import (
    COLOUR_FLAG,
    WHITE_8_BIT,
    WHITE_16_BIT,
    decode_mask,
    pack_colour,
    subtract_grey,
    unpack_colours,
)
from scratchforge.data.mask_statistics import (
    MIN_REGION_AREA_PX,
    MaskSummary,
    count_dataset_values,
    find_soft_levels,
    summarize_mask,
)
from scratchforge.data.masks import MaskEncoding
from scratchforge.data.parallel import map_items
from scratchforge.runtime.errors import InputError

_VOC_VOID_COLOUR = pack_colour(224, 224, 192)
_WHITE_VALUES = frozenset({WHITE_8_BIT, WHITE_16_BIT})
_BLACK_CLASS = "0"
_MIN_INSTANCE_COUNT = 8  # An image with this many distinct values is assumed to have instance ids, not class ids.
_MIN_CONSECUTIVE_INSTANCE_COUNT = 5  # The lower threshold that applies if every file's ids are consecutive from 1.
_MAX_ID_GAP = 8  # Ids are nearly consecutive from 1, whereas display intensities have larger gaps.
_MAX_NONBLACK_FRACTION = 0.8  # Maximum fraction of non-zero pixels. Above it, the background is not black.
_MIN_NONBLACK_INTENSITY = 16
_MIN_STROKE_CHROMA = 64


def summarize_masks(paths: Sequence[Path], *, is_overlay: bool = False) -> list[MaskSummary]:
    """Summarize each readable mask. Unreadable masks are skipped, and reported when their items are loaded."""

    def summarize_file(path: Path) -> MaskSummary | None:
        try:
            pixels = decode_mask(path)
        except InputError:
            return None
        return summarize_mask(replace(pixels, values=subtract_grey(pixels.values)) if is_overlay else pixels)

    return [summary for summary in map_items(paths, summarize_file, "Reading masks") if summary]


def infer_mask_encoding(
    source: Path,
    paths: Sequence[Path],
    classes: Sequence[str] = (),
    class_names: ClassNames | None = None,
    summaries: Sequence[MaskSummary] | None = None,
) -> MaskEncoding:
    """Decide whether mask values are binary, instance ids, classes, a void, soft edges or coloured strokes.

    Args:
        source: The dataset, for error messages.
        paths: All mask files of `source`.
        classes: The names or values that count as scratches, or "all".
        class_names: The dataset's list of classes, if it has one.
        summaries: The result of `summarize_masks(paths)`, if it is already computed.

    Returns:
        The encoding of all files in `paths`.

    Raises:
        InputError: If the values are ambiguous and `classes` is empty, or if it names an unknown class.
    """
    requested_classes = [normalize_class_name(name) for name in classes]
    summaries = summaries or summarize_masks(paths)
    has_named_colours = bool(class_names and class_names.by_colour)
    is_overlay = not has_named_colours and _has_nonblack_background(summaries) and _has_coloured_strokes(summaries)
    if is_overlay:
        summaries = summarize_masks(paths, is_overlay=True)
    soft_levels = find_soft_levels(summaries)
    distinct_values = set(soft_levels or count_dataset_values(summaries))
    if (
        _BLACK_CLASS in requested_classes
        and distinct_values <= _WHITE_VALUES
        and _compute_nonblack_fraction(summaries) > 0.5
    ):
        return MaskEncoding(frozenset({0}), soft_levels=soft_levels)
    if soft_levels and _has_nonblack_background(summaries):
        raise InputError(
            f"{source}: its masks are mostly not black; scratches must be white on black, or black with --class 0"
        )
    ids = get_value_ids(distinct_values, [] if soft_levels else summaries)
    scratch_values, void_values = _classify_values(source, ids, summaries, class_names, requested_classes)
    selects_every_value = scratch_values | void_values == distinct_values
    return MaskEncoding(
        scratch_values=None if selects_every_value else frozenset(scratch_values),
        ignored_values=frozenset(void_values),
        soft_levels=soft_levels,
        is_overlay=is_overlay,
    )


def _classify_values(
    source: Path,
    ids: Mapping[int, int | None],
    summaries: Sequence[MaskSummary],
    class_names: ClassNames | None,
    requested: Sequence[str],
) -> tuple[set[int], set[int]]:
    """Return the scratch values and the void values among the keys of `ids`. The remaining values are background."""
    class_names = class_names.align_to_masks(ids.values(), requested) if class_names else None
    names = class_names.map_values_to_classes(ids) if class_names else {}
    void_values = find_void_values(ids, summaries, names)
    void_values |= {value for value, name in names.items() if name in IGNORE_NAMES}
    void_values = {value for value in void_values if set(requested).isdisjoint(_list_class_arguments(value, ids))}
    background_values = {value for value, name in names.items() if name in BACKGROUND_NAMES}
    candidates = set(ids) - void_values - background_values
    if class_names and (names or void_values):
        scratch_values = _select_named_values(source, candidates, ids, names, class_names, requested)
    else:
        scratch_values = _select_unnamed_values(source, candidates, ids, summaries, requested)
    # If a small id is selected, an ambiguous 255 is the void.
    void_values |= {value for value in candidates - scratch_values if _is_id_maximum(value, ids)}
    return scratch_values, void_values


def _compute_nonblack_fraction(summaries: Sequence[MaskSummary]) -> float:
    counts = count_dataset_values(summaries)
    if not counts:
        return 0
    is_nonblack = unpack_colours(np.array(list(counts))).max(axis=1) >= _MIN_NONBLACK_INTENSITY
    return float(np.array(list(counts.values()))[is_nonblack].sum() / sum(summary.pixel_count for summary in summaries))


def _has_nonblack_background(summaries: Sequence[MaskSummary]) -> bool:
    return _compute_nonblack_fraction(summaries) > _MAX_NONBLACK_FRACTION


def _has_coloured_strokes(summaries: Sequence[MaskSummary]) -> bool:
    """Return whether the files are grey except for a small, saturated part."""
    counts = count_dataset_values(summaries)
    chroma = np.ptp(unpack_colours(np.array(list(counts))), axis=1)
    grey_fraction = np.average(chroma < _MIN_NONBLACK_INTENSITY, weights=list(counts.values()))
    return bool(chroma.max() >= _MIN_STROKE_CHROMA and grey_fraction > _MAX_NONBLACK_FRACTION)


def get_value_ids(values: set[int], summaries: Sequence[MaskSummary]) -> dict[int, int | None]:
    """Return each value's palette index if all files share one palette, else its grey value; None for a colour."""
    palette_entries = {pair for summary in summaries for pair in summary.pixels.palette_indices.items()}
    palette_indices = dict(palette_entries)
    if not len(palette_entries) == len(palette_indices) == len(set(palette_indices.values())) or palette_indices.get(0):
        palette_indices = {}
    return {value: palette_indices.get(value, value if value < COLOUR_FLAG else None) for value in values}


def _is_id_maximum(value: int, ids: Mapping[int, int | None]) -> bool:
    """Return whether `value` is 255 or 65535, and all the other values are small ids."""
    other_ids = {other_id for other_value, other_id in ids.items() if other_value != value}
    known_ids = {other_id for other_id in other_ids if other_id is not None}
    value_id = ids[value]
    if value_id is None or value_id not in _WHITE_VALUES or not known_ids or known_ids != other_ids:
        return False
    return max(known_ids) < value_id - 1 and max(known_ids) <= 2 * len(known_ids) + _MAX_ID_GAP


def find_void_values(
    ids: Mapping[int, int | None], summaries: Sequence[MaskSummary], names: Mapping[int, str]
) -> set[int]:
    """Return the values that mark unlabelled pixels: Pascal VOC's void colour, and 255 among small ids.

    If 255 and a single id never share a file, the files may be binary masks of two scales, and 255 is not included.
    It is also not included if the ids are only isolated pixels, which may be noise in a binary mask.
    """
    void_values = set()
    for value in ids.keys() - names.keys():
        if value == _VOC_VOID_COLOUR or (ids[value] == WHITE_8_BIT and names):
            void_values.add(value)
        elif ids[value] in _WHITE_VALUES and _is_id_maximum(value, ids):
            shares_a_file = any(
                value in summary.value_counts and len(summary.value_counts) > 1 for summary in summaries
            )
            has_id_region = any(_has_id_region(summary, value) for summary in summaries)
            if has_id_region and (shares_a_file or len(ids) > 2):
                void_values.add(value)
    return void_values


def _has_id_region(summary: MaskSummary, void_value: int) -> bool:
    """Return whether the file has more than isolated pixels of values other than `void_value`."""
    if void_value in summary.value_counts:
        return summary.has_region_below_peak
    return sum(summary.value_counts.values()) >= MIN_REGION_AREA_PX


def _list_class_arguments(value: int, ids: Mapping[int, int | None]) -> list[str]:
    """Return the `--class` arguments that select `value`, in order of preference."""
    class_arguments = [] if ids.get(value) is None else [str(ids[value])]
    if value < COLOUR_FLAG:
        class_arguments.append(str(value))
    if value >= COLOUR_FLAG or value <= WHITE_8_BIT:
        red, green, blue = unpack_colours(np.array(value)).astype(int)
        class_arguments += [f"#{red:02x}{green:02x}{blue:02x}", f"{red},{green},{blue}"]
    return list(dict.fromkeys(class_arguments))


def _select_named_values(
    source: Path,
    values: set[int],
    ids: Mapping[int, int | None],
    names: Mapping[int, str],
    class_names: ClassNames,
    requested: Sequence[str],
) -> set[int]:
    class_values = defaultdict(list, class_names.list_class_values())
    value_names = {}
    for value in values:
        class_arguments = _list_class_arguments(value, ids)
        value_names[value] = name = names.get(value, class_arguments[0])
        class_values[name] = [spelling for spelling in class_arguments if spelling != name] + class_values[name]
    selected_names = select_classes(source, class_values, set(value_names.values()), requested)
    return {value for value, name in value_names.items() if name in selected_names}


def _select_unnamed_values(
    source: Path,
    values: set[int],
    ids: Mapping[int, int | None],
    summaries: Sequence[MaskSummary],
    requested: Sequence[str],
) -> set[int]:
    requested_values = [token for token in requested if is_class_value(token)]
    is_single_class = len({_list_class_arguments(value, ids)[0] for value in values}) == 1
    # Binary masks have one class, regardless of the class names in the other datasets of the same command.
    if values <= _WHITE_VALUES or ALL_CLASSES[0] in requested or (is_single_class and not requested_values):
        return values
    if not requested and _are_instance_ids(values, ids, summaries):
        return values
    class_arguments = {value: _list_class_arguments(value, ids) for value in values}
    class_values = {
        arguments[0]: arguments[1:] if value >= COLOUR_FLAG else [] for value, arguments in class_arguments.items()
    }
    compact_tokens = {token.replace(" ", "") for token in requested}
    selected_values = {
        value for value, arguments in class_arguments.items() if not compact_tokens.isdisjoint(arguments)
    }
    if not selected_values:
        cause = f"none is {requested[0]!r}" if requested else "they may be classes or instances"
        raise InputError(
            f"{source}: its masks have the values {format_classes(class_values)}, and {cause}; "
            "select the scratches with --class VALUE, or use --class all"
        )
    return selected_values


def _are_instance_ids(values: set[int], ids: Mapping[int, int | None], summaries: Sequence[MaskSummary]) -> bool:
    values_by_file = [summary.value_counts.keys() & values for summary in summaries]
    max_count = max(map(len, values_by_file))
    is_unique_across_files = sum(map(len, values_by_file)) == len(values)
    if max_count >= _MIN_INSTANCE_COUNT or (is_unique_across_files and len(values) >= _MIN_INSTANCE_COUNT):
        return True
    return max_count >= _MIN_CONSECUTIVE_INSTANCE_COUNT and all(
        {ids[value] for value in file_values} == set(range(1, len(file_values) + 1)) for file_values in values_by_file
    )
