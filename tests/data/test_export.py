import cv2
import numpy as np
import pytest
from pycocotools.coco import COCO

from scratchforge import InputError, synth
from scratchforge.cli import run_command
from scratchforge.data import export_dataset, open_dataset

EXPORTS = [("coco", "out"), ("coco", "out/labels.json"), ("yolo", "out")]


@pytest.fixture
def hairline_dataset(write_files, tmp_path, image, dent):
    """Return a dataset of one clean image and one image with a line, a ring and two isolated pixels."""
    mask = np.zeros(image.shape, np.uint8)
    cv2.line(mask, (0, 0), (127, 41), 255)
    cv2.circle(mask, (20, 45), 9, 255)
    mask[45, 20] = mask[95, 127] = 255
    files = {"images/a.png": image, "masks/a.png": mask, "images/b.png": image, "masks/b.png": mask * 0}
    return open_dataset(write_files(files | {"ignore/a.png": dent}, tmp_path / "source"))


@pytest.mark.parametrize(("format_name", "name"), EXPORTS)
def test_round_trip_changes_no_pixel(hairline_dataset, tmp_path, format_name, name):
    assert export_dataset(hairline_dataset, format=format_name, out=tmp_path / name).scratches == 4
    for original_item, exported_item in zip(hairline_dataset.items, open_dataset(tmp_path / name).items, strict=True):
        assert all(map(np.array_equal, original_item.load(), exported_item.load()))


@pytest.mark.parametrize("format_name", ["coco", "yolo"])
def test_random_masks_round_trip(format_name, write_files, load_masks, tmp_path, image):
    rng = np.random.default_rng(0)
    masks = {str(index): rng.random((24, 32)) < density for index, density in enumerate(np.linspace(0, 0.75, 8))}
    for stem, mask in masks.items():
        write_files({f"source/images/{stem}.png": image[:24, :32], f"source/masks/{stem}.png": mask})
    exported_masks = load_masks(export_dataset(tmp_path / "source", format=format_name, out=tmp_path / "out").out)
    assert all(np.array_equal(exported_masks[stem], mask) for stem, mask in masks.items())


@pytest.mark.parametrize(("format_name", "name"), EXPORTS)
def test_finished_export_is_not_overwritten(hairline_dataset, tmp_path, format_name, name):
    export_dataset(hairline_dataset, format=format_name, out=tmp_path / name)
    with pytest.raises(InputError, match="choose a new"):
        export_dataset(hairline_dataset, format=format_name, out=tmp_path / name)


def test_interrupted_export_leaves_no_stale_file(hairline_dataset, write_files, tmp_path):
    write_files({"out/.exporting": b"", "out/images/stale.png": b"", "out/labels/stale.txt": ""})
    export_dataset(hairline_dataset, format="yolo", out=tmp_path / "out")
    assert [item.stem for item in open_dataset(tmp_path / "out").items] == ["a", "b"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_pycocotools_rasterizes_coco_export_to_original_mask(hairline_dataset, tmp_path):
    coco = COCO(export_dataset(hairline_dataset, format="coco", out=tmp_path / "out").out / "annotations.json")
    components = [coco.annToMask(annotation) for annotation in coco.imgToAnns[1]]
    assert np.array_equal(sum(components), hairline_dataset.items[0].load().mask)
    assert [component.sum() for component in components] == [annotation["area"] for annotation in coco.imgToAnns[1]]


def test_ultralytics_rasterization_of_yolo_export_matches_original_mask(hairline_dataset, tmp_path, capsys):
    assert (
        run_command(["export", str(hairline_dataset.directory), "--format", "yolo", "--out", str(tmp_path / "out")])
        == 0
    )
    canvas = np.zeros((96, 128), np.uint8)
    for line in (tmp_path / "out/labels/a.txt").read_text().splitlines():
        vertices = np.array(line.split()[1:], np.float32).reshape(-1, 2) * (128, 96)
        cv2.fillPoly(canvas, [vertices.astype(np.int32)], 1)
    assert np.array_equal(canvas, hairline_dataset.items[0].load().mask)
    assert "imgsz=128 mask_ratio=1" in capsys.readouterr().out


def test_hugging_face_loads_a_generated_dataset(photos, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")
    import datasets

    result = synth.generate(out=tmp_path / "d", method="darken", backgrounds=photos, size=64, count=12)
    rows = datasets.load_dataset(
        "imagefolder", data_dir=str(result.out), cache_dir=str(tmp_path / "cache"), split="train"
    )
    for row, item in zip(rows, open_dataset(result.out).items, strict=True):
        assert np.array_equal(np.asarray(row["mask"]) > 0, item.load().mask)
        assert np.array_equal(row["image"], item.load().image[..., 0])
        assert row["scratches"] == item.metadata["scratches"]
