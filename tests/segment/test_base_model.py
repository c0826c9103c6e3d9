import os
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch

from scratchforge import InputError
from scratchforge.data import open_dataset
from scratchforge.evaluate import evaluate
from scratchforge.segment import Segmenter, TrainSettings, pretrain, train
from scratchforge.segment.augmentation import paste_defects
from scratchforge.segment.image_summary import DefectSummary
from scratchforge.segment.initialization import convert_to_greyscale_input, resolve_initial_model
from scratchforge.segment.replay_buffer import ReplayBuffer
from scratchforge.segment.schedule import choose_schedule, choose_working_scale
from scratchforge.segment.segmenter import BASE_MODEL_DIRECTORY
from scratchforge.training import loop

TINY_PRETRAINING = {"batch": 2, "patch_px": 64, "pretrained": False, "device": "cpu"}


def test_base_is_within_size_limit():
    assert (BASE_MODEL_DIRECTORY / "model.safetensors").stat().st_size < 25e6


@pytest.mark.parametrize(("colour", "contrast"), [(False, 60), (True, -60)])
def test_base_segments_lines_without_training(make_photos, colour, contrast):
    assert evaluate("base", make_photos(4, shape=(160, 160), colour=colour, contrast=contrast)).iou > 0.4


def test_base_predicts_and_trains_without_downloads(photos, tmp_path):
    script = (
        "import sys; from scratchforge.segment import predict, train;"
        "print(predict('base', sys.argv[1], out='found').images, train(real=sys.argv[1], out='model', steps=1).steps)"
    )
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    command = [sys.executable, "-c", script, photos]
    process = subprocess.run(command, cwd=tmp_path, env=offline, capture_output=True, text=True)
    assert process.stdout.split() == ["10", "1"], process.stderr


@pytest.mark.parametrize(
    ("init", "options", "starts_from_base"),
    [
        (None, {}, True),
        (None, {"network": "unet-lite", "encoder": "mobilenetv3_large_100", "members": 1}, True),
        ("base", {}, True),
        ("imagenet", {}, False),
        (None, {"network": "unet"}, False),
        (None, {"encoder": "resnet18"}, False),
        (None, {"members": 2}, False),
        (None, {"pretrained": False}, False),
        (None, {"preset": "patch-split"}, False),
    ],
)
def test_base_is_default_start_of_default_architecture(init, options, starts_from_base, tmp_path):
    directory = resolve_initial_model(init, TrainSettings.from_options(**options), tmp_path)
    assert directory == (BASE_MODEL_DIRECTORY if starts_from_base else None)


def test_greyscale_conversion_preserves_output(photos):
    image = open_dataset(photos).items[0].load().image
    model = Segmenter.load("base", "cpu")
    expected = model.predict_probabilities(image)
    convert_to_greyscale_input(model.network)
    model.channels = 1
    assert np.abs(model.predict_probabilities(image) - expected).mean() < 0.002


def test_fine_tuning_keeps_batch_norm_statistics(model):
    base_state, state = (Segmenter.load(name, "cpu").network.state_dict() for name in ("base", model))
    names = [name for name in state if name.endswith("running_var")]
    assert names and all(torch.allclose(state[name], base_state[name]) for name in names)
    assert not torch.equal(state["head.0.weight"], base_state["head.0.weight"])


def test_train_adapts_to_clean_images_alone(make_photos, holdout_photos, tmp_path):
    (tmp_path / "clean").mkdir()
    for path in make_photos(3, contrast=0, seed=7).glob("images/*"):
        path.rename(tmp_path / "clean" / path.name)
    result = train(real=tmp_path / "clean", out=tmp_path / "model", steps=8, patch_px=64)
    assert evaluate(result.out, holdout_photos).iou > 0.4
    with pytest.raises(InputError, match="every mask is empty"):
        train(real=tmp_path / "clean", out=tmp_path / "other", procedural=False)


