import runpy
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import torch

import scratchforge
from scratchforge import InputError
from scratchforge.segment import Segmenter, export_onnx

EXAMPLE_PATH = Path(__file__).parents[2] / "examples/run_onnx.py"


@pytest.fixture
def segmenter(make_threshold_segmenter, monkeypatch):
    """Return the closed-form segmenter, which `Segmenter.load` then returns for any directory."""
    segmenter = make_threshold_segmenter(preprocessing={"scale": 1.5, "crop_px": 100})
    monkeypatch.setattr(Segmenter, "load", lambda *_: segmenter)
    return segmenter


def test_export_is_replaceable_has_no_source_paths_and_applies_scale(segmenter, tmp_path):
    for _ in range(2):
        path = export_onnx("model", tmp_path / "model.onnx")
    for module in (scratchforge, torch):
        assert str(Path(module.__file__).parent).encode() not in path.read_bytes()
    assert b".py" not in path.read_bytes()

    image = np.full((90, 130, 1), 110, np.uint8)
    image[40:46] = 240
    cv2.imwrite(str(tmp_path / "a.png"), image)
    runpy.run_path(EXAMPLE_PATH)["main"](path, tmp_path / "a.png", tmp_path / "mask.png")
    mask = cv2.imread(tmp_path / "mask.png", cv2.IMREAD_GRAYSCALE) > 0
    assert mask.sum() == 6 * 100
    assert np.array_equal(mask, segmenter.predict_mask(image))


@pytest.mark.parametrize("content", [b"notes", onnx.ModelProto(producer_name="another tool").SerializeToString()])
def test_export_does_not_replace_other_file(segmenter, tmp_path, content):
    (path := tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(InputError, match="did not write"):
        export_onnx("model", path)
    assert path.read_bytes() == content
