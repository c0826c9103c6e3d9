import json
import shutil

import numpy as np
import pytest

from scratchforge.data import open_dataset
from scratchforge.render import render


@pytest.fixture(scope="session")
def blade_settings():
    """Return the recipe keys that fix the part, the lens and the light."""
    return {
        "size": 128,
        "clean_share": 0,
        "blade": {"twist_deg": 35, "camber": 0.08, "taper": 0.8},
        "view": {"whole_share": 1, "angle_deg": 20},
        "lights": {"rigs": ["coaxial"], "spread_deg": 18, "bearing_deg": 40, "ambient": 0.1, "backdrop": 0.02},
        "blemishes": {"stain": 0},
        "scratches": {"width_px": [2, 4], "count": 2},
    }


@pytest.fixture(scope="session")
def reference_renders(tmp_path_factory, blade_settings):
    """Return the directory of three reference renders with seed 1 and a roughness of 0.3."""
    finishes = [{"name": "reference", "roughness": 0.3}]
    return render(out=tmp_path_factory.mktemp("reference"), count=3, seed=1, finishes=finishes, **blade_settings).out


@pytest.fixture(scope="session")
def candidate_renders(tmp_path_factory, blade_settings):
    """Return the directory of one render per finish. The finish most similar to the references is named "<b>&"."""
    roughness_by_name = {"far": 0.8, "<b>&": 0.32, "intermediate": 0.5}
    finishes = [{"name": name, "roughness": roughness} for name, roughness in roughness_by_name.items()]
    return render(out=tmp_path_factory.mktemp("candidates"), count=3, finishes=finishes, **blade_settings).out


@pytest.fixture
def make_posed_photos(reference_renders, tmp_path):
    """Return a function that copies the references as photographs, with a lateral error in views.json."""

    def write_photos(position_error_mm):
        directory = tmp_path / "posed"
        for name in ("images", "masks"):
            shutil.copytree(reference_renders / name, directory / name)
        views = {item.stem: item.metadata["view"] for item in open_dataset(reference_renders).items}
        for view in views.values():
            view["position_mm"] = (view["position_mm"] + position_error_mm * np.array(view["axes"][0])).tolist()
        (directory / "views.json").write_text(json.dumps(views))
        return directory

    return write_photos
