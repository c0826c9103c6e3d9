import json
import os
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from scratchforge import InputError
from scratchforge.data import open_dataset
from scratchforge.evaluate import evaluate
from scratchforge.segment import Segmenter, TrainSettings, train
from scratchforge.training import loop

MINIMAL_RUN_OPTIONS = {"patch_px": 64, "batch": 2}


def test_default_model_exceeds_minimum_iou(model, holdout_photos):
    assert evaluate(model, holdout_photos).iou > 0.75
    assert len(json.loads((model / "curves.json").read_text())["held_out"]) == 5


def test_ensemble_predicts_mean_of_distinct_members(photos, holdout_photos, tmp_path):
    options = {"members": 2, "mirrors": 1, "encoder": "resnet18, mobilenetv3_large_100", "pretrained": False}
    train(real=photos, out=tmp_path / "ensemble", steps=40, patch_px=64, batch=3, defect_share=1, **options)
    model = Segmenter.load(tmp_path / "ensemble")
    image = open_dataset(holdout_photos).items[0].load().image[:64, :128]
    first_member, second_member = (replace(model, network=member) for member in model.network)
    member_probabilities = [
        first_member.predict_probabilities(image),
        second_member.predict_probabilities(image[::-1, ::-1].copy())[::-1, ::-1],
    ]
    assert np.abs(member_probabilities[0] - member_probabilities[1]).max() > 0.05
    np.testing.assert_allclose(model.predict_probabilities(image), np.mean(member_probabilities, axis=0), atol=1e-5)
    assert evaluate(tmp_path / "ensemble", holdout_photos).iou > 0.4
    with pytest.raises(InputError, match="leave out the network, encoder and members"):
        train(real=photos, out=tmp_path / "other", init=tmp_path / "ensemble", members=3)


@pytest.mark.parametrize("initialization_options", [{}, {"pretrained": False}], ids=["base", "random"])
def test_interrupted_run_resumes_to_same_weights(photos, tmp_path, monkeypatch, initialization_options):
    options = {"real": photos, "holdout": 0, **MINIMAL_RUN_OPTIONS, **initialization_options}
    train(out=tmp_path / "uninterrupted", steps=6, **options)
    save_checkpoint = loop.TrainingLoop.save

    def save_checkpoint_and_interrupt(self):
        self.seconds += 1000 * (self.step == 3)
        save_checkpoint(self)
        if self.step == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_CHECKPOINT_INTERVAL_S", -1)
    monkeypatch.setattr(loop.TrainingLoop, "save", save_checkpoint_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        train(out=tmp_path / "resumed", steps=6, **options)
    with pytest.raises(InputError, match="not finished"):
        Segmenter.load(tmp_path / "resumed")
    assert train(out=tmp_path / "resumed", steps=6, **options).seconds > 1000
    assert (tmp_path / "resumed/model.safetensors").read_bytes() == (
        tmp_path / "uninterrupted/model.safetensors"
    ).read_bytes()
    with pytest.raises(InputError, match="steps was 6, now 7"):
        train(out=tmp_path / "resumed", steps=7, **options)


def test_preprocessing_is_stored_and_inherited(photos, holdout_photos, tmp_path):
    preprocessing = {"crop_px": 64, "clahe": 2, "resize_px": 96}
    train(real=photos, out=tmp_path / "a", steps=100, preprocessing=preprocessing, patch_px=64, batch=4, holdout=0)
    train(real=photos, out=tmp_path / "b", init=tmp_path / "a", minutes=0.01, learning_rate=1e-5, holdout=0)
    model = Segmenter.load(tmp_path / "b")
    image, label_mask, _ = open_dataset(holdout_photos).items[0].load()
    assert model.settings.preprocessing.to_dict() == preprocessing
    mask = model.predict_mask(image)
    crop_window = np.s_[5:69, 33:97]
    assert mask.sum() == mask[crop_window].sum()
    assert (mask & label_mask).sum() / (mask | label_mask)[crop_window].sum() > 0.5


def test_model_stores_bit_depth_despite_hot_pixel(make_photos, tmp_path):
    directory = make_photos(2)
    for path in (directory / "images").iterdir():
        frame = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE).astype(np.uint16) * 16
        frame[0, 0] = 4100
        cv2.imwrite(str(path), frame)
    assert Segmenter.load(train(real=directory, out=tmp_path / "a", steps=1, **MINIMAL_RUN_OPTIONS).out).bit_depth == 12
    result = train(real=directory, out=tmp_path / "b", steps=1, bit_depth=14, **MINIMAL_RUN_OPTIONS)
    assert Segmenter.load(result.out).bit_depth == 14


def test_evaluate_rejects_recompressed_training_image(model, photos, tmp_path):
    for name, suffix in (("images", ".jpg"), ("masks", ".png")):
        (tmp_path / name).mkdir()
        cv2.imwrite(str(tmp_path / name / f"copy{suffix}"), cv2.imread(str(photos / name / "0.png")))
    with pytest.raises(InputError, match=r"copy\.jpg"):
        evaluate(model, tmp_path)


def test_train_rejects_directory_with_unrecognised_config(photos, tmp_path):
    (tmp_path / "config.json").write_text('{"camera": 3}')
    with pytest.raises(InputError, match="holds other files"):
        train(real=photos, out=tmp_path, steps=1, **MINIMAL_RUN_OPTIONS)
    assert (tmp_path / "config.json").read_text() == '{"camera": 3}'


def test_patch_split_preset_has_published_settings():
    settings = TrainSettings.from_options("patch-split")
    assert (settings.preprocessing.crop_px, settings.preprocessing.resize_px) == (1900, 1024)
    assert (settings.patch_px, settings.threshold) == (256, 0.15)


def test_encoder_download_error_lists_offline_options(photos, tmp_path):
    command = [sys.executable, "-m", "scratchforge", "train", "--real", photos, "--init", "imagenet"]
    offline_environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    process = subprocess.run(
        [*command, "--out", tmp_path / "m"], env=offline_environment, capture_output=True, text=True
    )
    assert (process.returncode, "--no-pretrained" in process.stderr, "Traceback" in process.stderr) == (1, True, False)