def test_schedule_lengthens_with_label_count():
    schedules = [choose_schedule(TrainSettings(procedural=True), count) for count in (0, 1, 5, 20, 5000)]
    assert [schedule.steps for schedule in schedules] == [300, 300, 600, 1000, 1000]
    assert all(schedule.replay_fraction > 0 for schedule in schedules)
    assert choose_schedule(TrainSettings(), 1).replay_fraction == 0


@pytest.mark.parametrize(("widths_px", "expected"), [([2], 1), ([24], 1), ([30], 0.707), ([90], 0.25), ([3, 3, 90], 1)])
def test_working_scale_follows_label_width(widths_px, expected):
    assert choose_working_scale([DefectSummary(100 * width, width, True) for width in widths_px]) == expected


def test_pasted_defect_keeps_relative_contrast():
    source_label = np.zeros((64, 64, 2), np.uint8)
    source_label[..., 1] = 255
    label = source_label.copy()
    source_label[30:36, 10:50, 0] = 255
    source_image = np.where(source_label[..., :1], 100, 200).astype(np.float32)
    image = np.full((64, 64, 1), 80, np.float32)
    paste_defects(image, label, source_image, source_label, np.random.default_rng(0))
    assert np.array_equal(label, source_label)
    assert 28 < image[33, 30, 0] < 53
    assert (image[:24] == 80).all()


def test_replay_buffer_keeps_labels_aligned_and_resumes_stream():
    generated_indices = []

    def generate_sample(index):
        generated_indices.append(index)
        mask = cv2.line(np.zeros((16, 16), np.uint8), (1, 2), (index % 16, 15), 255)
        return np.dstack([mask // 2] * 3 + [mask, np.full_like(mask, 255)])

    options = {"batch_size": 8, "new_count": 2, "worker_count": 0, "device": torch.device("cpu")}
    buffer = ReplayBuffer(generate_sample, first_step=10, **options)
    for step in range(10, 13):
        images, labels = buffer.sample_batch(step, 0, np.random.default_rng(step))
        assert torch.equal(images[..., 0] > 0, labels[..., 0] == 1) and labels[..., 0].any()
    assert generated_indices[-6:] == list(range(20, 26))


def test_pretrain_resumes_and_serves_as_initial_model(photos, tmp_path, monkeypatch):
    save_checkpoint = loop.TrainingLoop.save

    def interrupt_at_step_two(self):
        save_checkpoint(self)
        if self.step == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_CHECKPOINT_INTERVAL_S", -1)
    monkeypatch.setattr(loop.TrainingLoop, "save", interrupt_at_step_two)
    with pytest.raises(KeyboardInterrupt):
        pretrain(out=tmp_path / "base", steps=3, **TINY_PRETRAINING)
    assert pretrain(out=tmp_path / "base", steps=3, **TINY_PRETRAINING).steps == 3
    result = train(real=photos, init=tmp_path / "base", out=tmp_path / "model", steps=1, holdout=0)
    fine_tuned = Segmenter.load(result.out)
    assert (fine_tuned.channels, fine_tuned.settings.procedural, fine_tuned.settings.batch) == (1, True, 8)


def test_pretrain_mixes_generated_datasets_and_rejects_photographs(photos, tmp_path):
    from scratchforge import synth

    with pytest.raises(InputError, match="holds photographs"):
        pretrain([photos], out=tmp_path / "rejected", steps=1, **TINY_PRETRAINING)
    dataset = synth.generate(
        method="darken", backgrounds=photos, count=2, size=64, workers=1, out=tmp_path / "data"
    ).out
    pretrain([dataset], out=tmp_path / "mixed", steps=1, dataset_share=1, **TINY_PRETRAINING)
    pretrain(out=tmp_path / "procedural", steps=1, **TINY_PRETRAINING)
    assert (tmp_path / "mixed/curves.json").read_text() != (tmp_path / "procedural/curves.json").read_text()
    with pytest.raises(InputError, match=r"0\.png"):
        evaluate(tmp_path / "mixed", photos)
