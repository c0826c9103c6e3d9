import cv2
import numpy as np
import pytest
from PIL import Image

from scratchforge import InputError
from scratchforge.data import open_dataset
from scratchforge.data.dataset import hash_items


def paint_bands(*values, dtype=np.uint8):
    """Return a mask with a band of 400 px for each value or BGR colour."""
    mask = np.zeros((96, 128, *np.shape(values[0])), dtype)
    for index, value in enumerate(values):
        mask[7 * index + 2 : 7 * index + 6, 10:110] = value
    return mask


def convert_to_palette(indices):
    image = Image.fromarray(indices)
    image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, *[9, 9, 99] * 252, 224, 224, 192])
    return image


@pytest.fixture
def write_masks(write_files, image):
    def write_dataset(*masks, suffix=".png", extra_files=None):
        files = {f"images/{index}.png": image for index in range(len(masks))}
        return write_files(files | {f"masks/{i}{suffix}": mask for i, mask in enumerate(masks)} | (extra_files or {}))

    return write_dataset


def count_labels(directory, *classes):
    """Return the numbers of scratch and ignored pixels of each image."""
    labelled_images = [item.load() for item in open_dataset(directory, classes).items]
    return [(mask.sum(), 0 if ignore is None else ignore.sum()) for _, mask, ignore in labelled_images]


RED, GREEN = (0, 0, 255), (0, 255, 0)


@pytest.mark.parametrize(
    ("masks", "classes", "expected"),
    [
        ([paint_bands(*range(1, 13)), paint_bands(1, 2)], (), [(4800, 0), (800, 0)]),
        ([paint_bands(*range(250, 262), dtype=np.uint16)], (), [(4800, 0)]),
        ([paint_bands(1, 2, 3, 4, 5, 255)], (), [(2000, 400)]),
        ([paint_bands(1, 255), paint_bands(255)], (), [(400, 400), (0, 400)]),
        ([paint_bands(1, 65535, dtype=np.uint16)], (), [(400, 400)]),
        ([paint_bands(1, 2), paint_bands(2)], ("1",), [(400, 0), (0, 0)]),
        ([paint_bands(1, 2, 3, 255)], ("1", "3"), [(800, 400)]),
        ([paint_bands(1, 2, 255)], ("all",), [(800, 400)]),
        ([paint_bands(1, 2, 255)], ("255",), [(400, 0)]),
        ([paint_bands(1), paint_bands(255)], ("all",), [(400, 0), (400, 0)]),
        ([paint_bands(1), paint_bands(255)], ("1",), [(400, 0), (0, 400)]),
        ([paint_bands(128, 255)], ("128",), [(400, 0)]),
        ([paint_bands(255)], ("scratch",), [(400, 0)]),
        ([255 - paint_bands(255)], ("0",), [(400, 0)]),
        ([paint_bands(2) | 1 * (paint_bands(2) == 0).astype(np.uint8)], ("2",), [(400, 0)]),
        ([paint_bands(RED, GREEN)], ("#FF0000",), [(400, 0)]),
        ([paint_bands(RED, GREEN, GREEN)], ("0, 255, 0",), [(800, 0)]),
        ([convert_to_palette(paint_bands(1, 2, 2, 255))], ("2",), [(800, 400)]),
    ],
)
def test_values_are_interpreted_once_per_dataset(masks, classes, expected, write_masks):
    assert count_labels(write_masks(*masks), *classes) == expected


@pytest.mark.parametrize(
    ("masks", "classes", "message"),
    [
        ([paint_bands(1), paint_bands(2)], (), "values 1, 2, and they may be classes or instances.*--class VALUE"),
        ([paint_bands(1), paint_bands(255)], (), "values 1, 255,"),
        ([paint_bands(85, 170, 255)], (), "values 85, 170, 255,"),
        ([paint_bands(RED), paint_bands(GREEN)], (), "#00ff00 = 0,255,0, #ff0000 = 255,0,0"),
        ([paint_bands(1, 2)], ("scratch",), "values 1, 2, and none is 'scratch'"),
        ([paint_bands(1)], ("2",), "values 1, and none is '2'"),
        ([np.random.default_rng(0).integers(60, 200, (96, 128), np.uint8)], (), "white on black"),
    ],
)
def test_ambiguous_values_are_listed(masks, classes, message, write_masks):
    with pytest.raises(InputError, match=message):
        open_dataset(write_masks(*masks), classes)


