import cv2
import numpy as np
import pytest
from pycocotools import mask as coco_mask

from scratchforge import InputError
from scratchforge.data import map_images, open_dataset
from scratchforge.data.dataset import open_backgrounds

SCRATCH = {"category_id": 1, "segmentation": [[10, 20, 110, 20, 110, 24, 10, 24]]}
DENT = {"category_id": 2, "segmentation": [[20, 50, 50, 50, 50, 80, 20, 80]]}
DENT_BOX = {"category_id": 2, "segmentation": [], "bbox": [20, 50, 30, 30]}


def create_document(*annotations, names=("a.png",), **overrides):
    """Return a COCO document whose annotations belong to the first image."""
    return {
        "images": [{"id": i, "file_name": name, "width": 128, "height": 96} for i, name in enumerate(names)],
        "categories": [{"id": 1, "name": "Scratch"}, {"id": 2, "name": "dent"}],
        "annotations": [{"image_id": 0} | annotation for annotation in annotations],
    } | overrides


def test_class_is_selected_by_name_or_id(write_files, count_pixels, image):
    document = create_document(SCRATCH, DENT, names=("a.png", "b.png"))
    directory = write_files({"a.png": image, "b.png": image, "labels.json": document})
    assert count_pixels(directory, "scratch") == count_pixels(directory, "1") == {"a": 400, "b": 0}
    assert count_pixels(directory, "all") == {"a": 1300, "b": 0}
    with pytest.raises(InputError, match=r"several classes \(dent = 2, scratch = 1\)"):
        open_dataset(directory)
    with pytest.raises(InputError, match="no labels of the class 'crack'"):
        open_dataset(directory, ["crack"])


def test_split_without_scratches_requires_class_option(write_files, count_pixels, image):
    directory = write_files({"a.png": image, "_annotations.coco.json": create_document(DENT)})
    assert count_pixels(directory, "scratch") == {"a": 0}
    with pytest.raises(InputError, match="--class"):
        open_dataset(directory)


def test_roboflow_project_category_is_not_a_class(write_files, count_pixels, image):
    categories = [
        {"id": 0, "name": "parts", "supercategory": "none"},
        {"id": 1, "name": "cut", "supercategory": "parts"},
    ]
    directory = write_files({"a.png": image, "c.json": create_document(SCRATCH, categories=categories)})
    assert count_pixels(directory) == {"a": 400}


def test_box_is_rejected_only_in_selected_class(write_files, count_pixels, image):
    directory = write_files({"a.png": image, "c.json": create_document(SCRATCH, DENT_BOX)})
    assert count_pixels(directory, "scratch") == {"a": 400}
    assert open_backgrounds(directory).items[0].load().mask.sum() == 1300
    with pytest.raises(InputError, match="annotation 2 is a box"):
        open_dataset(directory, ["all"])


@pytest.mark.parametrize(
    ("document_path", "file_name", "image_path"),
    [
        ("annotations/instances_train.json", "C:\\shots\\a.png", "images/a.png"),
        ("annotations/instances_val2017.json", "a.png", "val2017/a.png"),
        ("annotations/val_instances.json", "a.png", "images/val/a.png"),
        ("annotations/instances_default.json", "day1/a.png", "images/default/day1/a.png"),
        ("result.json", "/data/upload/1/my%20part/a.png", "images/my part/a.png"),
        ("coco.json", "a.png", "JPEGImages/a.png"),
        ("train/_annotations.coco.json", "a.png", "train/a.png"),
    ],
)
def test_image_path_is_resolved_for_each_layout(document_path, file_name, image_path, write_files, count_pixels, image):
    directory = write_files({image_path: image, document_path: create_document(SCRATCH, names=[file_name])})
    assert count_pixels(directory) == count_pixels(directory / document_path) == {"a": 400}


def test_split_directory_takes_precedence_over_image_directory(write_files, image):
    files = {f"images/{directory}a.png": image for directory in ("", "train/", "val/")}
    files |= {f"annotations/instances_{split}.json": create_document(SCRATCH) for split in ("train", "val")}
    directory = write_files(files)
    for source in ("annotations/instances_val.json", "images/val"):
        assert [item.image for item in open_dataset(directory / source).items] == [directory / "images/val/a.png"]
    with pytest.raises(InputError, match=r"several COCO files.*instances_train\.json.*instances_val\.json"):
        open_dataset(directory)


def test_multiple_splits_error_lists_split_directories(write_files, image):
    for split in ("train", "valid", "test"):
        directory = write_files({f"{split}/a.png": image, f"{split}/_annotations.coco.json": create_document(SCRATCH)})
    with pytest.raises(InputError, match=r"several splits; name one of .*test, .*train, .*valid"):
        open_dataset(directory)


