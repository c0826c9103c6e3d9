import json
import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from scratchforge import InputError
from scratchforge.data import open_dataset
from scratchforge.data.images import hash_image
from scratchforge.evaluate import evaluate
from scratchforge.measure.bootstrap import Interval
from scratchforge.scenes import load_recipe
from scratchforge.segment import Segmenter
from scratchforge.textures import ScratchStatistics
from scratchforge.workflows import auto
from scratchforge.workflows.automatic import pipeline, policy
from scratchforge.workflows.automatic.stages import AutoStages

FORMAT_1_DIRECTORY = Path(__file__).parents[2] / "compatibility/format_1"
FORMAT_1_MINUTES = 0.05
AUTO_OPTIONS = {"minutes": 0.02, "part": "plate"}


def read_json(path):
    return json.loads(path.read_text())


def get_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*") if path.is_file()}


def hash_photos(directory):
    return {hash_image(item.load().image) for item in open_dataset(directory).items}


@pytest.fixture(scope="module")
def resumed_run(photos, tmp_path_factory):
    """Return a run that is interrupted before its final training and resumed, with a mocked negative IoU gain."""
    directory = tmp_path_factory.mktemp("auto")
    with (
        patch.object(policy, "MAX_SAMPLES_PER_DATASET", 2),
        patch.object(pipeline, "bootstrap_iou", return_value=Interval(-0.3, -0.4, -0.2)),
        patch.object(policy, "MIN_TRIAL_STEPS", 1),
    ):
        with (
            patch.object(AutoStages, "train_final_model", side_effect=KeyboardInterrupt),
            pytest.raises(KeyboardInterrupt),
        ):
            auto(photos, out=directory, **AUTO_OPTIONS)
        modification_times = get_modification_times(directory / "work")
        result = auto(photos, out=directory, **AUTO_OPTIONS)
    return SimpleNamespace(directory=directory, result=result, modification_times=modification_times)


@pytest.fixture
def format_1_run(tmp_path):
    return shutil.copytree(FORMAT_1_DIRECTORY / "auto", tmp_path / "auto")


def resume_format_1_run(directory):
    return auto(FORMAT_1_DIRECTORY / "photos", out=directory, minutes=FORMAT_1_MINUTES)


def test_resumed_run_does_not_repeat_finished_stages(resumed_run):
    work_directory = resumed_run.directory / "work"
    modification_times = get_modification_times(work_directory)
    new_files = modification_times.keys() - resumed_run.modification_times.keys()
    assert resumed_run.modification_times.items() <= modification_times.items()
    assert sorted(path.name.split("-")[0] for path in new_files) == ["allotting", "training"]


def test_trials_do_not_train_on_validation_split(resumed_run, photos):
    trial_directories = resumed_run.directory.glob("work/trial-*/")
    trial_hashes = [set(read_json(directory / "config.json")["trained_on"]) for directory in trial_directories]
    assert resumed_run.result.kept_aside == 2
    assert [len(hash_photos(photos) - hashes) for hashes in trial_hashes] == [2, 2]


def test_final_model_omits_harmful_synthetic_data(resumed_run, photos):
    result = resumed_run.result
    assert result.trained_on == "real only"
    assert set(read_json(result.model / "config.json")["trained_on"]) == hash_photos(photos)
    assert "photographs only, because synthetic data reduced the validation IoU" in result.report.read_text()


def test_statistics_are_fitted_to_all_photographs(resumed_run):
    assert len(ScratchStatistics.load(resumed_run.directory / "scratches.json").photographs) == 10


def test_known_part_is_calibrated_and_rendered(resumed_run):
    calibrated_recipe = load_recipe(resumed_run.directory / "recipe.toml")
    assert (calibrated_recipe.part, calibrated_recipe.size) == ("plate", (96, 96))
    assert len(calibrated_recipe.scratches.photographs) == 8

    render_directories = list(resumed_run.directory.glob("work/making-*/"))
    recipes = [read_json(directory / "dataset.json")["recipe"] for directory in render_directories]
    fitted_recipe, broad_recipe, whole_scratch_recipe = sorted(recipes, key=lambda recipe: recipe["seed"])
    assert [recipe["quality"] for recipe in (fitted_recipe, broad_recipe, whole_scratch_recipe)] == [
        "default",
        "default",
        "draft",
    ]
    assert fitted_recipe["finishes"] == whole_scratch_recipe["finishes"] == calibrated_recipe.to_dict()["finishes"]
    assert broad_recipe["finishes"] == load_recipe(part="plate").to_dict()["finishes"]
    assert "<h2>Calibration</h2>" in resumed_run.result.report.read_text()


def test_trials_do_not_start_from_base_model(resumed_run):
    trial_configs = [read_json(path) for path in resumed_run.directory.glob("work/trial-*/config.json")]
    assert [config.get("init") for config in trial_configs] == [None, None]


def test_mixed_trial_trains_on_renders(resumed_run):
    render_hashes = set().union(*map(hash_photos, resumed_run.directory.glob("work/making-*/")))
    trial_configs = [read_json(path) for path in resumed_run.directory.glob("work/trial-*/config.json")]
    assert sorted(len(render_hashes & set(config["trained_on"])) for config in trial_configs) == [0, 6]


def test_auto_rejects_resume_with_different_seed(resumed_run, photos):
    with pytest.raises(InputError, match="seed was 0, now 1"):
        auto(photos, out=resumed_run.directory, seed=1, **AUTO_OPTIONS)


def test_format_1_run_repeats_no_stage(format_1_run):
    modification_times = get_modification_times(format_1_run / "work")
    result = resume_format_1_run(format_1_run)
    assert get_modification_times(format_1_run / "work") == modification_times
    assert (result.trained_on, result.kept_aside) == ("mixed", 0)


def test_deleted_model_is_trained_again(format_1_run):
    shutil.rmtree(format_1_run / "model")
    result = resume_format_1_run(format_1_run)
    assert hash_photos(FORMAT_1_DIRECTORY / "photos") < set(Segmenter.load(result.model).trained_on)


def test_auto_reports_missing_weights(format_1_run):
    (format_1_run / "model/model.safetensors").unlink()
    with pytest.raises(InputError, match=r"model\.safetensors: no such file; delete"):
        resume_format_1_run(format_1_run)


def test_auto_rejects_directory_with_unrelated_manifest(photos, tmp_path):
    (tmp_path / "auto.json").write_text('{"owner": "another tool"}')
    with pytest.raises(InputError, match="this command did not write"):
        auto(photos, out=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["auto.json"]


@pytest.mark.parametrize(
    ("photo_options", "expected_message"),
    [({"contrast": 0}, "every mask is empty"), ({"shape": (48, 96)}, "is 96×48 px; each side must be at least 64 px")],
)
def test_auto_rejects_unusable_photographs_before_writing(make_photos, tmp_path, photo_options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        auto(make_photos(2, **photo_options), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_synthetic_only_run_trains_colour_model(make_photos, tmp_path):
    photos = make_photos(3, colour=True, seed=3)
    test_photos = make_photos(4, colour=True, seed=4)
    result = auto(photos, out=tmp_path, part="plate", synthetic_only=True, minutes=1.5)
    assert (result.trained_on, result.kept_aside) == ("synthetic only", 0)
    assert read_json(result.model / "config.json")["channels"] == 3
    assert evaluate(result.model, test_photos).iou > 0.6