@pytest.mark.parametrize("pixel_count", [1, 20])
def test_255_is_not_inferred_as_void_from_isolated_small_values(pixel_count, write_masks):
    noisy_mask = paint_bands(255)
    noisy_mask[50, : 3 * pixel_count : 3] = 1
    directory = write_masks(noisy_mask, paint_bands(255))
    with pytest.raises(InputError, match="values 1, 255,"):
        open_dataset(directory)
    assert count_labels(directory, "255") == [(400, 0), (400, 0)]


CLASS_LISTS = {
    "class_names.txt": "_background_\nscratch\ndent\n",
    "labels.txt": "__ignore__\n_background_\nscratch\ndent\n",
    "classes.txt": "Scratch\nDent\n",
    "labelmap.txt": "# label:color_rgb:parts:actions\nbackground:0,0,0::\nscratch:128,0,0::\ndent:0,128,0::\n",
    "masks/_classes.csv": "Pixel Value, Class\n0, background\n1, scratch\n2, dent",
    "class_dict.csv": "name,r,g,b\nbackground,0,0,0\nscratch,128,0,0\ndent,0,128,0\n",
    "data.yaml": "names:\n  0: background\n  1: scratch\n  2: dent\n",
}
MASK_MODES = {
    "grey": lambda ids: ids,
    "palette": convert_to_palette,
    "rgb": lambda ids: convert_to_palette(ids).convert("RGB"),
}


@pytest.mark.parametrize("mode", MASK_MODES)
@pytest.mark.parametrize("filename", CLASS_LISTS)
def test_class_list_names_mask_values(filename, mode, write_masks):
    masks = map(MASK_MODES[mode], [paint_bands(1, 2, 2, 255), paint_bands(2)])
    directory = write_masks(*masks, extra_files={filename: CLASS_LISTS[filename]})
    assert count_labels(directory, "scratch") == [(400, 400), (0, 0)]
    assert count_labels(directory, "2") == [(800, 400), (400, 0)]
    with pytest.raises(InputError, match=r"several classes \(dent = .*, scratch = .*--class"):
        open_dataset(directory)


def test_split_with_only_another_class_has_no_scratch(write_masks):
    directory = write_masks(paint_bands(2), extra_files={"class_names.txt": CLASS_LISTS["class_names.txt"]})
    assert count_labels(directory, "scratch") == [(0, 0)]
    with pytest.raises(InputError, match="several classes"):
        open_dataset(directory)


def test_class_list_without_known_background_is_ambiguous(write_masks):
    directory = write_masks(paint_bands(1), extra_files={"classes.txt": "dent\nscratch\n"})
    with pytest.raises(InputError, match="may have the mask value 0 or 1"):
        open_dataset(directory, ["scratch"])
    assert count_labels(directory, "1") == [(400, 0)]


def test_void_border_around_hairline_is_not_a_soft_edge(write_masks):
    mask = np.zeros((96, 128), np.uint8)
    mask[19:22, 10:110], mask[20, 10:110] = 255, 1
    mask[40, 10:110], mask[41, 10:110] = 1, 255
    assert count_labels(write_masks(mask)) == [(200, 300)]


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
@pytest.mark.parametrize("colour", [(255, 255, 255), RED, (255, 0, 0), (0, 128, 0)])
def test_soft_strokes_keep_their_area(colour, suffix, write_masks, load_masks, scratch):
    soft_mask = cv2.GaussianBlur(scratch[..., None] * np.array(colour, np.uint8), (0, 0), 0.8)
    masks = load_masks(write_masks(soft_mask, soft_mask * 0, suffix=suffix))
    assert (masks["0"] ^ scratch).sum() <= (4 if suffix == ".png" else 20)
    assert not masks["1"].any()


