import shutil
from pathlib import Path

import numpy as np
import pytest

from scratchforge import InputError
from scratchforge.data import open_dataset
from scratchforge.evaluate import calibrate
from scratchforge.render import render
from scratchforge.scenes import load_recipe

FORMAT_1_DIRECTORY = Path(__file__).parents[2] / "compatibility/format_1"


@pytest.fixture(scope="module")
def calibration(photos, tmp_path_factory):
    """Return the result of a `calibrate` run that overwrites a format 1 recipe and its contact sheet."""
    directory = tmp_path_factory.mktemp("calibration")
    for name in ("recipe.toml", "recipe.jpg"):
        shutil.copy(FORMAT_1_DIRECTORY / name, directory)
    return calibrate(photos, out=directory / "recipe.toml", minutes=0.1)


def test_recipe_ranges_contain_photograph_statistics(calibration):
    recipe = load_recipe(calibration.out)
    assert recipe.sensor.mono
    assert recipe.sensor.level[0] < 110 < recipe.sensor.level[1] < 130
    assert (len(recipe.finishes), len(recipe.scratches.photographs)) == (6, 10)
    assert calibration.sheet.read_bytes() != (FORMAT_1_DIRECTORY / "recipe.jpg").read_bytes()


def test_renders_have_the_photographed_contrast(calibration, tmp_path):
    recipe = load_recipe(calibration.out)
    items = open_dataset(render(recipe, count=8, clean_share=0, out=tmp_path).out).items
    actual_contrast = np.median([scratch["contrast"] for item in items for scratch in item.metadata["scratches"]])
    expected_contrast = np.median([scratch.contrast for scratch in recipe.scratches.measurements])
    assert actual_contrast == pytest.approx(expected_contrast, rel=0.3)


@pytest.mark.parametrize(
    "files",
    [
        {"line.toml": b'part = "plate"'},
        {"line.toml": b'[[finishes]]\nname = "steel"', "line.jpg": b"photograph"},
        {"line.toml": b"not TOML", "line.jpg": b"photograph"},
        {"line.jpg": b"photograph"},
        {"line.toml": (FORMAT_1_DIRECTORY / "recipe.toml").read_bytes()},
    ],
    ids=["recipe", "recipe_and_image", "invalid_toml", "image", "copy_of_calibrated_recipe"],
)
def test_calibrate_does_not_overwrite_unrecognised_files(photos, tmp_path, files):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match="this command did not write it"):
        calibrate(photos, out=tmp_path / "line.toml")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files
