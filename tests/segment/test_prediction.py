import csv
import json
import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from scratchforge import InputError
from scratchforge.cli import run_command
from scratchforge.segment import predict

RELEASED_MODEL = Path(__file__).parents[1] / "compatibility/format_1/segmenter"
CLEAN_IMAGE = np.random.default_rng(0).normal(110, 4, (96, 128)).astype(np.uint8)
SCRATCHED_IMAGE = CLEAN_IMAGE.copy()
SCRATCHED_IMAGE[40:44, 14:114] = 230


@pytest.fixture
def segmenter(make_threshold_segmenter):
    return make_threshold_segmenter()


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def write_frames(tmp_path):
    """Return a function that writes images keyed by relative path and returns their directory. Lists become pages."""

    def write_images(images):
        for name, pixels in images.items():
            path = tmp_path / "frames" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            encode = cv2.imencodemulti if isinstance(pixels, list) else cv2.imencode
            path.write_bytes(pixels if isinstance(pixels, bytes) else encode(path.suffix, pixels)[1].tobytes())
        return tmp_path / "frames"

    return write_images


def read_table(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def read_verdicts(directory):
    return {row["image"]: row["verdict"] for row in read_table(directory / "products.csv")}


def list_files(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file())


def convert_bit_depth(image, bit_depth):
    return np.rint(image / 255 * (2**bit_depth - 1)).astype(np.uint16)


@pytest.mark.parametrize("products", ["auto", "2x3"])
def test_defect_is_measured_and_fails_its_product(segmenter, write_frames, output_directory, products):
    image = np.random.default_rng(0).normal(110, 4, (400, 600)).astype(np.uint8)
    image[196:204] = image[:, 146:154] = image[:, 396:404] = 30
    image[300:305, 200:280] = 230
    path = write_frames({"=1+1.png": image}) / "=1+1.png"
    result = predict(segmenter, path, out=output_directory, pixel_size_mm=0.1, products=products)
    tables = json.loads((output_directory / "defects.json").read_text())
    (defect,) = tables["defects"]
    measurements = [defect[key] for key in ("x_mm", "y_mm", "length_mm", "width_mm", "contrast")]
    assert measurements == pytest.approx([23.95, 30.2, 8, 0.5, 120], rel=0.11)
    assert [(row["row"], row["column"]) for row in tables["products"] if row["verdict"] == "fail"] == [(2, 2)]
    assert (result.products, result.failed_products, result.uninspected_products) == (6, 1, 0)
    assert read_table(output_directory / "defects.csv")[0]["image"] == "'=1+1.png"


def test_every_file_and_page_is_inspected(segmenter, write_frames, output_directory):
    images = {
        "a.png": CLEAN_IMAGE,
        "line2/a.png": SCRATCHED_IMAGE,
        "c.webp": SCRATCHED_IMAGE,
        "d.pgm": SCRATCHED_IMAGE,
        "d.bmp": CLEAN_IMAGE,
    }
    frame_directory = write_frames(
        images | {"e.tif": [CLEAN_IMAGE, SCRATCHED_IMAGE], ".cache/f.png": CLEAN_IMAGE, "notes.txt": b"text"}
    )
    (frame_directory / "line2/cycle").symlink_to(frame_directory)
    assert predict(segmenter, frame_directory, out=output_directory).images == 7
    passing_names = ["a.png", "d.bmp", "e.tif[1]"]
    failing_names = ["line2/a.png", "c.webp", "d.pgm", "e.tif[2]"]
    assert read_verdicts(output_directory) == dict.fromkeys(passing_names, "pass") | dict.fromkeys(
        failing_names, "fail"
    )
    stems = ["a", "c", "d_bmp", "d_pgm", "e_page1", "e_page2", "line2/a"]
    assert list_files(output_directory / "masks") == [f"{stem}.png" for stem in stems]


def test_colliding_output_stems_are_rejected(segmenter, write_frames, output_directory):
    with pytest.raises(InputError, match="same output stem"):
        predict(
            segmenter,
            write_frames({"e.tif": [CLEAN_IMAGE, CLEAN_IMAGE], "e_page1.png": CLEAN_IMAGE}),
            out=output_directory,
        )


def test_dataset_labels_are_not_inspected(segmenter, write_frames, output_directory, caplog):
    mask = np.where(SCRATCHED_IMAGE == 230, 255, 0).astype(np.uint8)
    frame_directory = write_frames(
        {"images/a.png": SCRATCHED_IMAGE, "masks/a.png": mask, "previews/a.png": CLEAN_IMAGE}
    )
    predict(segmenter, frame_directory, out=output_directory)
    assert read_verdicts(output_directory) == {"a.png": "fail"}
    assert json.loads((output_directory / "predictions.json").read_text())["skipped_files"] == ["previews/a.png"]
    assert "previews/a.png" in caplog.text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.png", b""),
        ("a.tif", b"II*\0\xff\xff"),
        ("a.heic", b"ftypheic"),
        ("a.png", cv2.imencode(".png", CLEAN_IMAGE)[1].tobytes()[:999]),
        ("a.tif", CLEAN_IMAGE.astype(np.float32)),
    ],
    ids=["empty", "corrupt", "unsupported", "truncated", "float"],
)
def test_unreadable_frame_is_not_inspected_and_raises_after_other_frames(
    segmenter, write_frames, output_directory, name, content
):
    with pytest.raises(InputError, match=name):
        predict(segmenter, write_frames({name: content, "b.png": CLEAN_IMAGE}), out=output_directory)
    assert read_verdicts(output_directory) == {name: "not inspected", "b.png": "pass"}
    assert list_files(output_directory / "masks") == ["b.png"]


