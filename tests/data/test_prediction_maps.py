import numpy as np
import pytest

from scratchforge import InputError
from scratchforge.data import open_dataset
from scratchforge.data.prediction_maps import PredictionMaps


@pytest.fixture
def read_predictions(write_files, image, scratch, dent):
    """Return a function that writes and reads prediction maps.

    Image a has `high_value` on the scratch and `low_value` on the dent; image b has `low_value` on the dent.
    """

    def write_and_read_maps(low_value, high_value, dtype=np.uint8, classes=()):
        suffix = ".tif" if dtype is np.float32 else ".png"
        directory = write_files(
            {
                f"photos/{kind}/{stem}.png": pixels
                for stem in "ab"
                for kind, pixels in (("images", image), ("masks", scratch))
            }
            | {f"scores/a{suffix}": (high_value * scratch + low_value * dent).astype(dtype)}
            | {f"scores/b{suffix}": (low_value * dent).astype(dtype)}
        )
        items = open_dataset(directory / "photos").items
        prediction_maps = PredictionMaps.from_directory(directory / "scores", items, classes)
        pixel_counts = [prediction_maps.read_mask(item, image.shape).sum() for item in items]
        return pixel_counts, prediction_maps.read_scores(items[1], image.shape).max()

    return write_and_read_maps


@pytest.mark.parametrize(
    ("low_value", "high_value", "dtype", "low_score"),
    [
        (20, 255, np.uint8, 20 / 255),
        (100, 140, np.uint8, 100 / 255),
        (5000, 60000, np.uint16, 5000 / 65535),
        (0.3, 0.9, np.float32, 0.3),
        (0, 1, np.uint8, 0),
        (0, 38, np.uint8, 0),
        (0, 1, np.float32, 0),
    ],
)
def test_threshold_is_the_same_for_every_file(low_value, high_value, dtype, low_score, read_predictions):
    assert read_predictions(low_value, high_value, dtype) == ([400, 0], pytest.approx(low_score, abs=1e-4))


def test_class_map_requires_class_option(read_predictions):
    assert read_predictions(2, 1, classes=["1"]) == ([400, 0], 0)
    with pytest.raises(InputError, match="values 1, 2"):
        read_predictions(2, 1)


def test_logits_are_rejected(read_predictions):
    with pytest.raises(InputError, match="scores from 0 to 1"):
        read_predictions(-2.5, 4.5, np.float32)


@pytest.mark.parametrize("pattern", ["{}/front.png", "{}_front.png", "{}/front_mask.png"])
def test_duplicate_names_are_paired_with_predictions_by_directory(pattern, write_files, image, scratch, dent):
    masks = {"part1": scratch, "part2": dent}
    for part, mask in masks.items():
        files = {f"photos/images/{part}/front.png": image, f"photos/masks/{part}/front.png": mask}
        directory = write_files(files | {f"scores/{pattern.format(part)}": mask})
    items = open_dataset(directory / "photos").items
    prediction_maps = PredictionMaps.from_directory(directory / "scores", items)
    assert [prediction_maps.read_mask(item, image.shape).sum() for item in items] == [400, 900]
    (directory / "scores" / pattern.format("part2")).unlink()
    with pytest.raises(InputError, match=r"has no mask for part2_front\.png"):
        PredictionMaps.from_directory(directory / "scores", items)
