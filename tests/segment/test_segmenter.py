import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

import scratchforge.segment
from scratchforge import InputError
from scratchforge.data import open_dataset
from scratchforge.segment import Segmenter
from scratchforge.segment.segmenter import resolve_model_directory
from scratchforge.segment.tiling import compute_tile_positions

RELEASED_MODEL = Path(__file__).parents[1] / "compatibility/format_1/segmenter"


@pytest.fixture
def model_copy(tmp_path):
    return shutil.copytree(RELEASED_MODEL, tmp_path / "model")


@pytest.mark.parametrize("name", ["base", Path("base")])
def test_base_resolves_to_package_unless_local_model_exists(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("base").mkdir()
    assert resolve_model_directory(name) == Path(scratchforge.segment.__file__).parent / "base"
    assert resolve_model_directory("runs/base") == Path("runs/base")
    Path("base/config.json").touch()
    assert resolve_model_directory(name) == Path("base")


@pytest.mark.parametrize(
    ("length", "fixed_size_px", "expected"),
    [(1000, None, (544, [0, 456])), (10, None, (64, [0])), (75, None, (64, [0, 11])), (300, 128, (128, [0, 86, 172]))],
)
def test_tile_positions(length, fixed_size_px, expected):
    assert compute_tile_positions(length, fixed_size_px) == expected


@given(st.integers(1, 1700), st.integers(1, 150), st.sampled_from(["unet-lite", "fpn"]))
def test_blended_tiles_match_closed_form_at_any_size(make_threshold_segmenter, height, width, network):
    image = np.random.default_rng(0).integers(0, 256, (height, width, 1), np.uint8)
    expected = 1 / (1 + np.exp(-(image[..., 0] - 176.0) / 12))
    actual = make_threshold_segmenter(network=network).predict_probabilities(image)
    np.testing.assert_allclose(actual, expected, atol=0.01)


def test_four_flips_make_prediction_flip_equivariant(holdout_photos):
    segmenter = Segmenter.load(RELEASED_MODEL)
    image = open_dataset(holdout_photos).items[0].load().image[:64, :128]  # This size needs no padding.

    def measure_asymmetry():
        flipped_probabilities = segmenter.predict_probabilities(image[::-1].copy())
        return np.abs(flipped_probabilities[::-1] - segmenter.predict_probabilities(image)).max()

    assert measure_asymmetry() > 0.01
    segmenter.settings = segmenter.settings.replace(mirrors=4)
    assert measure_asymmetry() < 1e-5


def test_save_stores_bit_depth_and_signatures_and_keeps_other_keys(model_copy):
    segmenter = Segmenter.load(model_copy)
    assert (segmenter.bit_depth, segmenter.signatures) == (None, [])
    segmenter.bit_depth, segmenter.signatures = 12, ["abc"]
    segmenter.save(model_copy, {"camera": {"serial": 7}})
    reloaded_segmenter = Segmenter.load(model_copy)
    assert (reloaded_segmenter.bit_depth, reloaded_segmenter.signatures, reloaded_segmenter.settings) == (
        12,
        ["abc"],
        segmenter.settings,
    )
    assert json.loads((model_copy / "config.json").read_text())["camera"] == {"serial": 7}


def test_load_rejects_nan_weights(model_copy):
    weights = {name: tensor.clone() for name, tensor in load_file(model_copy / "model.safetensors").items()}
    next(tensor for tensor in weights.values() if tensor.ndim == 4)[0] = float("nan")
    save_file(weights, model_copy / "model.safetensors")
    with pytest.raises(InputError, match="NaN"):
        Segmenter.load(model_copy)


def test_load_names_invalid_manifest_field(model_copy):
    path = model_copy / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"threshold": 50}))
    with pytest.raises(InputError, match=r"config\.json: threshold"):
        Segmenter.load(model_copy)
