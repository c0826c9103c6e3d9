import numpy as np
import pytest

from scratchforge import InputError
from scratchforge.data import open_dataset

POLYGON = '<polygon label="scratch" points="10,20;110,20;110,24;10,24" z_order="0"/>'
LABELS = "<labels><label><name>scratch</name></label><label><name>dent</name></label></labels>"


@pytest.fixture
def write_elements(write_files, image):
    def write_document(elements):
        image_element = f'<image id="0" name="a.png" width="128" height="96">{elements}</image>'
        text = f"<annotations><version>1.1</version><meta><task>{LABELS}</task></meta>{image_element}</annotations>"
        return write_files({"images/a.png": image, "annotations.xml": text})

    return write_document


@pytest.mark.parametrize(
    ("elements", "expected"),
    [
        (POLYGON + '<tag label="checked"/><box label="dent" xtl="1" ytl="1" xbr="9" ybr="9"/>', 400),
        ('<polyline label="scratch" points="10,22;60,22;109.5,22"/>', 100),
        ('<polygon label="background" points="10,0;60,0;60,50;10,50" z_order="1"/>' + POLYGON, 200),
        ('<ellipse label="scratch" cx="60" cy="48" rx="30" ry="5" rotation="30"/>', pytest.approx(471, rel=0.03)),
        ('<box label="scratch" xtl="14" ytl="46" xbr="114" ybr="50" rotation="20"/>', pytest.approx(400, rel=0.03)),
        ('<polygon label="dent" points="20,50;50,50;50,80"/>', 0),
    ],
)
def test_rasterized_shape_has_expected_area(elements, expected, write_elements, count_pixels):
    directory = write_elements(elements)
    for source in (".", "annotations.xml", "images"):
        assert count_pixels(directory / source, "scratch") == {"a": expected}


def test_rotation_is_clockwise(write_elements, load_masks):
    mask = load_masks(write_elements('<box label="scratch" xtl="24" ytl="46" xbr="104" ybr="50" rotation="45"/>'))["a"]
    assert (mask[68, 84], mask[28, 84]) == (True, False)


@pytest.mark.parametrize("seed", range(3))
def test_brush_mask_round_trips(seed, write_elements, load_masks):
    patch = np.random.default_rng(seed).random((30, 40)) < 0.3
    counts = np.diff([0, *np.flatnonzero(np.diff(patch.ravel(), prepend=False)), patch.size])
    element = f'<mask label="scratch" rle="{", ".join(map(str, counts))}" left="5" top="10" width="40" height="30"/>'
    assert np.array_equal(load_masks(write_elements(element))["a"], np.pad(patch, ((10, 56), (5, 83))))


@pytest.mark.parametrize(
    ("elements", "message"),
    [
        ('<box label="scratch" xtl="1" ytl="1" xbr="9" ybr="9"/>', "is a box"),
        ('<polygon label="dent" points="20,50;50,50;50,80"/>', "several classes"),
        ('<polygon label="scratch"/>', "lacks the attribute 'points'"),
        ('<mask label="scratch" rle="0, 5" left="0" top="0" width="4" height="3"/>', "truncated"),
        ("<polygon", "not valid XML"),
        ('</image><track id="0" label="scratch"/><image>', "video tracks"),
    ],
)
def test_invalid_labels_are_rejected(elements, message, write_elements, load_masks):
    with pytest.raises(InputError, match=message):
        load_masks(write_elements(elements))


def test_project_export_is_opened_by_subset(write_files, count_pixels, image):
    elements = f'<image name="a.png" subset="Train">{POLYGON}</image><image name="a.png" subset="Test"/>'
    files = {"images/Train/a.png": image, "images/Test/a.png": image}
    directory = write_files(files | {"annotations.xml": f"<annotations>{elements}</annotations>"})
    assert count_pixels(directory / "images/Train") == {"a": 400}
    assert count_pixels(directory / "images/Test") == {"a": 0}
    with pytest.raises(InputError, match="several splits"):
        open_dataset(directory)
