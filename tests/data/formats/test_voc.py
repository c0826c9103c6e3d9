import numpy as np
import pytest

from scratchforge import InputError
from scratchforge.data import open_dataset


@pytest.fixture
def voc_directory(write_files, image, scratch, dent):
    colours = (scratch[..., None] * (83, 50, 250) + dent[..., None] * (255, 221, 51)).astype(np.uint8)
    files = {f"JPEGImages/{stem}.jpg": image for stem in ("a", "b", "unlabelled")}
    files |= {
        "SegmentationClass/a.png": colours,
        "SegmentationClass/b.png": colours * 0,
        "SegmentationObject/a.png": dent,
    }
    files["labelmap.txt"] = "background:0,0,0::\ndent:51,221,255::\nscratch:250,50,83::\n"
    return write_files(files | {"ImageSets/Segmentation/train.txt": "a\nb\n", "Annotations/a.xml": "<annotation/>"})


def test_listed_images_are_read_by_label_map(voc_directory, count_pixels):
    assert count_pixels(voc_directory, "scratch") == {"a": 400, "b": 0}


def test_split_is_selected_by_list_file(voc_directory, write_files, count_pixels):
    write_files({"ImageSets/Segmentation/val.txt": "a\n"})
    assert count_pixels(voc_directory / "ImageSets/Segmentation/val.txt", "dent") == {"a": 900}
    with pytest.raises(InputError, match=r"several splits.*train\.txt.*val\.txt"):
        open_dataset(voc_directory, ["scratch"])
