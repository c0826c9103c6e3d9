import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

from scratchforge.data import open_dataset
from scratchforge.data.masks import read_mask
from scratchforge.evaluate import evaluate
from scratchforge.segment import Segmenter, export_onnx, train
from scratchforge.segment.networks import NETWORKS, build_network


@pytest.mark.parametrize("network", NETWORKS)
def test_network_learns_reloads_and_accepts_any_image_size(network, photos, holdout_photos, tmp_path):
    train(
        real=photos,
        out=tmp_path / "a",
        network=network,
        pretrained=False,
        steps=60 if network == "unet++" else 40,  # With random weights, unet++ predicts an empty mask for 35 steps.
        patch_px=64,
        batch=3,
        holdout=0,
        learning_rate=2e-3,
        defect_share=1,
    )
    assert evaluate(tmp_path / "a", holdout_photos).iou > 0.4
    model, image = Segmenter.load(tmp_path / "a"), open_dataset(holdout_photos).items[0].load().image
    model.save(tmp_path / "a", json.loads((tmp_path / "a/config.json").read_text()))
    probability = Segmenter.load(tmp_path / "a").predict_probabilities(image.repeat(3, axis=2))
    assert probability.shape == (75, 131)
    np.testing.assert_allclose(probability, model.predict_probabilities(image), atol=1e-6)
    model.network, model.channels = build_network(network, None, 3, False).eval(), 3
    assert model.predict_probabilities(image[:33, :7]).shape == (33, 7)


def test_transcnn_has_published_parameter_count():
    network = build_network("transcnn", None, 1, False)
    assert sum(parameter.numel() for parameter in network.parameters()) == pytest.approx(60.8e6, rel=0.05)


def test_nested_unet_matches_smp_and_pruned_levels_match_auxiliary_heads():
    images = torch.randn(1, 1, 64, 64)
    network = build_network("unet++", None, 1, False).eval()
    torch.testing.assert_close(network(images), network.whole(images))
    network.training = True
    heads = network(images)
    for level in (3, 2, 1):
        network.prune(level)
        torch.testing.assert_close(network(images), heads[level])


def test_onnx_example_matches_torch_mask(model, holdout_photos, tmp_path):
    export_onnx(model, tmp_path / "m.onnx")
    item = open_dataset(holdout_photos).items[0]
    example_path = Path(__file__).parents[3] / "examples/run_onnx.py"
    subprocess.run([sys.executable, example_path, tmp_path / "m.onnx", item.image, tmp_path / "mask.png"], check=True)
    expected_mask = Segmenter.load(model).predict_mask(item.load().image)
    assert expected_mask.sum() > 200
    assert (
        read_mask(tmp_path / "mask.png") != expected_mask
    ).sum() <= 0.02 * expected_mask.sum()  # torch may use bfloat16.


@pytest.mark.slow
@pytest.mark.parametrize("network", NETWORKS)
def test_onnx_export_matches_torch(network, photos, tmp_path):
    train(
        real=photos,
        out=tmp_path / "m",
        network=network,
        pretrained=False,
        steps=2,
        members=1 + (network == "unet-lite"),
        patch_px=64,
        batch=2,
        holdout=0,
    )
    image = open_dataset(photos).items[0].load().image[:64, :64]
    session = onnxruntime.InferenceSession(export_onnx(tmp_path / "m", tmp_path / "m.onnx"))
    (actual,) = session.run(None, {"image": image.astype(np.float32)})
    assert np.abs(actual - Segmenter.load(tmp_path / "m").predict_probabilities(image)).mean() < 5e-3
