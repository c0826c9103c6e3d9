import csv
import json
import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import cv2
import pytest

from scratchforge import InputError
from scratchforge.runtime.hashing import hash_files
from scratchforge.workflows import study
from scratchforge.workflows.studies import runner

FORMAT_1_DIRECTORY = Path(__file__).parents[2] / "compatibility/format_1"
COMMON_KEYS = """
seeds = [0]
count = 2
size = 64
train = {steps = 2, patch_px = 64, batch = 2, pretrained = false}
diffusion.steps = 2
"""
RENDER_STUDY = """
title = "<b>&"
datasets.plates.render = {part = "plate", quality = "draft"}
arms = [
  {name = "=1+1", data = ["plates"], photographs = 3},
  {name = "$mixed^$", data = ["plates"], photographs = 3, real = true},
]
"""
REAL_ONLY_STUDY = 'arms = [{name = "real only"}]'
FORMAT_1_STUDY = """
datasets.plates = {render = {part = "plate", quality = "draft"}, fit = false}
datasets.darkened = {synth.method = "darken", on_surface = true, fit = false}
arms = [{name = "both", data = ["plates", "darkened"], real = true}]
"""
# The stage directories that commit cdab06f wrote for FORMAT_1_STUDY, of the stages whose keys contain settings.
FORMAT_1_STAGE_NAMES = {
    "copying-0cc42f9f0a",
    "generating-79540ac4f6",
    "rendering-9de66365d4",
    "training-73c88c5b3c",
    "training-8d2761c1d8",
}


def write_study_file(directory, text):
    path = directory / "input.toml"
    path.write_text(COMMON_KEYS + text)
    return path


def read_json(path):
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def resumed_study(photos, holdout_photos, tmp_path_factory):
    """Return a study of three arms that is interrupted at the start of its third training, and resumed."""
    directory = tmp_path_factory.mktemp("study")
    study_path = write_study_file(directory, RENDER_STUDY)
    output_directory = directory / "out"
    train = runner.train
    model_directories = []
    initial_models = []

    def interrupt_third_training(*arguments, **options):
        model_directories.append(options["out"])
        initial_models.append(options["init"])
        if len(model_directories) == 3:
            raise KeyboardInterrupt
        return train(*arguments, **options)

    with patch.object(runner, "train", interrupt_third_training):
        with pytest.raises(KeyboardInterrupt):
            study(study_path, out=output_directory, photos=photos, test=holdout_photos)
        result = study(study_path, out=output_directory, photos=photos, test=holdout_photos)
    return SimpleNamespace(
        directory=output_directory, result=result, model_directories=model_directories, initial_models=initial_models
    )


def test_resumed_study_repeats_only_interrupted_training(resumed_study):
    first_model, second_model, third_model = resumed_study.result.models.values()
    assert resumed_study.model_directories == [first_model, second_model, third_model, third_model]


def test_study_adds_real_only_baseline(resumed_study):
    assert list(resumed_study.result.iou) == ["real only", "=1+1", "$mixed^$"]


def test_arms_share_dataset_fitted_to_their_photographs(resumed_study):
    (manifest_path,) = resumed_study.directory.glob("work/rendering-*/dataset.json")
    assert len(read_json(manifest_path)["recipe"]["scratches"]["photographs"]) == 3
    configs = [read_json(model / "config.json") for model in resumed_study.result.models.values()]
    assert [len(config["trained_on"]) for config in configs] == [10, 2, 3 + 2]


def test_arms_start_from_imagenet_by_default(resumed_study):
    assert resumed_study.initial_models == ["imagenet"] * 4


def test_arm_is_trained_again_when_its_initial_model_changes(resumed_study, photos, holdout_photos, tmp_path):
    study_path = write_study_file(tmp_path, 'arms = [{name = "fine-tuned", train.init = "initial"}]')
    _, first_model, second_model = resumed_study.result.models.values()
    for initial_model in (first_model, second_model):
        shutil.copytree(initial_model, tmp_path / "initial", dirs_exist_ok=True)
        result = study(study_path, out=tmp_path / "out", photos=photos, test=holdout_photos)
        config = read_json(result.models["fine-tuned"] / "config.json")
        assert config["init"] == hash_files(initial_model / "model.safetensors")


