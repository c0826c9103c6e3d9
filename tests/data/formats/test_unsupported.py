import numpy as np
import pytest

from scratchforge import InputError
from scratchforge.data import open_dataset, open_photographs
from scratchforge.data.dataset import hash_items, list_labelled_images, open_backgrounds

MASK = np.eye(96, 128, dtype=bool)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"via_region_data.json": {"a.jpg1": {"regions": [{"shape_attributes": {}}]}}}, r"VIA"),
        ({"export.csv": "filename,region_shape_attributes\na.jpg,{}"}, r"VIA"),
        ({"project-1.json": [{"annotations": [{"result": [{"original_width": 128}]}]}]}, "Label Studio"),
        ({"task-1-annotation-1-by-1-tag-scratch-0.png": MASK}, "Brush labels to COCO"),
        ({"a.xml": "<annotation><object><bndbox/></object></annotation>"}, "Pascal VOC boxes"),
        ({"ann/a.jpg.json": {"objects": [{"classTitle": "scratch"}]}}, "Supervisely"),
        ({"train.csv": "ImageId,EncodedPixels\na.jpg,1 5"}, "run-length"),
        ({"defects.csv": "file,xmin,ymin\na.jpg,1,5"}, "unknown format"),
        ({"a.json": {"polygon": [[1, 2]]}}, "unknown format"),
        ({"a.npy": b"\x93NUMPY"}, r"\.npy file"),
        ({"annotations.json": b""}, "no content"),
        ({"renamed.json": {"shapes": []}}, "LabelMe"),
        ({"m001.png": MASK}, "looks like a mask"),
        ({"c.json": '{"images": [], "categories": []}'.encode("utf-16")}, "UTF-8"),
        ({"scratched/b.png": ~MASK}, "may hold defective parts"),
        ({"test/b.png": ~MASK}, "several splits"),
    ],
)
def test_directory_with_unsupported_labels_is_rejected(files, message, write_files, image):
    directory = write_files({"a.jpg": image} | files)
    for open_source in (open_photographs, open_backgrounds):
        with pytest.raises(InputError, match=message):
            open_source(directory)


def test_camera_files_are_not_labels(write_files, image):
    files = {"a.png": image, "a.json": {"exposure_ms": 3}, "a.txt": "gain 4\n12.5", "README.txt": "No annotations."}
    files |= {"day2/a.png": image, "defect-free/b_label.jpg": image, "log.csv": "file,time\na.png,12:00"}
    directory = write_files(files)
    items = open_photographs(directory).items
    assert {item.stem: item.mask for item in items} == {"a": None, "day2_a": None, "defect-free_b_label": None}
    assert list_labelled_images(directory) is None
    with pytest.raises(InputError, match="not a dataset"):
        open_dataset(directory)


def test_image_directory_of_a_dataset_keeps_its_labels(write_files, image, scratch):
    directory = write_files({"images/a.png": image, "masks/a.png": scratch})
    assert open_backgrounds(directory / "images").items[0].load().mask.sum() == 400
    write_files({"masks/a.png": scratch & False, "plain/a.png": image})
    hashes = {hash_items(open_backgrounds(directory / name).items) for name in ("images", "plain")}
    assert len(hashes) == 1


COCO_DOCUMENT = {
    "images": [{"id": 1, "file_name": "a.png", "width": 128, "height": 96}],
    "categories": [{"id": 1, "name": "scratch"}],
    "annotations": [{"image_id": 1, "category_id": 1, "segmentation": [[10, 20, 110, 20, 110, 24, 10, 24]]}],
}
LABELME_DOCUMENT = {"shapes": [{"label": "scratch", "points": [[10, 20], [109, 20], [109, 23], [10, 23]]}]}


@pytest.mark.parametrize(
    ("source", "label_file", "document"),
    [
        ("train", "train_masks/a_mask.png", None),
        ("train", "train_labels/a_L.png", None),
        ("train", "trainannot/a.png", None),
        ("parts", "parts_gt/a.png", None),
        ("train2017", "annotations/instances_train2017.json", COCO_DOCUMENT),
        ("images", "json/a.json", LABELME_DOCUMENT),
    ],
)
def test_labels_in_sibling_directory_are_read(source, label_file, document, write_files, image, scratch):
    directory = write_files({f"{source}/a.png": image, label_file: document or scratch})
    assert [item.load().mask.sum() for item in open_photographs(directory / source).items] == [400]


@pytest.mark.parametrize(
    ("source", "other_file"),
    [("clean", "masks/a.png"), ("good", "bad_masks/a.png"), ("images", "json/a.json"), (".", "dental/b.png")],
)
def test_unrelated_directory_is_not_read_as_labels(source, other_file, write_files, image):
    content = image if other_file.endswith(".png") else {"exposure_ms": 3}
    directory = write_files({f"{source}/a.png": image, other_file: content})
    assert {item.mask for item in open_photographs(directory / source).items} == {None}


@pytest.mark.parametrize("mean", [-3, -1, 0])
def test_dark_field_frame_is_not_a_mask(mean, write_files):
    frame = np.random.default_rng(0).normal(mean, 2, (96, 128)).clip(0).astype(np.uint8)
    assert [item.mask for item in open_photographs(write_files({"a.png": frame})).items] == [None]


def test_earlier_predictions_are_not_labels(write_files, image, scratch):
    directory = write_files({"a.png": image, "out/predictions.json": {}, "out/masks/a.png": scratch})
    assert list_labelled_images(directory) is None
    assert [(item.name, item.mask) for item in open_photographs(directory).items] == [("a.png", None)]
