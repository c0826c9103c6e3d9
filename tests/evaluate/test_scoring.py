import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest

from scratchforge import InputError
from scratchforge.evaluate import evaluate
from scratchforge.segment import predict


def write_images(directory, pixels_by_name):
    for name, pixels in pixels_by_name.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(directory / name), pixels)


@pytest.fixture(scope="module")
def example_scores(tmp_path_factory):
    """Return the scores of a fixed prediction on three images.

    a.png has a deep and a shallow scratch of 200 px each, and b.png and c.png are defect-free. The prediction has the
    deep scratch offset by one row, and two false positive components of 25 px in b.png.
    """
    background = np.where(np.indices((100, 100)).sum(axis=0) % 2, 110, 90).astype(np.uint8)
    label_mask, predicted_mask, false_positive_mask, ignore_mask, empty_mask = np.zeros((5, 100, 100), np.uint8)
    label_mask[20:24, 10:60] = label_mask[70:74, 10:60] = 255
    image = background.copy()
    image[20:24, 10:60] += 60
    image[70:74, 10:60] += 4
    predicted_mask[21:25, 10:60] = 1
    predicted_mask[90:95, 90:95] = ignore_mask[88:, 88:] = 1
    false_positive_mask[5:10, 5:10] = false_positive_mask[50:55, 5:10] = 1
    directory = tmp_path_factory.mktemp("example")
    write_images(directory / "test/images", {"a.png": image, "b.png": background, "c.png": background + 1})
    write_images(directory / "test/masks", {"a.png": label_mask, "b.png": empty_mask, "c.png": empty_mask})
    write_images(directory / "test/ignore", {"a.png": ignore_mask})
    write_images(
        directory / "predictions", {"a.png": predicted_mask, "b.png": false_positive_mask, "c.png": empty_mask}
    )
    return evaluate(directory / "predictions", directory / "test")


def test_pixel_scores_are_pooled_over_images(example_scores):
    assert example_scores.iou == pytest.approx(150 / 500)
    assert example_scores.dice == pytest.approx(300 / 650)
    assert example_scores.precision == pytest.approx(150 / 250)
    assert example_scores.recall == pytest.approx(150 / 400)
    assert example_scores.tolerant_f1 == pytest.approx(2 * 0.8 * 0.5 / (0.8 + 0.5))


def test_scores_are_split_by_scratch_depth(example_scores):
    assert example_scores.deep == {"iou": 0.6, "dice": 0.75, "scratches": 1, "found": 1}
    assert example_scores.shallow == {"iou": 0, "dice": 0, "scratches": 1, "found": 0}
    assert (example_scores.scratches, example_scores.scratches_found) == (2, 1)


def test_clean_images_count_false_alarms_and_not_image_iou(example_scores):
    assert example_scores.image_iou == {"mean": pytest.approx(150 / 450), "deviation": None}
    assert (example_scores.clean_images, example_scores.false_alarms_per_clean_image) == (2, 1)
    assert example_scores.per_image[1:] == [
        {"image": "b.png", "iou": 0, "dice": 0, "hit": 0, "invented": 50, "missed": 0},
        {"image": "c.png", "iou": None, "dice": None, "hit": 0, "invented": 0, "missed": 0},
    ]


def test_score_map_with_two_values_is_thresholded(tmp_path):
    label = np.zeros((96, 128), np.uint8)
    label[46:50, 14:114] = 255
    score_map = label.copy()
    score_map[60:69, 14:114] = 20
    write_images(tmp_path, {"test/images/a.png": np.full_like(label, 110), "test/masks/a.png": label})
    write_images(tmp_path, {"scores/a.png": score_map})
    assert evaluate(tmp_path / "scores", tmp_path / "test").iou == 1


def test_recompressed_training_image_is_rejected_for_model_and_predictions(model, photos, make_photos, tmp_path):
    test_photos = make_photos(2, seed=9)
    (test_photos / "images/1.png").unlink()
    cv2.imwrite(str(test_photos / "images/1.jpg"), cv2.imread(str(photos / "images/3.png")))
    predict(model, test_photos, out=tmp_path)
    for source in (model, tmp_path):
        with pytest.raises(InputError, match=r"^\S*1\.jpg: is a resized or recompressed copy"):
            evaluate(source, test_photos)


def test_renamed_training_image_is_rejected_for_model_and_predictions(model, photos, make_photos, tmp_path):
    test_photos = make_photos(1, seed=9)
    cv2.imwrite(str(test_photos / "images/0.png"), cv2.imread(str(photos / "images/3.png")))
    predict(model, test_photos, out=tmp_path)
    for source in (model, tmp_path, tmp_path / "masks"):
        with pytest.raises(InputError, match=r"0\.png: has the same pixels as an image that the model trained on"):
            evaluate(source, test_photos)


def test_predictions_manifest_of_another_tool_is_ignored(photos, tmp_path):
    shutil.copytree(photos / "masks", tmp_path / "masks")
    (tmp_path / "predictions.json").write_text('[{"image_id": 1}]')
    assert evaluate(tmp_path, photos).iou == 1


def test_base_resolves_to_packaged_model(model, holdout_photos, tmp_path, monkeypatch):
    monkeypatch.setattr("scratchforge.segment.segmenter.BASE_MODEL_DIRECTORY", model)
    monkeypatch.chdir(tmp_path)
    expected_scores = evaluate(model, holdout_photos)
    assert evaluate("base", holdout_photos) == expected_scores
    (tmp_path / "base").mkdir()
    assert evaluate("base", holdout_photos) == expected_scores


def test_scoring_masks_imports_neither_torch_nor_bpy(photos):
    code = (
        "import sys; from scratchforge.evaluate import evaluate; "
        "print(evaluate(*sys.argv[1:]).iou, {'torch', 'bpy', 'trimesh'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, photos, photos], text=True) == "1.0 set()\n"