def test_names_are_escaped_in_report_and_csv(resumed_study):
    page = resumed_study.result.report.read_text()
    assert "<b>&" not in page
    assert "&lt;b&gt;&amp;" in page
    with (resumed_study.directory / "results.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["arm"], row["steps"]) for row in csv.DictReader(file)]
    assert rows == [("real only", "2"), ("'=1+1", "2"), ("$mixed^$", "2")]


def test_study_does_not_overwrite_its_input_file(resumed_study, tmp_path):
    directory = shutil.copytree(resumed_study.directory, tmp_path / "out")
    study_path = directory / "study.toml"
    expected_text = f"# A user's comment.\n{study_path.read_text()}"
    study_path.write_text(expected_text)
    assert study(study_path, out=directory).iou == resumed_study.result.iou
    assert study_path.read_text() == expected_text


def test_study_uses_stage_directories_of_format_1(tmp_path):
    study(
        write_study_file(tmp_path, FORMAT_1_STUDY),
        out=tmp_path / "out",
        photos=FORMAT_1_DIRECTORY / "photos",
        clean=FORMAT_1_DIRECTORY / "clean/images",
        test=FORMAT_1_DIRECTORY / "test",
    )
    assert {path.name for path in tmp_path.glob("out/work/*/")} >= FORMAT_1_STAGE_NAMES


def test_study_rejects_test_image_among_photographs(photos, tmp_path):
    with pytest.raises(InputError, match="has the same pixels as the training image"):
        study(write_study_file(tmp_path, REAL_ONLY_STUDY), out=tmp_path / "out", photos=photos, test=photos)
    assert not list(tmp_path.glob("out/work/training-*"))


@pytest.mark.parametrize(
    "study_text",
    [
        f'clean = "copies"\n{REAL_ONLY_STUDY}',
        f'datasets.darkened.synth = {{method = "darken", backgrounds = "copies"}}\n{REAL_ONLY_STUDY}',
    ],
    ids=["clean", "backgrounds"],
)
def test_study_rejects_recompressed_test_image(photos, holdout_photos, tmp_path, study_text):
    (tmp_path / "copies").mkdir()
    cv2.imwrite(str(tmp_path / "copies/copy.jpg"), cv2.imread(str(holdout_photos / "images/2.png")))
    with pytest.raises(InputError, match=r"2\.png: is a resized or recompressed copy of .*copy\.jpg"):
        study(write_study_file(tmp_path, study_text), out=tmp_path / "out", photos=photos, test=holdout_photos)
    assert not list(tmp_path.glob("out/work/training-*"))


def test_study_rejects_renders_of_test_scenes(tmp_path):
    study_text = """
    test = "default"
    datasets.default = {render = {part = "plate", clean_share = 0}, count = 1}
    datasets.drafts.render = {part = "plate", clean_share = 0, quality = "draft", finishes = ["coated"]}
    arms = [{name = "drafts", data = ["drafts"], count = 1}]
    """
    with pytest.raises(InputError, match="shows the same scene as the training image"):
        study(write_study_file(tmp_path, study_text), out=tmp_path / "out")
    assert not list(tmp_path.glob("out/work/training-*"))


def test_study_rejects_too_many_photographs_before_training(photos, holdout_photos, tmp_path):
    study_path = write_study_file(tmp_path, 'arms = [{name = "all"}, {name = "many", photographs = 11}]')
    with pytest.raises(InputError, match="has 10 photographs, but arm 'many' sets photographs=11"):
        study(study_path, out=tmp_path / "out", photos=photos, test=holdout_photos)
    assert not list(tmp_path.glob("out/work/training-*"))
