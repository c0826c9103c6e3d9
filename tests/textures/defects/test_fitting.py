import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from scratchforge import InputError
from scratchforge.textures import ScratchStatistics, fit
from scratchforge.textures.defects.rasterize import rasterize_scratch

MEASUREMENT = {"width_px": 3, "length_px": 50, "contrast": 20, "direction_deg": 0}
FITTED_FIELDS = {"photographs": [[MEASUREMENT]], "spread": 1, "profile": "measured", "styles": ["straight"]}
USER_FILES = {
    "instances.json": json.dumps({"images": [], "annotations": [], "categories": []}),
    "recipe.toml": 'part = "plate"\ncount = 10\n',
    "count-only-recipe.toml": "count = 10\n",
    "calibrated-recipe.json": json.dumps({"scratches": FITTED_FIELDS}),
    "handwritten-statistics.toml": "width_px = [2, 4]\n",
    "extended-statistics.json": json.dumps(FITTED_FIELDS | {"striation": [0.1, 0.2]}),
    "notes.txt": "Line 2, night shift",
}


@pytest.fixture(scope="module")
def wide_label_statistics(make_photos):
    """Return the statistics fitted to 6 px scratches whose masks are dilated to about 11 px."""
    directory = make_photos(4, shape=(128, 128))
    for path in (directory / "masks").iterdir():
        mask = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        cv2.imwrite(str(path), cv2.dilate(mask, np.ones((5, 5), np.uint8)))
    return fit(directory)


def sample_scratches(statistics):
    rng = np.random.default_rng(0)
    return [scratch for _ in range(10) for scratch in statistics.sample(rng, (128, 128), surface_std=5)]


@pytest.mark.parametrize("filename", ["scratches.json", "scratches.toml"])
def test_fit_recovers_width_and_contrast(photos, tmp_path, filename):
    fit(photos, tmp_path / filename)
    measurements = ScratchStatistics.load(tmp_path / filename).measurements
    assert len(measurements) == 10
    assert np.mean([measurement.width_px for measurement in measurements]) == pytest.approx(6, abs=0.5)
    assert np.mean([measurement.contrast for measurement in measurements]) == pytest.approx(60, abs=2)
    assert cv2.imread(str(tmp_path / f"{filename}.png")).shape == (650, 1430, 3)


def test_measured_profiles_reproduce_label_margin(wide_label_statistics):
    filled_fractions = []
    for scratch in sample_scratches(wide_label_statistics):
        if scratch.form:
            depth, mask = rasterize_scratch(replace(scratch, path_px=scratch.path_px + 64), (128, 128))
            filled_fractions.append((depth[mask] > 0.5).mean())
    assert np.mean(filled_fractions) == pytest.approx(6 / 11, abs=0.08)


def test_gaussian_profile_disables_measured_profiles(wide_label_statistics):
    scratches = sample_scratches(wide_label_statistics.replace(profile="gaussian"))
    assert {scratch.form for scratch in scratches} == {None}


def test_fit_rejects_dataset_without_scratches(make_photos):
    with pytest.raises(InputError, match="no scratches"):
        fit(make_photos(1, contrast=0))


@pytest.mark.parametrize("filename", USER_FILES)
def test_fit_does_not_overwrite_user_file(photos, tmp_path, filename):
    path = tmp_path / filename
    path.write_text(USER_FILES[filename])
    with pytest.raises(InputError, match=f"{filename}: exists, and this command did not write it"):
        fit(photos, path)
    assert path.read_text() == USER_FILES[filename]
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("has_previous_statistics", [False, True])
def test_plot_does_not_overwrite_user_image(photos, tmp_path, has_previous_statistics):
    expected_bytes = (photos / "images/0.png").read_bytes()
    (tmp_path / "part.png").write_bytes(expected_bytes)
    if has_previous_statistics:
        (tmp_path / "part").write_text(json.dumps(FITTED_FIELDS))
    with pytest.raises(InputError, match=r"part\.png: exists, and this command did not write it"):
        fit(photos, tmp_path / "part")
    assert (tmp_path / "part.png").read_bytes() == expected_bytes


@pytest.mark.parametrize(("filename", "keep_statistics"), [("scratches.toml", True), ("scratches.json", False)])
def test_fit_replaces_its_previous_output(photos, holdout_photos, tmp_path, filename, keep_statistics):
    path = tmp_path / filename
    plot_path = tmp_path / f"{filename}.png"
    fit(photos, path)
    previous_plot = plot_path.read_bytes()
    if not keep_statistics:
        path.unlink()
    fit(holdout_photos, path)
    assert len(ScratchStatistics.load(path).photographs) == 4
    assert plot_path.read_bytes() != previous_plot
