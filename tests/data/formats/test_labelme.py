import base64

import cv2
import numpy as np
import pytest

from scratchforge import InputError
from scratchforge.data import open_dataset


def create_shape(label, left, top, right, bottom, shape_type="polygon"):
    corners = [[left, top], [right, top], [right, bottom], [left, bottom]]
    return {"label": label, "shape_type": shape_type, "points": corners[::2] if shape_type == "rectangle" else corners}


SCRATCH = create_shape("scratch", 10, 20, 109, 23)


@pytest.fixture
def write_shapes(write_files, image):
    return lambda *shapes: write_files(
        {"a.png": image, "a.json": {"shapes": shapes, "imageWidth": 128, "imageHeight": 96}}
    )


@pytest.mark.parametrize("shape_type", [None, "polygon", "oriented_rectangle"])
def test_polygon_includes_its_outline(shape_type, write_shapes, load_masks, scratch):
    assert np.array_equal(load_masks(write_shapes(SCRATCH | {"shape_type": shape_type}))["a"], scratch)


@pytest.mark.parametrize("shape_type", ["polygon", "rectangle"])
def test_background_shape_is_subtracted_from_mask(shape_type, write_shapes, count_pixels):
    hole = create_shape("_background_", 14, 14, 65, 65, shape_type)
    assert count_pixels(write_shapes(create_shape("scratch", 10, 10, 69, 69), hole)) == {"a": 896}


def test_ignore_shape_sets_ignore_mask(write_shapes, scratch, dent):
    _, mask, ignore = open_dataset(write_shapes(SCRATCH, create_shape("__ignore__", 20, 50, 49, 79))).items[0].load()
    assert np.array_equal(mask, scratch)
    assert np.array_equal(ignore, dent)


def test_rectangle_is_rejected_only_in_selected_class(write_shapes, count_pixels):
    directory = write_shapes(SCRATCH, create_shape("dent", 10, 10, 80, 79, "rectangle"))
    assert count_pixels(directory, "Scratch") == {"a": 400}
    with pytest.raises(InputError, match="shape 2 is a box"):
        open_dataset(directory, ["dent"])


@pytest.mark.parametrize("seed", range(3))
def test_mask_shape_round_trips(seed, write_shapes, load_masks):
    patch = np.random.default_rng(seed).random((30, 40)) < 0.3
    encoded_mask = base64.b64encode(cv2.imencode(".png", patch.astype(np.uint8))[1]).decode()
    shape = {"label": "scratch", "shape_type": "mask", "points": [[5, 10], [44, 39]], "mask": encoded_mask}
    assert np.array_equal(load_masks(write_shapes(shape))["a"], np.pad(patch, ((10, 56), (5, 83))))


@pytest.mark.parametrize("label_directory", ["images", "labels", "annotations"])
def test_nested_files_are_paired(label_directory, write_files, count_pixels, image):
    for day, shapes in (("day1", [SCRATCH]), ("day2", [])):
        directory = write_files({f"images/{day}/a.png": image, f"{label_directory}/{day}/a.json": {"shapes": shapes}})
    assert count_pixels(directory) == {"day1_a": 400, "day2_a": 0}


def test_image_without_label_file_is_rejected(write_shapes, write_files, image):
    write_files({"b.png": image})
    with pytest.raises(InputError, match=r"b\.png: has no LabelMe file"):
        open_dataset(write_shapes(SCRATCH))
