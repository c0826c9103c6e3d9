import json

import numpy as np
import pytest

from scratchforge import InputError, synth
from scratchforge.synth.diffusion.model import DiffusionModel


def test_training_excludes_labelled_scratches(colour_diffusion):
    model = DiffusionModel.load(colour_diffusion, "cpu")
    np.testing.assert_allclose(model.prior.means.mean(axis=0), [121, 110, 88], atol=2)
    assert model.prior.texture_std == pytest.approx(5, rel=0.2)
    assert model.offset == pytest.approx(106.3, abs=1.5)


def test_train_rejects_resume_with_different_images(diffusion, grey_backgrounds):
    with pytest.raises(InputError, match="data was"):
        synth.train(grey_backgrounds, out=diffusion, steps=60, batch=8)


def test_train_rejects_directory_with_unrelated_manifest(grey_backgrounds, tmp_path):
    manifest_path = tmp_path / "scratchforge.json"
    manifest_path.write_text('{"owner": "user"}')
    with pytest.raises(InputError, match="holds other files"):
        synth.train(grey_backgrounds, out=tmp_path, steps=1)
    assert manifest_path.read_text() == '{"owner": "user"}'


def test_generate_rejects_unfinished_model(diffusion, tmp_path):
    manifest = json.loads((diffusion / "scratchforge.json").read_text())
    initial_manifest = {key: manifest[key] for key in ("kind", "format", "channels", "settings", "data")}
    (tmp_path / "scratchforge.json").write_text(json.dumps(initial_manifest))
    with pytest.raises(InputError, match="training is not finished"):
        synth.generate(tmp_path, out=tmp_path / "samples")
