from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from pycocotools import mask as coco_mask

from scratchforge.data.annotations import ImageAnnotations, LabelMeShape, PolygonShape, RunLengthShape

SHAPE = (96, 128)
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # pycocotools under NumPy 2


def rasterize_shape(shape):
    return ImageAnnotations(Path("labels"), [shape]).rasterize(SHAPE, Path("image"))[0]


@given(st.integers(0, 1 << 30))
def test_polygon_matches_pycocotools(seed):
    ring = np.random.default_rng(seed).uniform(-10, 130, 12).tolist()
    expected_mask = coco_mask.decode(coco_mask.frPyObjects([ring], *SHAPE))[..., 0]
    assert np.array_equal(rasterize_shape(PolygonShape("scratch", [ring])), expected_mask)


@given(st.integers(0, 1 << 30), st.floats(0, 1))
def test_compressed_rle_round_trips(seed, density):
    mask = np.random.default_rng(seed).random(SHAPE) < density**4
    counts = coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    assert np.array_equal(rasterize_shape(RunLengthShape("scratch", SHAPE, counts)), mask)


def test_polygon_between_pixel_centres_is_rasterized_as_line():
    assert rasterize_shape(PolygonShape("scratch", [[10, 20, 109.5, 20, 109.5, 20.3, 10, 20.3]])).sum() == 100


@pytest.mark.parametrize("shape_type", ["polygon", "linestrip"])
@given(seed=st.integers(0, 1 << 30))
def test_labelme_shape_matches_pillow_on_the_whole_image(shape_type, seed):
    points = [tuple(point) for point in np.random.default_rng(seed).uniform(20, 110, (4, 2)).tolist()]
    expected = Image.new("L", SHAPE[::-1])
    if shape_type == "polygon":
        ImageDraw.Draw(expected).polygon(points, fill=1, outline=1)
    else:
        ImageDraw.Draw(expected).line(points, fill=1, width=10, joint="curve")
    assert np.array_equal(rasterize_shape(LabelMeShape("scratch", shape_type, points)), np.asarray(expected))


def test_shape_repr_matches_format_1():
    shapes = [PolygonShape("a", [[1.0]]), RunLengthShape("a", (1, 2), "2"), LabelMeShape("a", "point", [(1.0, 2.0)])]
    assert repr(shapes) == (
        "[Polygons(label='a', rings=[[1.0]], relative=False), Runs(label='a', size=(1, 2), counts='2'), "
        "Drawn(label='a', kind='point', points=[(1.0, 2.0)], picture=None)]"
    )
