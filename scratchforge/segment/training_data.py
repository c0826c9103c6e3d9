"""The files that a run trains on: real and synthetic pools, the validation split, and each batch's mix."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from scratchforge.data import (
    Dataset,
    DatasetItem,
    DatasetLike,
    map_images,
    open_dataset,
    open_photographs,
)
from scratchforge.data.bit_depth import assign_bit_depth, choose_bit_depth
from scratchforge.data.leaks import list_source_signatures
from scratchforge.data.splits import split_validation_items
from scratchforge.runtime.errors import InputError
from scratchforge.segment.config import Strategy, TrainSettings
from scratchforge.segment.image_summary import DefectSummary, ImageSummary, summarize_image
from scratchforge.segment.sample_pool import SamplePool

_MAX_VALIDATION_ITEMS = 24
_MIN_SCRATCHED_FOR_VALIDATION = 8  # With fewer scratched photographs, none is used for validation.
_MAX_SMALL_COMPONENT_PX = 300
_SMALL_COMPONENT_PIXEL_FRACTION = 1 / 200
_GRADUAL_PROGRESS = (0.4, 0.7)  # The part of the budget in which the `gradual` strategy changes the mix.


@dataclass(frozen=True)
class TrainingData:
    real: SamplePool | None
    synthetic: list[SamplePool]  # A dataset's weight is the number of times that it is listed, whatever its size.
    validation_items: list[DatasetItem]
    strategy: Strategy
    channel_count: int
    image_hashes: list[str]
    signatures: list[str]
    bit_depth: int
    data_hash: str
    small_component_px: int
    target_defects: list[DefectSummary]  # In the photographs, or in the synthetic images if there are none.
    defective_image_count: int

    @classmethod
    def from_datasets(
        cls,
        datasets: Sequence[DatasetLike],
        photographs: Sequence[DatasetLike],
        settings: TrainSettings,
        requested_bit_depth: int | None = None,
        stored_bit_depth: int | None = None,
    ) -> Self:
        """Decode and check every image, and split off the validation items."""
        opened_datasets = [open_dataset(dataset) for dataset in datasets]
        opened_photographs = [open_photographs(source) for source in photographs]
        real, synthetic = _select_items(opened_datasets, opened_photographs, settings)
        bit_depth = choose_bit_depth(real, requested_bit_depth, stored=stored_bit_depth)
        real = assign_bit_depth(real, bit_depth)
        strategy = _resolve_strategy(settings.strategy, bool(real), bool(synthetic))
        real = [] if strategy == "synthetic" else real
        synthetic = [] if strategy == "real" else synthetic
        items = list(dict.fromkeys(real + [item for group in synthetic for item in group]))
        summaries = dict(zip(items, map_images(items, summarize_image), strict=True))
        areas = [defect.area_px for summary in summaries.values() for defect in summary.defects]
        if not areas and not settings.procedural:
            raise InputError(f"{items[0].image.parent}: every mask is empty; training requires a labelled defect")
        # The model is validated on photographs where there are any, and takes their number of channels.
        target_items = real or items
        target_summaries = [summaries[item] for item in target_items]
        validation_items = split_validation_items(
            target_items,
            image_hashes=[summary.image_hash for summary in target_summaries],
            scratched=[bool(summary.defects) for summary in target_summaries],
            fraction=min(settings.holdout, _MAX_VALIDATION_ITEMS / len(target_items)),
            min_scratched_groups=_MIN_SCRATCHED_FOR_VALIDATION,
            seed=settings.seed,
        )
        pools = _build_pools([real, *synthetic], set(validation_items), summaries, settings.seed)
        # A photograph that was the background of generated samples has been trained on too.
        image_paths = {item.image for item in items}
        used_datasets = [
            dataset
            for dataset in opened_datasets + opened_photographs
            if not image_paths.isdisjoint(item.image for item in dataset.items)
        ]
        signatures = {summary.signature for summary in summaries.values()}
        signatures.update(list_source_signatures(items, used_datasets))
        summary_text = ", ".join(summary.format_for_hashing() for summary in summaries.values())
        return cls(
            real=pools[0] if real else None,
            synthetic=pools[bool(real) :],
            validation_items=validation_items[:_MAX_VALIDATION_ITEMS],
            strategy=strategy,
            channel_count=max(summary.channel_count for summary in target_summaries),
            image_hashes=sorted({summary.image_hash for summary in summaries.values()}),
            signatures=sorted(signatures),
            bit_depth=bit_depth,
            data_hash=hashlib.sha256(f"({len(real)}, [{summary_text}])".encode()).hexdigest()[:16],
            small_component_px=_compute_small_component_px(areas),
            target_defects=[defect for summary in target_summaries for defect in summary.defects],
            defective_image_count=sum(bool(summary.defects) for summary in summaries.values()),
        )

    @property
    def pool_weights(self) -> dict[SamplePool, float]:
        """The sampling weight of each pool. The real pool's equals the sum of the synthetic pools'."""
        kinds = [pools for pools in ([self.real] if self.real else [], self.synthetic) if pools]
        return {pool: pools.count(pool) / len(kinds) / len(pools) for pools in kinds for pool in pools}

    def sample_pools(
        self, settings: TrainSettings, patch_count: int, progress: float, rng: np.random.Generator
    ) -> list[SamplePool]:
        """Return the pool of each of `patch_count` patches, when the fraction `progress` of the budget is spent."""
        real_fraction = {
            "real": 1.0,
            "synthetic": 0.0,
            "mixed": settings.real_share,
            "finetune": float(progress >= 1 - settings.real_share),
            "gradual": float(np.interp(progress, _GRADUAL_PROGRESS, (settings.real_share, settings.final_share))),
        }[self.strategy]
        real_count = int(real_fraction * patch_count + rng.random())
        real = [self.real] * real_count if self.real else []
        return real + [self.synthetic[rng.integers(len(self.synthetic))] for _ in range(patch_count - real_count)]


def _resolve_strategy(requested: Strategy | None, has_real: bool, has_synthetic: bool) -> Strategy:
    strategy = requested or ("mixed" if has_real and has_synthetic else "real" if has_real else "synthetic")
    if strategy != "synthetic" and not has_real:
        raise InputError(f"strategy: {strategy} requires photographs; pass them with --real")
    if strategy != "real" and not has_synthetic:
        raise InputError(f"strategy: {strategy} needs a rendered or diffusion dataset")
    return strategy


def _build_pools(
    groups: list[list[DatasetItem]],
    validation_items: set[DatasetItem],
    summaries: dict[DatasetItem, ImageSummary],
    seed: int,
) -> list[SamplePool]:
    """Return a pool for each group that has training items. Equal groups share one pool."""
    train_groups = [tuple(item for item in group if item not in validation_items) for group in groups]
    train_groups = [group for group in train_groups if group]
    distinct_groups = set(train_groups)
    pools = {group: SamplePool.from_items(group, summaries, len(distinct_groups), seed) for group in distinct_groups}
    return [pools[group] for group in train_groups]


def _compute_small_component_px(areas: list[int]) -> int:
    """Return the area below which defects hold only `_SMALL_COMPONENT_PIXEL_FRACTION` of the labelled pixels."""
    if not areas:
        return 0
    sorted_areas = np.sort(areas)
    index = np.searchsorted(sorted_areas.cumsum(), sum(areas) * _SMALL_COMPONENT_PIXEL_FRACTION)
    return min(_MAX_SMALL_COMPONENT_PX, int(sorted_areas[index]))


def _select_items(
    datasets: list[Dataset], photographs: list[Dataset], settings: TrainSettings
) -> tuple[list[DatasetItem], list[list[DatasetItem]]]:
    """Return the real items, and the items of each synthetic dataset that are in the requested tiers."""
    if not datasets and not photographs:
        raise InputError("no training data: pass a dataset, or photographs with --real")
    real = [item for dataset in photographs for item in dataset.items]
    synthetic = []
    has_tiered_dataset = False
    for dataset in datasets:
        if not dataset.synthetic:
            real += dataset.items
        elif settings.tier and dataset.description["source"] == "render":
            has_tiered_dataset = True
            synthetic.append(dataset.select_tiers(settings.tier))
            if not synthetic[-1]:
                raise InputError(f"{dataset.directory}: has no renders in tier {', '.join(settings.tier)}")
        else:
            synthetic.append(dataset.items)
    if settings.tier and not has_tiered_dataset:
        raise InputError("tier: only rendered datasets have tiers, and the inputs include none")
    return real, synthetic