@pytest.mark.parametrize(
    ("value", "dtype", "reason"),
    [(0, "u1", "all black"), (3, "u1", "all black"), (255, "u1", "all white"), (4095, "u2", "all white")],
)
def test_blank_frame_is_not_inspected(segmenter, write_frames, output_directory, value, dtype, reason):
    image = np.full_like(CLEAN_IMAGE, value, dtype)
    image[5, 5] = image[50, 70] = 128
    result = predict(segmenter, write_frames({"a.png": image}), out=output_directory)
    (row,) = read_table(output_directory / "products.csv")
    assert (row["verdict"], row["reason"]) == ("not inspected", reason)
    assert (result.defects, result.uninspected_products) == (0, 1)


def test_scratch_on_black_background_fails_and_black_product_is_not_inspected(
    segmenter, write_frames, output_directory
):
    image = np.zeros_like(CLEAN_IMAGE)
    image[10:12, 10:60] = 230
    predict(segmenter, write_frames({"a.png": image}), out=output_directory, products="2x1")
    assert [row["verdict"] for row in read_table(output_directory / "products.csv")] == ["fail", "not inspected"]


@pytest.mark.parametrize(
    ("options", "expected_passes"),
    [
        ({"products": "1x4"}, [False, True, True, False]),
        ({"products": "1x3"}, [False, True, False]),
        ({"products": "1x3", "min_coverage": 0.2}, [True, True, True]),
        ({"products": "1x4", "min_coverage": 0}, [False, True, True, False]),
        ({}, [True]),
        ({"min_coverage": 1}, [False]),
    ],
)
def test_product_outside_crop_is_not_inspected(
    make_threshold_segmenter, write_frames, output_directory, options, expected_passes
):
    segmenter = make_threshold_segmenter(preprocessing={"crop_px": 64})
    predict(segmenter, write_frames({"a.png": CLEAN_IMAGE[:64]}), out=output_directory, **options)
    expected = ["pass" if passes else "not inspected" for passes in expected_passes]
    assert [row["verdict"] for row in read_table(output_directory / "products.csv")] == expected


