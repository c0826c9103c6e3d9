import numpy as np
import pytest

from scratchforge import InputError
from scratchforge.data import open_dataset, open_photographs


def test_bit_depth_is_shared_by_all_items(write_files, scratch):
    frames = {"dark": np.full(scratch.shape, 2400, np.uint16), "bright": 2400 + scratch * np.uint16(40000)}
    for stem, frame in frames.items():
        directory = write_files({f"images/{stem}.png": frame, f"masks/{stem}.png": scratch})
    assert [item.load().image[0, 0, 0] for item in open_dataset(directory).items] == [2400, 2400]
    for source in (directory, open_dataset(directory)):
        assert [item.bit_depth for item in open_dataset(source, bit_depth=14).items] == [14, 14]


def test_single_image_is_a_clean_photograph(write_files, image):
    (item,) = open_photographs(write_files({"a.png": image, "b.png": image}) / "a.png").items
    assert (item.name, item.load().mask.any()) == ("a.png", False)


@pytest.mark.parametrize(
    ("name", "message"), [("missing", "no such file"), (".", "has no PNG"), ("a.pdf", "is not an")]
)
def test_source_without_images_is_rejected(name, message, write_files):
    with pytest.raises(InputError, match=message):
        open_photographs(write_files({"a.pdf": b"%PDF"}) / name)
