import hashlib
import json

import pytest

from scratchforge import InputError
from scratchforge.segment import TrainSettings
from scratchforge.workflows.cache_keys import hash_stage_inputs
from scratchforge.workflows.stage_cache import Stage, StageCache, TrainingSummary


def run_constant_stage(directory, return_value, stage=Stage.RENDER, inputs="input", label="label", **options):
    """Run a stage that returns `return_value`. On a cache hit, the result is that of a previous call."""

    def create_directory(stage_directory):
        stage_directory.mkdir(parents=True, exist_ok=True)
        return return_value

    cache = StageCache(directory)
    return cache.run_stage(stage, inputs, create_directory, result_type=int, label=label, **options)


@pytest.mark.parametrize(
    ("changes", "expected_result"),
    [({}, 1), ({"label": "another label"}, 1), ({"inputs": "another input"}, 2), ({"stage": Stage.GRADE}, 2)],
)
def test_cache_key_is_stage_and_inputs(tmp_path, changes, expected_result):
    run_constant_stage(tmp_path, 1)
    assert run_constant_stage(tmp_path, 2, **changes).result == expected_result


def test_stage_runs_again_if_its_directory_is_missing(tmp_path):
    run_constant_stage(tmp_path, 1).directory.rmdir()
    assert run_constant_stage(tmp_path, 2).result == 2


def test_stage_runs_again_if_output_path_is_missing(tmp_path):
    output_path = tmp_path / "model"
    output_path.touch()
    run_constant_stage(tmp_path, 1, output_paths=[output_path])
    assert run_constant_stage(tmp_path, 2, output_paths=[output_path]).result == 1
    output_path.unlink()
    assert run_constant_stage(tmp_path, 3, output_paths=[output_path]).result == 3


def test_interrupted_format_1_stage_resumes_in_its_directory(tmp_path):
    key_hash = hashlib.sha256(b'"broad renders"').hexdigest()[:10]
    directory = tmp_path / f"work/making-{key_hash}"
    directory.mkdir(parents=True)
    output = run_constant_stage(tmp_path, 1, stage=Stage.RENDER_WITHIN_BUDGET, format_1_key="broad renders")
    assert output.directory == directory


def test_training_duration_includes_interrupted_runs(tmp_path):
    summary = TrainingSummary(steps=10, seconds=5000)
    for cache in (StageCache(tmp_path), StageCache(tmp_path)):
        cache.run_stage(
            Stage.TRAIN_SEGMENTER, "", lambda _: summary, result_type=TrainingSummary, label="Training", output_paths=[]
        )
        assert [(timing.label, timing.seconds) for timing in cache.timings.values()] == [("Training", 5000)]
        assert cache.previous_runs_s == pytest.approx(5000, rel=0.1)


def test_corrupt_record_is_reported_with_its_path(tmp_path):
    record_path = run_constant_stage(tmp_path, 1).directory.with_suffix(".json")
    record_path.write_text(json.dumps({"stage": "rendering", "seconds": 1, "result": "not a count"}))
    with pytest.raises(InputError, match=f"{record_path.name}: invalid stage record"):
        run_constant_stage(tmp_path, 1)


def test_new_setting_changes_hash_only_if_it_differs_from_its_default():
    class ExtendedSettings(TrainSettings):
        new_setting: int = 3

    expected_hash = hash_stage_inputs([TrainSettings(steps=5)])
    assert hash_stage_inputs([ExtendedSettings(steps=5)]) == expected_hash
    assert hash_stage_inputs([ExtendedSettings(steps=5, new_setting=4)]) != expected_hash
    assert hash_stage_inputs([ExtendedSettings(steps=6)]) != expected_hash
