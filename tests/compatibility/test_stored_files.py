"""Files of format 1 load without data loss. These tests use only the names in the user docs of commit cdab06f."""

import json
import tomllib

import cv2
import numpy as np
import pytest
from safetensors import safe_open

from scratchforge import InputError, segment, synth
from scratchforge.data.tensors import ScratchDataset
from scratchforge.evaluate import evaluate
from scratchforge.render import render
from scratchforge.scenes import load_recipe
from scratchforge.textures import fit
from scratchforge.workflows import auto

ENCODER = "mobilenetv3_small_050"
# Processors round differently, and some compute in bf16, so a few boundary pixels may differ between machines.
MAX_MASK_MISMATCH_FRACTION = 0.002


def read_pixels(path):
    return cv2.imread(str(path), cv2.IMREAD_UNCHANGED)


def read_files(directory, pattern):
    return {path.relative_to(directory): path.read_bytes() for path in directory.glob(pattern)}


def read_json(path):
    return json.loads(path.read_text())


def read_metadata_lines(directory):
    return [json.loads(line) for line in (directory / "metadata.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(("name", "sample_count"), [("renders", 3), ("synthetic", 2)])
def test_dataset_yields_stored_images_and_masks(format_1_directory, name, sample_count):
    dataset = ScratchDataset(format_1_directory / name, channels=1)
    assert len(dataset) == sample_count
    for index in range(sample_count):
        expected_mask = read_pixels(format_1_directory / name / f"masks/{index:07d}.png") > 0
        assert np.array_equal(dataset[index]["mask"].numpy() > 0, expected_mask)
        assert dataset[index]["image"].shape == (1, 64, 64)


def test_dataset_keeps_its_tiers(format_1_directory):
    tier_by_finish = {
        row["finish"]: row["tier"]
        for row in read_json(format_1_directory / "renders/dataset.json")["grades"]["finishes"]
    }
    sample_tiers = [tier_by_finish[line["finish"]] for line in read_metadata_lines(format_1_directory / "renders")]
    tier = sample_tiers[0]
    assert len(ScratchDataset(format_1_directory / "renders", tiers=[tier])) == sample_tiers.count(tier)


def test_render_extends_stored_dataset(format_1_directory):
    directory = format_1_directory / "renders"
    images, metadata_records = read_files(directory, "*/*.png"), read_metadata_lines(directory)
    grades = read_json(directory / "dataset.json")["grades"]
    result = render(part="plate", size=64, quality="draft", count=4, workers=1, out=directory)
    assert (result.count, result.made) == (4, 1)
    assert images.items() <= read_files(directory, "*/*.png").items()
    assert read_metadata_lines(directory)[:3] == metadata_records
    assert read_json(directory / "dataset.json")["grades"] == grades


def test_diffusion_model_extends_stored_dataset_and_reproduces_its_sample(format_1_directory):
    directory = format_1_directory / "synthetic"
    expected_image = read_pixels(directory / "images/0000000.png")
    expected_mask = read_pixels(directory / "masks/0000000.png")
    (directory / "images/0000000.png").unlink()
    result = synth.generate(
        format_1_directory / "diffusion",
        scratches=format_1_directory / "scratches.json",
        backgrounds=format_1_directory / "clean/images",
        size=64,
        count=3,
        workers=1,
        out=directory,
    )
    assert (result.count, result.made) == (3, 2)
    assert np.array_equal(read_pixels(directory / "masks/0000000.png"), expected_mask)
    assert cv2.absdiff(read_pixels(directory / "images/0000000.png"), expected_image).mean() < 0.5


def test_finished_diffusion_training_is_not_repeated(format_1_directory):
    weights = read_files(format_1_directory / "diffusion", "**/*.safetensors")
    result = synth.train(format_1_directory / "clean/images", out=format_1_directory / "diffusion", steps=40, batch=8)
    assert result.steps == 40
    assert read_files(format_1_directory / "diffusion", "**/*.safetensors") == weights


def test_stored_segmenter_reproduces_stored_masks(format_1_directory):
    directory = format_1_directory / "predictions"
    expected_masks = {path.name: read_pixels(path) for path in directory.glob("masks/*.png")}
    result = segment.predict(format_1_directory / "segmenter", format_1_directory / "test/images", out=directory)
    assert (result.images, result.defects, result.failed_products) == (2, 2, 2)
    for name, expected_mask in expected_masks.items():
        assert np.mean(read_pixels(directory / "masks" / name) != expected_mask) <= MAX_MASK_MISMATCH_FRACTION


def test_stored_predictions_are_scored(format_1_directory):
    names = ("0.png", "1.png")
    predicted_masks = np.stack([read_pixels(format_1_directory / "predictions/masks" / name) > 0 for name in names])
    label_masks = np.stack([read_pixels(format_1_directory / "test/masks" / name) > 0 for name in names])
    expected_iou = (predicted_masks & label_masks).sum() / (predicted_masks | label_masks).sum()
    assert evaluate(format_1_directory / "predictions", format_1_directory / "test").iou == pytest.approx(
        expected_iou, abs=1e-3
    )


def test_evaluate_rejects_training_images_of_stored_segmenter(format_1_directory):
    with pytest.raises(InputError, match=r"0\.png"):
        evaluate(format_1_directory / "segmenter", format_1_directory / "photos")


def test_finished_training_is_not_repeated(format_1_directory):
    weights = (format_1_directory / "segmenter/model.safetensors").read_bytes()
    result = segment.train(
        real=format_1_directory / "photos", out=format_1_directory / "segmenter", encoder=ENCODER, steps=80, patch_px=64
    )
    assert (result.steps, result.threshold) == (80, 0.5)
    assert (format_1_directory / "segmenter/model.safetensors").read_bytes() == weights


def test_interrupted_training_resumes_with_same_command(format_1_directory):
    directory = format_1_directory / "interrupted"
    with safe_open(directory / "checkpoint.safetensors", "pt") as checkpoint:
        step, _, history = json.loads(checkpoint.metadata()["state"])
    result = segment.train(real=format_1_directory / "photos", out=directory, encoder=ENCODER, steps=12, patch_px=64)
    losses = read_json(directory / "curves.json")["loss"]
    assert (step, result.steps, len(losses)) == (6, 12, 12)
    assert losses[:step] == history["loss"]
    assert (
        segment.predict(directory, format_1_directory / "test/images", out=format_1_directory / "resumed").images == 2
    )


def test_calibrated_recipe_keeps_every_value(format_1_directory):
    def assert_contains(actual, expected):
        if isinstance(expected, dict):
            for key, value in expected.items():
                assert_contains(actual[key], value)
        elif isinstance(expected, list):
            for actual_item, expected_item in zip(actual, expected, strict=True):
                assert_contains(actual_item, expected_item)
        else:
            assert actual == expected

    expected = tomllib.loads((format_1_directory / "recipe.toml").read_text())
    assert_contains(load_recipe(format_1_directory / "recipe.toml").model_dump(mode="json"), expected)


def test_fit_replaces_stored_statistics(format_1_directory):
    path = format_1_directory / "scratches.json"
    expected_count = len(read_json(path)["photographs"]) - 1
    fit(format_1_directory / "test", path)
    assert len(read_json(path)["photographs"]) == expected_count


def test_finished_auto_run_keeps_its_model(format_1_directory):
    weights = (format_1_directory / "auto/model/model.safetensors").read_bytes()
    result = auto(format_1_directory / "photos", out=format_1_directory / "auto", minutes=0.05)
    assert (result.model / "model.safetensors").read_bytes() == weights
    assert (
        segment.predict(
            result.model, format_1_directory / "test/images", out=format_1_directory / "auto-predictions"
        ).images
        == 2
    )