def test_duplicate_file_names_are_prefixed_with_directory(write_files, count_pixels, image):
    names = ["part1/front.jpg", "part2/front.jpg"]
    files = {f"images/{name}": image for name in names} | {"c.json": create_document(SCRATCH, names=names)}
    assert count_pixels(write_files(files)) == {"part1_front": 400, "part2_front": 0}


@pytest.mark.parametrize("document_path", ["c.json", "annotations/c.json"])
def test_ignore_masks_are_resolved_relative_to_document(document_path, write_files, image, dent):
    directory = write_files({"images/a.png": image, "ignore/a.png": dent, document_path: create_document(SCRATCH)})
    assert np.array_equal(open_dataset(directory / document_path).items[0].load().ignore, dent)


@pytest.mark.parametrize("is_compressed", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_rle_round_trips_and_truncation_is_rejected(seed, is_compressed, write_files, load_masks, image):
    mask = np.random.default_rng(seed).random(image.shape) < 0.1
    mask[0, 0] = False
    counts = np.diff([0, *np.flatnonzero(np.diff(mask.T.ravel())) + 1, mask.size]).tolist()
    if is_compressed:
        counts = coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()

    def write_counts(stored_counts):
        annotation = {"category_id": 1, "segmentation": {"size": [96, 128], "counts": stored_counts}}
        return write_files({"a.png": image, "c.json": create_document(annotation)})

    assert np.array_equal(load_masks(write_counts(counts))["a"], mask)
    for length in (1, 2, len(counts) - 2):
        with pytest.raises(InputError, match="truncated"):
            load_masks(write_counts(counts[:length]))


@pytest.mark.parametrize("seed", range(4))
def test_traced_contours_round_trip(seed, write_files, load_masks, sample_strokes, image):
    mask = sample_strokes(seed)
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    annotations = [{"category_id": 1, "segmentation": [contour.ravel().tolist()]} for contour in contours]
    directory = write_files({"a.png": image, "c.json": create_document(*annotations)})
    assert np.array_equal(load_masks(directory)["a"], mask)


@pytest.mark.parametrize("indicator_key", ["info", "bbox"])
@pytest.mark.parametrize("width", [2, 3])
def test_label_studio_brush_keeps_its_width(width, indicator_key, write_files, count_pixels, image):
    annotation = {"category_id": 1, "segmentation": [[10, 20, 10, 19 + width, 109, 19 + width, 109, 20]]}
    annotation |= {"bbox": [10, 20, 100, width]} if indicator_key == "bbox" else {}
    info = {"contributor": "Label Studio Converter"} if indicator_key == "info" else {}
    directory = write_files({"images/a.png": image, "result_coco.json": create_document(annotation, info=info)})
    assert count_pixels(directory) == {"a": 100 * width}


def test_drawn_polygon_is_not_widened_in_either_winding(write_files, count_pixels, image):
    annotation = {"category_id": 1, "segmentation": [[10, 20, 10, 24, 110, 24, 110, 20]], "bbox": [10, 20, 100, 4]}
    assert count_pixels(write_files({"a.png": image, "c.json": create_document(annotation)})) == {"a": 400}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (
            create_document(SCRATCH, images=[{"id": 0, "file_name": f"{stem}.png"} for stem in "ab"]),
            "2 images have the same id",
        ),
        (create_document(categories=[{"id": 1, "name": name} for name in "ab"]), "2 categories have the same id"),
        (create_document(SCRATCH, names=["a.png", "a.png"]), "more than once"),
        (create_document(SCRATCH, names=["missing.png"]), "lists missing.png"),
        (create_document(SCRATCH | {"image_id": 7}), "unlisted image_id 7"),
        (create_document(SCRATCH, images=[{"id": 0, "file_name": "a.png", "width": 9, "height": 8}]), "drawn on 9×8"),
        (create_document({"category_id": 1, "segmentation": [[0, 0, 9e9, 0, 5, 5]]}), "far outside"),
        (create_document({"category_id": 1, "segmentation": [[10, 20, 100, 4]]}), "is a box"),
        ('{"images": [{"id": 0, "file_name": "a.p', "Unterminated string"),
    ],
)
def test_invalid_document_is_rejected(document, message, write_files, image):
    directory = write_files({"a.png": image, "b.png": image, "c.json": document})
    with pytest.raises(InputError, match=message):
        map_images(open_dataset(directory, ["all"]).items, id)


def test_diagonal_cut_to_hole_is_not_a_contour(write_files, count_pixels, image):
    ring = [10, 10, 11, 11, 19, 11, 19, 19, 11, 19, 11, 11, 10, 10, 10, 20, 20, 20, 20, 10]
    document = create_document({"category_id": 1, "segmentation": [ring]})
    assert count_pixels(write_files({"a.png": image, "c.json": document})) == {"a": 100 - 64}
