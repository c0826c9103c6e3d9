"""Reading another tool's predictions: binary masks, class maps or score maps."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scratchforge.data.class_names import find_class_names
from scratchforge.data.images import IMAGE_SUFFIXES
from scratchforge.data.mask_files import (
    COLOUR_FLAG,
    MIN_VISIBLE_INTENSITY,
    WHITE_8_BIT,
    MaskPixels,
    compute_intensity,
    decode_mask,
)
from scratchforge.data.mask_inference import find_void_values, get_value_ids, infer_mask_encoding, summarize_masks
from scratchforge.data.mask_statistics import MaskSummary, count_dataset_values, has_gradients
from scratchforge.data.masks import MaskEncoding, require_matching_shape
from scratchforge.data.pairing import StemIndex, walk_files
from scratchforge.data.types import DatasetItem
from scratchforge.runtime.errors import raise_input_errors

SCORE_THRESHOLD = 0.5


@dataclass(frozen=True)
class PredictionMaps:
    """One predicted image file for each item of a dataset, all decoded with one encoding."""

    files: dict[DatasetItem, Path]
    encoding: MaskEncoding | None  # None if the values are scores.

    @classmethod
    def from_directory(
        cls, directory: Path, items: Sequence[DatasetItem], classes: Sequence[str] = ()
    ) -> "PredictionMaps":
        """Pair the files in `directory` with `items`, and infer the encoding of their values.

        Args:
            directory: Contains the files, named like mask files, either flat or in the images' subdirectories.
            items: The images that were predicted.
            classes: The names or values that count as scratches, if the files are class maps.

        Raises:
            InputError: If an item has no file, or the files have several classes and `classes` selects none.
        """
        files = _find_files(directory, items)
        paths = list(files.values())
        summaries = summarize_masks(paths)
        if _are_scores(summaries):
            return cls(files, None)
        is_binary = len(count_dataset_values(summaries)) == 1
        class_names = find_class_names([directory])
        if is_binary and not class_names:
            return cls(files, MaskEncoding())
        return cls(files, infer_mask_encoding(directory, paths, classes, class_names, summaries))

    def read_mask(self, item: DatasetItem, shape: tuple[int, ...]) -> np.ndarray:
        """Return the H×W bool prediction. Raises InputError if its file is unreadable or does not have `shape`."""
        return self.read_scores(item, shape) > SCORE_THRESHOLD

    def read_scores(self, item: DatasetItem, shape: tuple[int, ...]) -> np.ndarray:
        """Return H×W float32 scores from 0 to 1, which are 0 or 1 unless the files are score maps."""
        pixels = self._decode_prediction(item, shape)
        if self.encoding:
            return self.encoding.split_pixels(pixels)[0].astype(np.float32)
        return compute_intensity(pixels.values).astype(np.float32) / pixels.full_scale

    def _decode_prediction(self, item: DatasetItem, shape: tuple[int, ...]) -> MaskPixels:
        pixels = decode_mask(self.files[item])
        require_matching_shape(self.files[item], pixels.values, shape)
        return pixels


def _find_files(directory: Path, items: Sequence[DatasetItem]) -> dict[DatasetItem, Path]:
    errors: list[str] = []
    files_by_subdirectory = defaultdict(list)
    for file in walk_files(directory, IMAGE_SUFFIXES):
        files_by_subdirectory[file.parent.relative_to(directory).parts].append(file)
    indexes = {parts: StemIndex(files, errors) for parts, files in files_by_subdirectory.items()}
    name_counts = Counter(item.image.stem for item in items)
    files = {}
    for item in items:
        parts = item.image.absolute().parent.parts
        nested_names = [parts[start_index:] for start_index in range(len(parts)) if parts[start_index:] in indexes]
        # `predict` names a nested image after its subdirectories, even if its name is unique.
        flat_names = ["_".join([*parts[start_index:], item.image.name]) for start_index in range(len(parts))]
        candidates = [((), item.name), *((names, item.image.name) for names in nested_names)]
        candidates += [((), name) for name in flat_names]
        if name_counts[item.image.stem] == 1:
            candidates.append(((), item.image.name))
        matches = (indexes[names].find_file(name) for names, name in candidates if names in indexes)
        if match := next(filter(None, matches), None):
            files[item] = match
        else:
            errors.append(f"{directory}: has no mask for {item.name}")
    raise_input_errors(errors)
    return files


def _are_scores(summaries: Sequence[MaskSummary]) -> bool:
    """Return whether the values are intensities. Binary masks, colours and small ids are labels."""
    distinct_values = set(count_dataset_values(summaries))
    if not distinct_values or max(distinct_values) >= COLOUR_FLAG:
        return False
    if has_gradients(summaries):
        return True
    if len(distinct_values) == 1:
        return False
    ids = distinct_values - find_void_values(get_value_ids(distinct_values, summaries), summaries, {})
    is_consecutive = max(ids) == len(ids) and max(ids) < WHITE_8_BIT  # Consecutive ids from 1 are instance ids.
    return max(ids) >= MIN_VISIBLE_INTENSITY and not is_consecutive
