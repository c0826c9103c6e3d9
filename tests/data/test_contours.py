import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_mask

from scratchforge.data.contours import trace_polygons

SHAPE = (23, 31)
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # pycocotools under NumPy 2


def rasterize_with_pycocotools(polygon):
    return coco_mask.decode(coco_mask.frPyObjects([polygon.ravel().tolist()], *SHAPE))[..., 0]


def rasterize_with_ultralytics(polygon):
    """Rasterize `polygon` as Ultralytics does: resample each edge, truncate, and fill with the outline."""
    edge_fractions = np.array([0, 0.13, 0.41, 0.77])[:, None]
    resampled_vertices = polygon[:, None] + edge_fractions * (np.roll(polygon, -1, axis=0) - polygon)[:, None]
    return cv2.fillPoly(np.zeros(SHAPE, np.uint8), [resampled_vertices.reshape(-1, 2).astype(np.int32)], 1)


@pytest.mark.parametrize(
    ("inset", "rasterize_polygon"),
    [(False, rasterize_with_pycocotools), (True, rasterize_with_pycocotools), (True, rasterize_with_ultralytics)],
)
@given(seed=st.integers(0, 1 << 30), density=st.floats(0, 1))
def test_polygons_rasterize_to_their_components(inset, rasterize_polygon, seed, density):
    mask = np.random.default_rng(seed).random(SHAPE) < density
    components = [rasterize_polygon(polygon) for polygon in trace_polygons(mask, inset=inset)]
    assert len(components) == cv2.connectedComponents(mask.view(np.uint8))[0] - 1
    assert np.array_equal(sum(components, np.zeros(SHAPE, int)), mask)


def test_rectangle_has_four_vertices(scratch):
    assert sorted(trace_polygons(scratch)[0].tolist()) == [[10, 20], [10, 24], [110, 20], [110, 24]]


def test_polygon_with_many_holes_has_mask_area():
    mask = np.ones((3, 6001), bool)
    mask[1, 1::2] = False
    (polygon,) = trace_polygons(mask)
    assert cv2.contourArea(polygon.astype(np.int32)) == mask.sum()
