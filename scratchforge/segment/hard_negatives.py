"""Hard negative mining: locations in the training images where the network predicts a false positive.

Such locations are rarely sampled by random patches, and they cause most false alarms.
"""

from typing import Any, TypedDict

import cv2
import numpy as np

from scratchforge.measure import MIN_DEFECT_AREA_PX
from scratchforge.segment.patch_sampler import PatchRequest, PatchSampler
from scratchforge.segment.sample_pool import SamplePool
from scratchforge.segment.segmenter import Segmenter

_SEARCH_PROGRESS = (0.15, 0.3, 0.45, 0.6, 0.75)  # Fractions of the budget at which a search runs.
_SEARCHED_PIXEL_RATIO = 0.6  # Pixels searched for each pixel trained on.
_MIN_PROBABILITY = 0.1
_CLEARANCE_PX = 6  # Minimum distance from labelled and ignored pixels.
_MAX_LOCATIONS_PER_SEARCH = 64
_MAX_LOCATIONS = 160
# The fraction of a pool's patches that contain hard negatives, once it has `_SATURATION_COUNT` locations.
_HARD_NEGATIVE_FRACTION = 0.3
_SATURATION_COUNT = 12


class _PoolRecord(TypedDict):
    """One pool's state, under the keys that checkpoints store."""

    images: int  # Number of images searched so far.
    places: list[tuple[int, int, int, float]]  # Item index, x, y and weight of each hard negative.


class HardNegativeMiner:
    """Searches each pool in proportion to its weight. The state is kept in `log`, so that a run can resume."""

    def __init__(
        self, model: Segmenter, sampler: PatchSampler, pool_weights: dict[SamplePool, float], log: dict[str, Any]
    ) -> None:
        self._model = model
        self._sampler = sampler
        self._pool_weights = pool_weights
        self._search_steps: list[int] = log.setdefault("searches", [])
        records = log.setdefault("mistakes", [_PoolRecord(images=0, places=[]) for _ in pool_weights])
        self._records: dict[SamplePool, _PoolRecord] = dict(zip(pool_weights, records, strict=True))

    def sample_request(self, pool: SamplePool, step: int, rng: np.random.Generator) -> PatchRequest:
        """Return a patch request from `pool`, chosen at random between a hard negative and a sampled item."""
        locations = self._records[pool]["places"]
        if rng.random() >= _HARD_NEGATIVE_FRACTION * min(1, len(locations) / _SATURATION_COUNT):
            return PatchRequest(pool.sample_item(step, rng))
        weights = np.array([weight for *_, weight in locations])
        item_index, x, y, _ = locations[rng.choice(len(locations), p=weights / weights.sum())]
        return PatchRequest(pool.items[item_index], (x, y))

    def run_scheduled_search(self, step: int, progress: float) -> None:
        """Search each pool for hard negatives if `progress` has reached the next value of `_SEARCH_PROGRESS`."""
        search_count = len(self._search_steps)
        if search_count == len(_SEARCH_PROGRESS) or not _SEARCH_PROGRESS[search_count] <= progress < 1:
            return
        settings = self._model.settings
        trained_pixels = (step - max(self._search_steps, default=0)) * settings.batch * settings.patch_px**2
        self._search_steps.append(step)
        for pool, weight in self._pool_weights.items():
            self._search_pool(pool, _SEARCHED_PIXEL_RATIO * trained_pixels * weight)

    def _search_pool(self, pool: SamplePool, pixel_budget: float) -> None:
        record = self._records[pool]
        locations = []
        for _ in pool.items:
            item_index = record["images"] % len(pool.items)
            image, label, _anchors = self._sampler.get_prepared_image(PatchRequest(pool.items[item_index]))
            pixel_count = label[..., 0].size
            if pixel_budget < pixel_count / 2:
                break
            pixel_budget -= pixel_count
            record["images"] += 1
            false_positives = _find_false_positives(self._model.predict_tiles(image), label)
            locations += [(item_index, x, y, weight) for x, y, weight in false_positives]
        largest_locations = sorted(locations, key=lambda location: location[3])[-_MAX_LOCATIONS_PER_SEARCH:]
        record["places"] = (record["places"] + largest_locations)[-_MAX_LOCATIONS:]


def _find_false_positives(probabilities: np.ndarray, label: np.ndarray) -> list[tuple[int, int, float]]:
    """Return x, y and weight of each predicted component beyond `_CLEARANCE_PX` of labelled and ignored pixels."""
    kernel = np.ones((2 * _CLEARANCE_PX + 1,) * 2, np.uint8)
    excluded_mask = cv2.dilate(label[..., 0] | ~label[..., 1], kernel)
    predicted_mask = (probabilities > _MIN_PROBABILITY) & (excluded_mask == 0)
    _, _, statistics, centroids = cv2.connectedComponentsWithStats(predicted_mask.view(np.uint8))
    return [
        (round(x), round(y), round(float(area) ** 0.5, 1))
        for (x, y), area in zip(centroids[1:], statistics[1:, cv2.CC_STAT_AREA], strict=True)
        if area >= MIN_DEFECT_AREA_PX
    ]
