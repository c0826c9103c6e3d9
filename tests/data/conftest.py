import json

import cv2
import numpy as np
import pytest
from PIL import Image

from scratchforge.data import open_dataset


@pytest.fixture
def write_files(tmp_path):
    """Return a function that writes {relative path: content} under `tmp_path`.

    Text is written with a byte-order mark and CRLF line endings.
    """

    def write_contents(files, directory=tmp_path):
        for name, content in files.items():
            path = directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Image.Image):
                content.save(path, exif=content.getexif())
            elif isinstance(content, np.ndarray):
                cv2.imwrite(str(path), content * np.uint8(255) if content.dtype == bool else content)
            elif isinstance(content, bytes):
                path.write_bytes(content)
            else:
                text = content if isinstance(content, str) else json.dumps(content)
                path.write_text(text, "utf-8-sig", newline="\r\n")
        return directory

    return write_contents


@pytest.fixture(scope="session")
def load_masks():
    """Return a function that loads a dataset's scratch masks, keyed by item stem."""
    return lambda source, *classes: {item.stem: item.load().mask for item in open_dataset(source, classes).items}


@pytest.fixture(scope="session")
def count_pixels(load_masks):
    """Return a function that counts a dataset's scratch pixels, keyed by item stem."""
    return lambda source, *classes: {stem: mask.sum() for stem, mask in load_masks(source, *classes).items()}


@pytest.fixture(scope="session")
def image():
    return np.random.default_rng(0).integers(100, 120, (96, 128), np.uint8)


@pytest.fixture(scope="session")
def scratch():
    """Return a rectangular mask of 100×4 = 400 px."""
    mask = np.zeros((96, 128), bool)
    mask[20:24, 10:110] = True
    return mask


@pytest.fixture(scope="session")
def dent():
    """Return a rectangular mask of 30×30 = 900 px."""
    mask = np.zeros((96, 128), bool)
    mask[50:80, 20:50] = True
    return mask


@pytest.fixture(scope="session")
def sample_strokes():
    """Return a function that samples a 96×128 mask of three disjoint polylines, 1, 2 and 3 px wide."""

    def sample_mask(seed):
        rng = np.random.default_rng(seed)
        mask = np.zeros((96, 128), np.uint8)
        for band_index, width_px in enumerate((1, 2, 3)):
            vertices = np.column_stack([(5, 60, 120), rng.integers(2, 26, 3) + 32 * band_index])
            for offset in range(width_px):
                cv2.polylines(mask, [np.add(vertices, (0, offset)).astype(np.int32)], False, 1)
        return mask > 0

    return sample_mask
