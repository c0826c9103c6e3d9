import json
import os

import pytest

from scratchforge import InputError
from scratchforge.runtime.config import ExistingPath, Settings, Size
from scratchforge.runtime.manifest import Manifest, require_same_settings


class ExampleSettings(Settings):
    size: Size = (64, 64)
    mesh: ExistingPath | None = None
    new_setting: int = 5


class ExampleManifest(Manifest):
    FILENAME = "example.json"
    KIND = "example"

    settings: ExampleSettings


def test_new_setting_at_its_default_does_not_block_resume(tmp_path):
    stored_manifest = {"settings": {"size": 96}}
    require_same_settings(tmp_path, stored_manifest, {"settings": ExampleSettings(size=(96, 96))})
    with pytest.raises(InputError, match=r"settings\.new_setting was 5, now 6"):
        require_same_settings(tmp_path, stored_manifest, {"settings": ExampleSettings(size=(96, 96), new_setting=6)})


def test_moved_input_file_is_compared_by_its_hash(tmp_path):
    mesh_path = tmp_path / os.fsdecode("pièce.stl".encode("latin-1"))
    mesh_path.touch()
    ExampleManifest(settings=ExampleSettings(mesh=mesh_path), inputs="abc").write(tmp_path)
    settings = ExampleSettings(mesh=mesh_path.rename(tmp_path / "moved.stl"))
    stored_manifest = ExampleManifest.read(tmp_path)
    assert stored_manifest.settings.mesh == mesh_path
    require_same_settings(tmp_path, stored_manifest, {"settings": settings, "inputs": "abc"})
    with pytest.raises(InputError, match="inputs was abc, now def"):
        require_same_settings(tmp_path, stored_manifest, {"settings": settings, "inputs": "def"})


def test_manifest_preserves_unknown_keys(tmp_path):
    content = {"kind": "example", "format": 1, "settings": {"size": [64, 64], "new_setting": 5}, "note": [1, None]}
    (tmp_path / "example.json").write_text(json.dumps(content))
    ExampleManifest.read(tmp_path).write(tmp_path)
    assert json.loads((tmp_path / "example.json").read_text()) == content


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"kind": "other", "format": 1}, "does not describe a Scratchforge example"),
        ({"kind": "example", "format": 2}, "format 2 needs a newer Scratchforge"),
        ({"kind": "example", "format": 1}, "example.json: settings: Field required"),
    ],
)
def test_read_rejects_invalid_manifest(tmp_path, content, message):
    (tmp_path / "example.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=message):
        ExampleManifest.read(tmp_path)
