import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import trimesh
from skimage.metrics import peak_signal_noise_ratio

from scratchforge.data import open_dataset
from scratchforge.data.metadata import DatasetManifest
from scratchforge.render import render
from scratchforge.render.generator import RenderGenerator
from scratchforge.render.renderers import QUALITIES
from scratchforge.runtime.process_pool import ProcessPool
from scratchforge.scenes import load_recipe

pytestmark = pytest.mark.slow

SECOND_PYTHON = Path(__file__).parents[2] / ".venv-second/bin/python"


def test_worker_memory_is_stable_over_1000_frames():
    generator = RenderGenerator(load_recipe(size=128), QUALITIES["default"])
    rss_mb_by_frame_count = {}
    with ProcessPool(1) as pool:
        for index, sample in pool.map(generator.generate, range(1000)):
            assert not isinstance(sample, Exception), sample
            frame_count = index + 1
            if frame_count in (100, 1000):
                rss_bytes = sum(child.memory_info().rss for child in psutil.Process().children())
                rss_mb_by_frame_count[frame_count] = rss_bytes / 1e6
    print(f"Worker memory in MB, by frame count: {rss_mb_by_frame_count}")
    assert rss_mb_by_frame_count[1000] < 1.1 * rss_mb_by_frame_count[100]


def test_mesh_with_million_faces_is_rendered(tmp_path):
    mesh = trimesh.creation.torus(40, 15, major_sections=1000, minor_sections=500)
    assert len(mesh.faces) >= 1_000_000
    mesh.export(tmp_path / "torus.stl")
    result = render(part=tmp_path / "torus.stl", out=tmp_path / "dataset", count=2, size=256, clean_share=0, workers=1)
    print(result)
    assert [item.load().mask.any() for item in open_dataset(result.out).items] == [True, True]


@pytest.mark.parametrize(("quality", "count", "size"), [("default", 6, 256), ("reference", 2, 96)])
def test_supported_bpy_versions_render_same_images(tmp_path, quality, count, size):
    arguments = ["-m", "scratchforge", "render", "--quality", quality, "--count", str(count), "--size", str(size)]
    directories = tmp_path / "first", tmp_path / "second"
    for python, directory in zip((sys.executable, SECOND_PYTHON), directories, strict=True):
        subprocess.run([python, *arguments, "--out", directory], check=True)
    assert len({DatasetManifest.read(directory).versions["bpy"] for directory in directories}) == 2
    item_pairs = zip(*(open_dataset(directory).items for directory in directories), strict=True)
    with np.errstate(divide="ignore"):
        psnr_values = [
            peak_signal_noise_ratio(item.load().image, other_item.load().image) for item, other_item in item_pairs
        ]
    print(f"{quality}: PSNR between the versions {np.round(psnr_values, 1)}")
    assert min(psnr_values) >= 35
