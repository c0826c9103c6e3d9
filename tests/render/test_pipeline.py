import subprocess
import sys

import cv2
import numpy as np
import OpenEXR
import pytest

from scratchforge import InputError
from scratchforge.data import open_dataset
from scratchforge.render import render

RENDER_BLEND_SCRIPT = """
import sys
import bpy

bpy.ops.wm.open_mainfile(filepath=sys.argv[1])
scene = bpy.context.scene
scene.cycles.samples = 4
scene.render.image_settings.file_format = "PNG"
scene.render.filepath = sys.argv[2]
bpy.ops.render.render(write_still=True)
"""
CUSTOM_RECIPE = """
part = "plate"
finishes = [{ name = "custom", colour_map = "yellow.png", normal_map = "flat.png" }]
[lights]
hdri = "cyan.exr"
[sensor]
bits = 16
"""


@pytest.fixture(scope="module")
def custom_dataset_directory(tmp_path_factory):
    """Render a dataset of a yellow surface under cyan light, which appears green, and return its directory."""
    directory = tmp_path_factory.mktemp("custom")
    cv2.imwrite(str(directory / "yellow.png"), np.full((8, 8, 3), (90, 200, 200), np.uint8))
    cv2.imwrite(str(directory / "flat.png"), np.full((8, 8, 3), (255, 128, 128), np.uint8))
    OpenEXR.File({}, {"RGB": np.full((16, 32, 3), (0.1, 1, 1), np.float16)}).write(str(directory / "cyan.exr"))
    recipe_path = directory / "recipe.toml"
    recipe_path.write_text(CUSTOM_RECIPE)
    return render(recipe_path, out=directory / "dataset", count=1, size="80x48", save_blend=True, quality="draft").out


def test_resumed_run_equals_uninterrupted_run(tmp_path, read_directory_files):
    complete_directory = tmp_path / "complete"
    resumed_directory = tmp_path / "resumed"
    render(out=complete_directory, count=5, size=64, workers=2, device="cpu")
    render(out=resumed_directory, count=3, size=64, workers=1, device="cpu")
    (resumed_directory / "masks/0000001.png").unlink()
    with (resumed_directory / "metadata.jsonl").open("a") as metadata_file:
        metadata_file.write('{"file_name": "images/00')
    assert render(out=resumed_directory, count=5, size=64, workers=1, device="cpu").made == 3
    assert read_directory_files(resumed_directory) == read_directory_files(complete_directory)


def test_resume_with_different_recipe_is_rejected(custom_dataset_directory, read_directory_files):
    expected_files = read_directory_files(custom_dataset_directory)
    recipe_path = custom_dataset_directory.parent / "recipe.toml"
    with pytest.raises(InputError, match=r"recipe\.seed was 0, now 1"):
        render(recipe_path, out=custom_dataset_directory, count=1, size="80x48", quality="draft", seed=1)
    assert read_directory_files(custom_dataset_directory) == expected_files


def test_texture_maps_hdri_and_bit_depth_are_applied(custom_dataset_directory):
    (item,) = open_dataset(custom_dataset_directory).items
    image = cv2.imread(str(item.image), cv2.IMREAD_UNCHANGED)
    blue, green, red = image.mean(axis=(0, 1))
    assert (image.dtype, image.shape, item.metadata["rig"]) == (np.uint16, (48, 80, 3), "hdri")
    assert green > 1.5 * max(red, blue)


def test_saved_blend_file_renders_same_material(custom_dataset_directory, tmp_path):
    blend_path = custom_dataset_directory / "blend/0000000.blend"
    image_path = tmp_path / "frame.png"
    subprocess.run([sys.executable, "-c", RENDER_BLEND_SCRIPT, blend_path, image_path], check=True, capture_output=True)
    image = cv2.imread(str(image_path))
    blue, green, _ = image.mean(axis=(0, 1))
    assert image.shape == (48, 80, 3)
    assert green > 1.5 * blue


def test_gpu_request_without_gpu_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(InputError, match="no GPU is usable"):
        render(out=tmp_path, count=1, size=32, device="gpu")
    assert not (tmp_path / "dataset.json").exists()
