import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from scratchforge.data import open_dataset
from scratchforge.data.images import hash_image
from scratchforge.render import render
from scratchforge.runtime.files import read_document
from scratchforge.segment import Segmenter
from scratchforge.workflows import study

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"
PHOTO_COUNT = 20
SAMPLE_COUNT = 2
# The `count` of each arm is divided by this value.
ARM_COUNT_DIVISOR = 200
RESIZE_PX_BY_PRESET = {"whole-image": 64, "patch-split": 128}
SMALL_SYNTH_DATASET = {"synth": {"size": 64, "steps": 2}}
SMALL_RENDER_DATASET = {"render": {"quality": "draft"}, "count": 3}
SMALL_TRAIN_OPTIONS = {"patch_px": 64, "batch": 2, "pretrained": False, "holdout": 0}


@pytest.fixture(scope="module")
def study_paths(make_photos, tmp_path_factory):
    """Return the path arguments of `study`. All studies use one output directory, so they share cached datasets."""
    return {
        "photos": make_photos(PHOTO_COUNT),
        "clean": make_photos(2, contrast=0, seed=3) / "images",
        "test": make_photos(1, shape=(64, 64), seed=4),
        "out": tmp_path_factory.mktemp("studies"),
    }


def build_small_overrides(study_path):
    """Return the arguments of `study` that reduce an example to two steps on a few 64 px samples."""
    document = read_document(study_path)
    budget = {"minutes": 1e-6} if "minutes" in document["train"] else {"steps": 2}
    train_options = SMALL_TRAIN_OPTIONS | budget
    datasets = {}
    for name, dataset in document.get("datasets", {}).items():
        datasets[name] = SMALL_SYNTH_DATASET if "synth" in dataset else SMALL_RENDER_DATASET
    arms = document["arms"]
    for arm in arms:
        if "count" in arm:
            arm["count"] //= ARM_COUNT_DIVISOR
        if preset := arm.get("train", {}).get("preset"):
            arm["train"]["preprocessing"] = {"resize_px": RESIZE_PX_BY_PRESET[preset]}
    return {
        "count": SAMPLE_COUNT,
        "size": 64,
        "diffusion": {"steps": 2},
        "train": train_options,
        "datasets": datasets,
        "arms": arms,
    }


def hash_images(dataset_directory):
    return {hash_image(item.load().image) for item in open_dataset(dataset_directory).items}


def assert_model_matches_arm(arm, model_directory, csv_row, photo_hashes):
    """Assert that the training images and settings stored in `model_directory` match the keys of `arm`."""
    config = json.loads((model_directory / "config.json").read_text())
    expected_sample_count = arm.get("count", SAMPLE_COUNT) if "data" in arm else 0
    assert int(csv_row["synthetic_images"]) == expected_sample_count
    trains_on_photos = arm.get("real", "data" not in arm)
    expected_photo_count = arm.get("photographs", PHOTO_COUNT) if trains_on_photos else 0
    assert len(photo_hashes & set(config["trained_on"])) == expected_photo_count
    expected_settings = dict(arm.get("train", {}))
    if expected_settings.pop("preset", None):
        expected_settings["network"] = "unet++"
        expected_settings["preprocessing"] = {"crop_px": 1900, "clahe": 2.0} | expected_settings["preprocessing"]
    assert {key: config["settings"][key] for key in expected_settings} == expected_settings


@pytest.mark.parametrize("study_path", sorted(EXAMPLES_DIRECTORY.glob("studies/*.toml")), ids=lambda path: path.stem)
def test_example_study_trains_each_arm_as_specified(study_path, study_paths):
    overrides = build_small_overrides(study_path)
    has_simulated_test = "test" in read_document(study_path)
    paths = {"out": study_paths["out"]} if has_simulated_test else study_paths
    result = study(study_path, seed=0, **paths, **overrides)

    with (study_paths["out"] / "results.csv").open(encoding="utf-8-sig") as file:
        row_by_arm = {row["arm"]: row for row in csv.DictReader(file)}
    photo_hashes = hash_images(study_paths["photos"])
    assert len(set(result.models.values())) == len(result.models), "Two arms have identical data and settings."
    for arm in overrides["arms"]:
        row = row_by_arm[arm["name"]]
        assert_model_matches_arm(arm, result.models[arm["name"]], row, photo_hashes)
        assert result.iou[arm["name"]] == pytest.approx(float(row["iou"]))
        assert row["simulated_test"] == str(has_simulated_test)


def test_example_recipe_renders_specified_frame_and_scratches(tmp_path):
    render(EXAMPLES_DIRECTORY / "ring-light-line.toml", out=tmp_path, count=1)
    (item,) = open_dataset(tmp_path).items
    widths_mm = [scratch["width_mm"] for scratch in item.metadata["scratches"]]
    assert item.load().image.shape == (400, 640, 1)
    assert 0.08 <= min(widths_mm) <= max(widths_mm) <= 0.6


def run_example_script(name, output_directory):
    return subprocess.check_output([sys.executable, EXAMPLES_DIRECTORY / name, output_directory], text=True)


@pytest.mark.slow
def test_finish_sweep_script_writes_gallery(tmp_path):
    assert "gallery.html" in run_example_script("finish_sweep.py", tmp_path)
    assert len(list(tmp_path.rglob("gallery.html"))) == 1


@pytest.mark.slow
def test_mesh_to_segmenter_script_trains_on_all_renders(tmp_path):
    output = run_example_script("mesh_to_segmenter.py", tmp_path)
    assert float(re.search(r"IoU on simulated images: (\S+)", output)[1]) > 0
    assert hash_images(tmp_path / "train") <= set(Segmenter.load(tmp_path / "model").trained_on)
