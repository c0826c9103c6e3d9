import cv2
import numpy as np
import pytest

from scratchforge import InputError
from scratchforge.data import open_dataset, open_photographs


def format_line(class_id, coordinates, decimals=6):
    normalized_vertices = np.reshape(coordinates, (-1, 2)) / (128, 96)
    return " ".join([str(class_id), *(f"{value:.{decimals}f}" for value in normalized_vertices.flat)]) + "\n"


SCRATCH = format_line(0, [10, 20, 110, 20, 110, 24, 10, 24])
DENT = format_line(1, [20, 50, 50, 50, 50, 80, 20, 80])
NAMES = "names: [scratch, dent]\n"


@pytest.mark.parametrize(
    ("image_directory", "label_directory", "other_files", "sources"),
    [
        ("images", "labels", {"config.yaml": "train: images\n" + NAMES}, [".", "config.yaml", "images"]),
        ("images", "labels", {"labels/classes.txt": "scratch\ndent\n"}, ["."]),
        (".", ".", {"classes.txt": "scratch\ndent\n"}, ["."]),
        ("obj_train_data", "obj_train_data", {"obj.names": "scratch\ndent", "train.txt": "data/a.jpg"}, ["."]),
        ("images/val", "labels/val", {"data.yaml": "names: {0: scratch, 1: dent}"}, [".", "images/val"]),
        ("images/train/day1", "labels/train/day1", {"data.yaml": NAMES}, [".", "images/train"]),
        (
            "train/images",
            "train/labels",
            {"data.yaml": "train: ../train/images\nval: ../valid/images\n" + NAMES},
            [".", "data.yaml", "train", "train/images"],
        ),
        (
            "images/train",
            "labels/train",
            {
                "data.yaml": "path: /home/other/set\ntrain: train.txt\n" + NAMES,
                "train.txt": "data/images/train/a.jpg\n./images/train/b.jpg\n",
            },
            [".", "data.yaml", "train.txt"],
        ),
    ],
)
def test_each_directory_layout_gives_expected_pixel_counts(
    image_directory, label_directory, other_files, sources, write_files, count_pixels, image
):
    files = {f"{image_directory}/{stem}.jpg": image for stem in "ab"} | {f"{label_directory}/a.txt": SCRATCH + DENT}
    directory = write_files(files | other_files)
    for source in sources:
        assert count_pixels(directory / source, "scratch") == {"a": 400, "b": 0}
        assert count_pixels(directory / source, "1") == {"a": 900, "b": 0}


def test_partly_nested_split_includes_all_images(write_files, count_pixels, image):
    for name in ("train/a", "train/day2/a", "val/a"):
        directory = write_files({f"images/{name}.jpg": image, f"labels/{name}.txt": SCRATCH})
    assert count_pixels(directory / "images/train") == {"a": 400, "day2_a": 400}
    write_files({"data.yaml": "train: images/train\nval: images/val\n" + NAMES})
    for source in (directory, directory / "data.yaml"):
        with pytest.raises(InputError, match=r"several splits; name one of .*images/train, .*images/val"):
            open_dataset(source)


def test_box_is_rejected_only_in_selected_class(write_files, count_pixels, image):
    directory = write_files({"images/a.jpg": image, "labels/a.txt": SCRATCH + "1 .27 .67 .23 .31", "data.yaml": NAMES})
    assert count_pixels(directory, "scratch") == {"a": 400}
    with pytest.raises(InputError, match="line 2 is a box"):
        open_dataset(directory, ["dent"])


def test_traced_hairlines_keep_their_pixels(write_files, count_pixels, image):
    lines = {"one": [10, 20, 59, 20, 59, 70, 59, 20], "two": [10, 20, 10, 21, 109, 21, 109, 20]}
    for stem, coordinates in lines.items():
        directory = write_files({f"images/{stem}.png": image, f"labels/{stem}.txt": format_line(0, coordinates)})
    assert count_pixels(directory) == {"one": 100, "two": 200}


@pytest.mark.parametrize("seed", range(4))
def test_traced_contours_round_trip(seed, write_files, load_masks, sample_strokes, image):
    mask = sample_strokes(seed)
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    text = "".join(format_line(0, contour) for contour in contours)
    assert np.array_equal(load_masks(write_files({"images/a.png": image, "labels/a.txt": text}))["a"], mask)


def test_export_of_version_0_1_keeps_its_area(write_files, count_pixels, image):
    line = format_line(0, [10, 20, 10, 21, 110, 21, 110, 20], decimals=7)
    assert count_pixels(write_files({"images/a.png": image, "labels/a.txt": line})) == {"a": 100}


@pytest.mark.parametrize(
    ("files", "source", "message"),
    [
        ({"data.yaml": NAMES}, ".", "no label file for any image"),
        ({"data.yaml": NAMES}, "images", "no label file for any image"),
        ({"data.yaml": "train: images\n" + NAMES}, "data.yaml", "no label file"),
        ({"labels/classes.txt": "scratch"}, ".", "no label file for any image"),
        ({"labels/.keep": ""}, ".", "no label file for any image"),
        ({"labels/other.txt": SCRATCH}, ".", r"other\.txt: has no image"),
        ({"labels/a.txt": "0 0,1 0,2 0,8 0,2 0,8 0,3"}, ".", "only numbers"),
        ({"labels/a.txt": "0 5 10 45 10 45 13"}, ".", "from 0 to 1"),
        ({"labels/a.txt": SCRATCH, "data.yaml": "names: [scratch"}, ".", "not valid YAML"),
    ],
)
def test_invalid_labels_are_not_read_as_clean(files, source, message, write_files, image):
    with pytest.raises(InputError, match=message):
        open_photographs(write_files({"images/a.png": image} | files) / source)


def test_contour_through_half_integer_centres_keeps_its_pixels(write_files, count_pixels, image):
    line = format_line(0, np.add([10, 20, 10, 21, 109, 21, 109, 20], 0.5))
    assert count_pixels(write_files({"images/a.png": image, "labels/a.txt": line})) == {"a": 200}


def test_mask_beside_label_file_is_not_a_clean_image(write_files, count_pixels, image, scratch):
    assert count_pixels(write_files({"a.jpg": image, "a.txt": SCRATCH, "a_mask.png": scratch})) == {"a": 400}


@pytest.mark.parametrize(("pattern", "source"), [("{kind}/{split}", "images/val"), ("{split}/{kind}", "val")])
def test_split_without_any_label_file_is_not_clean(pattern, source, write_files, image):
    files = {pattern.format(kind="images", split=split) + "/a.png": image for split in ("train", "val")}
    directory = write_files(files | {pattern.format(kind="labels", split="train") + "/a.txt": SCRATCH})
    with pytest.raises(InputError, match="no label file for any image"):
        open_photographs(directory / source)