@pytest.mark.parametrize("bit_depth", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("is_stored", [True, False])
def test_hot_pixel_does_not_change_verdict(
    make_threshold_segmenter, write_frames, output_directory, bit_depth, is_stored
):
    images = {
        "a.png": convert_bit_depth(SCRATCHED_IMAGE, bit_depth),
        "b.png": convert_bit_depth(CLEAN_IMAGE, bit_depth),
    }
    for image in images.values():
        image[3, 3] = 65535
    predict(make_threshold_segmenter(bit_depth if is_stored else 8), write_frames(images), out=output_directory)
    assert read_verdicts(output_directory) == {"a.png": "fail", "b.png": "pass"}
    assert json.loads((output_directory / "predictions.json").read_text())["bit_depth"] == bit_depth


@pytest.mark.parametrize(
    ("stored", "requested", "expected"), [(8, None, 10), (14, None, 14), (14, 12, 12), (None, None, 12), (None, 10, 10)]
)
def test_bit_depth_precedence(make_threshold_segmenter, write_frames, output_directory, stored, requested, expected):
    frame_directory = write_frames({"a.png": convert_bit_depth(CLEAN_IMAGE, 10)})
    predict(make_threshold_segmenter(stored), frame_directory, out=output_directory, bit_depth=requested)
    assert json.loads((output_directory / "predictions.json").read_text())["bit_depth"] == expected


def test_frames_of_two_cameras_are_not_read_with_one_inferred_depth(segmenter, write_frames, output_directory):
    images = {"a.png": convert_bit_depth(SCRATCHED_IMAGE, 12), "b.png": convert_bit_depth(CLEAN_IMAGE, 16)}
    with pytest.raises(InputError, match=r"a\.png: uses at most 12 bits, but b\.png uses 16"):
        predict(segmenter, write_frames(images), out=output_directory)
    assert read_verdicts(output_directory) == {"a.png": "not inspected", "b.png": "pass"}
    assert predict(segmenter, write_frames(images), out=output_directory, bit_depth=16).uninspected_products == 0


def test_bright_scratch_in_dark_frame_is_not_a_bit_depth_mismatch(segmenter, write_frames, output_directory):
    clean_image = convert_bit_depth(CLEAN_IMAGE, 12)
    frame_directory = write_frames(
        {"a.png": clean_image, "b.png": np.where(SCRATCHED_IMAGE == 230, 60_000, clean_image)}
    )
    predict(segmenter, frame_directory, out=output_directory)
    assert read_verdicts(output_directory) == {"a.png": "pass", "b.png": "fail"}


def test_frame_exceeding_model_bit_depth_is_not_inspected(make_threshold_segmenter, write_frames, output_directory):
    frame_directory = write_frames({"a.png": convert_bit_depth(CLEAN_IMAGE, 16), "b.png": SCRATCHED_IMAGE})
    with pytest.raises(InputError, match="--bit-depth"):
        predict(make_threshold_segmenter(12), frame_directory, out=output_directory)
    assert read_verdicts(output_directory) == {"a.png": "not inspected", "b.png": "fail"}


@pytest.mark.parametrize("is_released_format", [False, True])
def test_second_run_removes_previous_outputs(segmenter, write_frames, output_directory, is_released_format):
    frame_directory = write_frames(
        {"a.png": CLEAN_IMAGE, "b.png" if is_released_format else "line2/b.png": CLEAN_IMAGE}
    )
    predict(segmenter, frame_directory, out=output_directory)
    if is_released_format:
        manifest = {"kind": "predictions", "format": 1, "threshold": 0.5, "trained_on": []}
        (output_directory / "predictions.json").write_text(json.dumps(manifest))
    predict(segmenter, write_frames({"c.png": SCRATCHED_IMAGE}) / "c.png", out=output_directory, overlays=False)
    expected = ["defects.csv", "defects.json", "masks", "c.png", "predictions.json", "products.csv"]
    assert sorted(path.name for path in output_directory.rglob("[!.]*")) == sorted(expected)
    assert read_verdicts(output_directory) == {"c.png": "fail"}


def test_interrupted_second_run_leaves_no_verdicts(segmenter, write_frames, output_directory):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    frame_directory = write_frames({"a.png": CLEAN_IMAGE})
    predict(segmenter, frame_directory, out=output_directory)
    segmenter.network.register_forward_hook(raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        predict(segmenter, frame_directory, out=output_directory)
    assert [path.name for path in output_directory.glob("[!.]*")] == ["predictions.json"]


def test_output_directory_inside_input_is_not_inspected(segmenter, write_frames):
    frame_directory = write_frames({"a.png": SCRATCHED_IMAGE, "line2/b.png": CLEAN_IMAGE})
    for _ in range(2):
        predict(segmenter, frame_directory, out=frame_directory / "out")
        assert read_verdicts(frame_directory / "out") == {"a.png": "fail", "line2/b.png": "pass"}


def test_user_file_in_output_directory_is_never_replaced(segmenter, write_frames, output_directory):
    predict(segmenter, write_frames({"a.png": CLEAN_IMAGE}), out=output_directory)
    (output_directory / "masks/b.png").write_bytes(b"label")
    predict(segmenter, write_frames({"a.png": SCRATCHED_IMAGE}), out=output_directory)
    with pytest.raises(InputError, match=r"b\.png.*did not write"):
        predict(segmenter, write_frames({"b.png": CLEAN_IMAGE}), out=output_directory)
    assert (output_directory / "masks/b.png").read_bytes() == b"label"
    assert read_verdicts(output_directory) == {"a.png": "fail"}


@pytest.mark.parametrize("manifest", [None, "[]", '{"kind": "boxes"}'])
def test_masks_of_another_tool_are_not_replaced(segmenter, write_frames, output_directory, manifest):
    (output_directory / "masks").mkdir(parents=True)
    (output_directory / "masks/a.png").write_bytes(b"label")
    if manifest:
        (output_directory / "predictions.json").write_text(manifest)
    with pytest.raises(InputError, match="other files"):
        predict(segmenter, write_frames({"a.png": CLEAN_IMAGE}), out=output_directory)
    assert (output_directory / "masks/a.png").read_bytes() == b"label"


def test_output_directory_containing_inputs_or_dataset_is_rejected(segmenter, write_frames, output_directory):
    frame_directory = write_frames({"a.png": CLEAN_IMAGE})
    predict(segmenter, frame_directory, out=output_directory)
    with pytest.raises(InputError, match="inside the output directory"):
        predict(segmenter, output_directory / "overlays", out=output_directory)
    shutil.copytree(frame_directory, output_directory / "images")
    with pytest.raises(InputError, match="other files"):
        predict(segmenter, frame_directory, out=output_directory)
    assert list_files(output_directory / "overlays") == ["a.jpg"]


def test_latin_1_file_name_is_inspected_and_its_outputs_are_replaced(segmenter, write_frames, output_directory):
    stem = os.fsdecode("pièce".encode("latin-1"))
    frame_directory = write_frames(
        {f"{stem}.png": SCRATCHED_IMAGE, f"{stem}2.tif": convert_bit_depth(CLEAN_IMAGE, 12), "b.png": CLEAN_IMAGE}
    )
    predict(segmenter, frame_directory, out=output_directory)
    assert read_verdicts(output_directory) == {"b.png": "pass", r"pi\xe8ce.png": "fail", r"pi\xe8ce2.tif": "pass"}
    predict(segmenter, frame_directory / "b.png", out=output_directory)
    assert list_files(output_directory / "masks") == ["b.png"]


def test_command_reports_uninspected_products_and_validates_bit_depth(write_frames, output_directory, capsys):
    arguments = [
        "predict",
        str(RELEASED_MODEL),
        str(write_frames({"a.png": CLEAN_IMAGE * 0})),
        "--out",
        str(output_directory),
    ]
    assert run_command([*arguments, "--bit-depth", "12"]) == 0
    assert "0 of 1 products fail, 1 not inspected" in capsys.readouterr().out
    assert run_command([*arguments, "--bit-depth", "11"]) == 2
    assert "8, 10, 12, 14, 16" in capsys.readouterr().err
