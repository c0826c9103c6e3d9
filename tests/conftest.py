import subprocess
import sys

import cv2
import numpy as np
import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers
from hypothesis.internal.constants_ast import Constants

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")
# Hypothesis also draws literals from the modules imported so far, so its examples would depend on the test order.
providers._get_local_constants = Constants


def sample_surface(rng, shape, mean_intensity):
    grain = cv2.GaussianBlur(rng.standard_normal(shape), (0, 0), 1.2)
    return mean_intensity + 5 * grain / grain.std()


@pytest.fixture(scope="session")
def make_photos(tmp_path_factory):
    """Return a function that writes a labelled dataset: a noisy surface with one straight 6 px line per image."""

    def write_photos(count=8, shape=(96, 96), contrast=60, level=110, colour=False, seed=0, directory=None):
        directory = directory or tmp_path_factory.mktemp("photos")
        rng = np.random.default_rng(seed)
        for name in ("images", "masks"):
            (directory / name).mkdir(parents=True)
        rows, columns = np.indices(shape)
        for index in range(count):
            angle = rng.uniform(0, np.pi)
            y, x = rng.uniform(0.35, 0.65, 2) * shape
            distance = np.abs((rows - y) * np.cos(angle) - (columns - x) * np.sin(angle))
            mask = (distance < 3) & bool(contrast)
            image = sample_surface(rng, shape, level) + contrast * mask
            if colour:
                image = image[..., None] * [0.8, 1, 1.1]
            cv2.imwrite(str(directory / f"images/{index}.png"), image.clip(0, 255).round().astype(np.uint8))
            cv2.imwrite(str(directory / f"masks/{index}.png"), mask.astype(np.uint8) * 255)
        return directory

    return write_photos


@pytest.fixture(scope="session")
def photos(make_photos):
    return make_photos(10)


@pytest.fixture(scope="session")
def holdout_photos(make_photos):
    return make_photos(4, shape=(75, 131), seed=1)


@pytest.fixture(scope="session")
def model(photos, tmp_path_factory):
    from scratchforge.segment import train

    return train(real=photos, out=tmp_path_factory.mktemp("model"), steps=60, patch_px=64).out


@pytest.fixture(scope="session")
def diffusion(make_photos, tmp_path_factory):
    from scratchforge import synth

    clean_images = make_photos(4, contrast=0) / "images"
    return synth.train(clean_images, out=tmp_path_factory.mktemp("ddpm"), steps=60, batch=8).out


@pytest.fixture(scope="session")
def run_cli():
    def run_subprocess(*arguments):
        command = [sys.executable, "-m", "scratchforge", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return run_subprocess


@pytest.fixture(scope="session")
def read_directory_files():
    """Return a function that reads every file of a directory except .lock, to compare two runs byte for byte."""

    def read_files(directory):
        paths = (path for path in directory.rglob("*") if path.is_file() and path.name != ".lock")
        return {path.relative_to(directory): path.read_bytes() for path in paths}

    return read_files