def test_edge_of_few_values_is_thresholded_like_other_soft_edges(write_masks, load_masks, scratch):
    stepped_mask = scratch * np.uint8(255)
    stepped_mask[19, 10:110] = stepped_mask[24, 10:110] = 60
    blurred_mask = cv2.GaussianBlur(scratch * np.uint8(255), (0, 0), 1)
    assert np.array_equal(load_masks(write_masks(stepped_mask, blurred_mask))["0"], scratch)


def test_blurred_hairline_is_kept_next_to_bright_stroke(write_masks, load_masks, scratch):
    mask = scratch * np.uint8(255)
    mask[60, 10:110] = 255
    hairline = load_masks(write_masks(cv2.GaussianBlur(mask, (0, 0), 0.83)))["0"][50:]
    assert 96 <= hairline.sum() <= 100


def test_soft_strokes_of_two_colours_are_classes(write_masks):
    mask = np.zeros((96, 128, 3), np.uint8)
    cv2.line(mask, (10, 10), (110, 30), RED, 2, cv2.LINE_AA)
    red_area = np.count_nonzero(mask[..., 2] > 127)
    cv2.line(mask, (10, 60), (110, 85), GREEN, 5, cv2.LINE_AA)
    directory = write_masks(mask)
    assert count_labels(directory, "#ff0000") == [(red_area, 0)]
    with pytest.raises(InputError, match=r"#00ff00.*#ff0000"):
        open_dataset(directory)


@pytest.mark.parametrize("background", ["photograph", "white"])
def test_coloured_strokes_over_grey_background(background, write_masks, image, scratch):
    clean_image = np.dstack([image if background == "photograph" else np.full_like(image, 255)] * 3)
    overlay_image = np.where(scratch[..., None], np.array(RED, np.uint8), clean_image)
    assert count_labels(write_masks(overlay_image, clean_image)) == [(400, 0), (0, 0)]


def test_selected_class_changes_the_hash(write_masks):
    directory = write_masks(paint_bands(1, 2))
    assert len({hash_items(open_dataset(directory, [value]).items) for value in ("1", "2", "all")}) == 3


@pytest.mark.parametrize("mode", MASK_MODES)
@pytest.mark.parametrize("seed", range(3))
def test_random_class_masks_round_trip(seed, mode, write_masks):
    blocks = np.random.default_rng(seed).choice([0, 1, 2, 255], (32, 32), p=[0.7, 0.1, 0.1, 0.1])
    ids = blocks.astype(np.uint8).repeat(3, axis=0).repeat(4, axis=1)
    directory = write_masks(MASK_MODES[mode](ids), extra_files={"labelmap.txt": CLASS_LISTS["labelmap.txt"]})
    _, mask, ignore = open_dataset(directory, ["dent"]).items[0].load()
    assert np.array_equal(mask, ids == 2)
    assert np.array_equal(ignore, ids == 255)


def recompress_as_jpeg(mask):
    return cv2.imdecode(cv2.imencode(".jpg", mask, [cv2.IMWRITE_JPEG_QUALITY, 75])[1], cv2.IMREAD_GRAYSCALE)


@pytest.mark.parametrize(
    "soften_edges",
    [
        recompress_as_jpeg,
        lambda mask: cv2.resize(mask, (128, 96), interpolation=cv2.INTER_AREA),
        lambda mask: cv2.resize(mask, (128, 96), interpolation=cv2.INTER_LANCZOS4),
        lambda mask: cv2.resize(mask[::4, ::4], (128, 96)),
        lambda mask: cv2.GaussianBlur(mask, (0, 0), 3),
    ],
)
def test_processed_binary_mask_is_thresholded_at_half_intensity(soften_edges, write_masks, load_masks):
    mask = cv2.line(np.zeros((192, 256), np.uint8), (20, 20), (230, 160), 255, 17)
    soft_mask = cv2.resize(soften_edges(mask), (128, 96), interpolation=cv2.INTER_NEAREST)
    actual = load_masks(write_masks(soft_mask))["0"]
    assert (actual ^ (soft_mask > 127)).sum() <= 0.01 * actual.sum()
