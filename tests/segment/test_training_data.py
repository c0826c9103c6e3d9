from dataclasses import replace

import cv2
import numpy as np
import pytest

from scratchforge.data import open_dataset
from scratchforge.segment import Segmenter, TrainSettings
from scratchforge.segment.hard_negatives import HardNegativeMiner
from scratchforge.segment.patch_sampler import CACHE_BYTES, PatchRequest, PatchSampler
from scratchforge.segment.preprocessing import Preprocessing
from scratchforge.segment.sample_pool import SamplePool
from scratchforge.segment.training_data import TrainingData


@pytest.fixture(scope="module")
def finish_sweep(make_photos):
    """Return a dataset whose metadata describes ten views, each with three graded finishes."""
    dataset = open_dataset(make_photos(30, seed=5))
    items = [
        replace(item, metadata={"finish": "abc"[index % 3], "view": {"index": index // 3}})
        for index, item in enumerate(dataset.items)
    ]
    grades = [{"finish": finish, "tier": tier} for finish, tier in zip("abc", ("high", "medium", "low"), strict=True)]
    return replace(dataset, items=items, description={"source": "render", "grades": {"finishes": grades}})


def test_validation_split_takes_whole_views_of_selected_tiers(finish_sweep):
    training_data = TrainingData.from_datasets([finish_sweep], [], TrainSettings.parse({"tier": "high,low"}))
    validation_views = {item.metadata["view"]["index"] for item in training_data.validation_items}
    train_views = {item.metadata["view"]["index"] for item in training_data.synthetic[0].items}
    assert (len(validation_views), len(train_views), validation_views & train_views) == (1, 9, set())
    assert {item.metadata["finish"] for item in training_data.synthetic[0].items} == {"a", "c"}


@pytest.mark.parametrize(
    ("strategy", "early_count", "late_count"),
    [("real", 20, 20), ("synthetic", 0, 0), ("mixed", 5, 5), ("finetune", 0, 20), ("gradual", 5, 16)],
)
def test_strategy_sets_fraction_of_photographs(finish_sweep, photos, strategy, early_count, late_count):
    settings = TrainSettings(strategy=strategy, real_share=0.25)
    training_data = TrainingData.from_datasets([finish_sweep], [photos], settings)
    rng = np.random.default_rng(0)
    photograph_counts = [
        training_data.sample_pools(settings, 20, progress, rng).count(training_data.real) for progress in (0.4, 0.8)
    ]
    assert photograph_counts == [early_count, late_count]


def test_repeated_dataset_is_sampled_proportionally(finish_sweep):
    settings = TrainSettings(holdout=0)
    small_dataset = replace(finish_sweep, items=finish_sweep.items[:2])
    training_data = TrainingData.from_datasets([finish_sweep, small_dataset, finish_sweep, finish_sweep], [], settings)
    pools = training_data.sample_pools(settings, 800, 0, np.random.default_rng(0))
    assert pools.count(training_data.synthetic[0]) / len(pools) == pytest.approx(0.75, abs=0.05)
    assert sorted(training_data.pool_weights.values()) == [0.25, 0.75]


def test_sampling_balances_defective_and_defect_free_images(make_photos):
    clean_directory = make_photos(20, contrast=0, seed=3) / "images"
    for path in list(clean_directory.parent.glob("masks/*")):
        path.unlink()
    (clean_directory.parent / "masks").rmdir()
    training_data = TrainingData.from_datasets([], [make_photos(1), clean_directory], TrainSettings())
    rng = np.random.default_rng(0)
    items = [training_data.real.sample_item(step, rng) for step in range(2000)]
    assert np.mean([item.mask is not None for item in items]) == pytest.approx(0.6, abs=0.04)
    assert len(set(items)) == 21


@pytest.mark.parametrize("contrast", [60, -60])
def test_defect_summary_measures_width_and_polarity(make_photos, contrast):
    (defect,) = TrainingData.from_datasets([], [make_photos(1, contrast=contrast)], TrainSettings()).target_defects
    assert (defect.width_px, defect.is_bright) == (pytest.approx(6, abs=1), contrast > 0)


def test_pool_larger_than_cache_is_covered_by_moving_window(finish_sweep, monkeypatch):
    monkeypatch.setattr("scratchforge.segment.sample_pool.CACHE_BYTES", 200_000)
    monkeypatch.setattr("scratchforge.segment.sample_pool._DECODED_BYTES_PER_STEP", 10_000)
    (pool,) = TrainingData.from_datasets([finish_sweep], [], TrainSettings(holdout=0)).synthetic
    rng = np.random.default_rng(0)
    assert len({pool.sample_item(7, rng) for _ in range(100)}) == 4
    assert {pool.sample_item(step, rng) for step in range(100) for _ in range(8)} == set(finish_sweep.items)


def test_patches_keep_labels_aligned_in_bounded_memory(photos):
    sampler = PatchSampler(TrainSettings(patch_px=64, defect_share=1), Preprocessing(), 1, 100_000)
    rng = np.random.default_rng(0)
    for item in open_dataset(photos).items:
        image, label = sampler.sample_patch(PatchRequest(item), rng)
        assert np.corrcoef(image.ravel(), label[..., 0].ravel())[0, 1] > 0.8
    assert len(sampler.cache) <= 3


def test_unlabelled_line_is_mined_as_hard_negative(model, make_photos):
    directory = make_photos(2, shape=(300, 300), contrast=0)
    image = cv2.imread(str(directory / "images/0.png"), cv2.IMREAD_GRAYSCALE)
    image[250:256, 20:70] += 60
    cv2.imwrite(str(directory / "images/0.png"), image)
    pool = SamplePool(open_dataset(directory).items, [], 2, 0)
    segmenter = Segmenter.load(model)
    sampler = PatchSampler(segmenter.settings, Preprocessing(), 1, CACHE_BYTES)
    miner = HardNegativeMiner(segmenter, sampler, {pool: 1}, {})
    miner.run_scheduled_search(100, 0.2)
    rng = np.random.default_rng(0)
    requests = [request for request in (miner.sample_request(pool, 0, rng) for _ in range(400)) if request.near]
    request = max(requests, key=requests.count)
    assert (request.item.stem, request.near) == ("0", pytest.approx((45, 253), abs=6))
    assert sampler.get_prepared_image(request).image.max() > 165
