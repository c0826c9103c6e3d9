import unicodedata

import pytest

from scratchforge import InputError
from scratchforge.data import map_images, open_dataset
from scratchforge.data.dataset import list_labelled_images, open_backgrounds


@pytest.mark.parametrize(
    ("image_pattern", "mask_pattern"),
    [
        ("{}.jpg", "{}.png"),
        ("{}.jpg", "{}_label.bmp"),
        ("{}.png", "{}_GT.png"),
        ("{}.jpg", "{}_mask.png"),
        ("{}.png", "{}-defect.png"),
        ("{}.jpg", "{}.jpg.mask.png"),
        ("img_{}.png", "mask_{}.png"),
        ("kos01/{}.jpg", "kos01/{}_label.bmp"),
        ("images/{}.png", "masks/{}_gt.png"),
        ("images/{}.jpg", "masks/{}.jpg.png"),
        ("images/{}.png", "masks/{}_pixels0.png"),
        ("images/{}.png", "labels/{}.png"),
        ("Source Images/{}.bmp", "Ground truth/{}.png"),
        ("Bilder/{}.png", "Masken/{}.png"),
        ("Bilder/{}.jpg", "Masken/{}.jpg"),
        ("{}.jpg", "{}-defect.jpg"),
        ("images/{}.png", "defects/{}.png"),
        ("{}.png", "masks/{}.png"),
        ("train_img/{}.jpg", "train_lab/{}.png"),
        ("images/day1/{}.png", "masks/day1/{}.png"),
        ("images/day1/{}.png", "masks/{}.png"),
        ("line1/images/{}.png", "line1/masks/{}.png"),
    ],
)
def test_mask_is_paired_and_never_used_as_image(image_pattern, mask_pattern, write_files, image, scratch):
    for stem, mask in (("a", scratch), ("b", scratch & False)):
        directory = write_files({image_pattern.format(stem): image, mask_pattern.format(stem): mask})
    expected_images = [directory / image_pattern.format(stem) for stem in "ab"]
    for items in (open_dataset(directory).items, open_backgrounds(directory).items):
        assert [item.image for item in items] == expected_images
        assert [item.load().mask.sum() for item in items] == [400, 0]
    assert [item.image for item in list_labelled_images(directory)] == expected_images


@pytest.mark.parametrize("pattern", ["{kind}/{split}", "{split}/{kind}", "{split}_{kind}"])
def test_splits_are_opened_separately(pattern, write_files, count_pixels, image, scratch, dent):
    for split, mask in (("train", scratch), ("val", dent)):
        for kind, pixels in (("images", image), ("masks", mask)):
            directory = write_files({pattern.format(kind=kind, split=split) + "/a.png": pixels})
    assert count_pixels(directory / pattern.format(kind="images", split="val")) == {"a": 900}
    assert ["images" in str(item.image.relative_to(directory)) for item in list_labelled_images(directory)] == [
        True
    ] * 2
    with pytest.raises(InputError, match="several splits"):
        open_dataset(directory)


def test_nested_ignore_masks_are_paired_by_directory(write_files, image, scratch, dent):
    for day in ("day1", "day2"):
        write_files({f"images/{day}/a.png": image, f"masks/{day}/a.png": scratch})
    directory = write_files({"ignore/day2/a.png": dent})
    assert [item.ignore for item in open_dataset(directory).items] == [None, directory / "ignore/day2/a.png"]


def test_common_naming_conventions_are_paired(write_files, count_pixels, image, scratch):
    files = {"images/左 é.PNG": image, unicodedata.normalize("NFD", "masks/左 é_Mask.png"): scratch}
    files |= {f"images/{name}": b"x" for name in (".DS_Store", "Thumbs.db", "._1.png", "__MACOSX/a.png")}
    assert count_pixels(write_files(files | {"metadata.jsonl": "{}", "overlays/x.jpg": image})) == {"左 é": 400}


def test_missing_and_repeated_masks_are_listed(write_files, image, scratch):
    files = {"images/a.png": image, "images/b.png": image, "masks/a.png": scratch, "masks/a.bmp": scratch}
    with pytest.raises(InputError, match=r"(?s)2 errors.*same stem.*b\.png: has no mask"):
        open_dataset(write_files(files))


def test_all_invalid_files_are_listed(write_files, image, scratch):
    files = {"images/a.png": b"text", "images/b.png": image, "images/c.png": image, "images/d.png": image}
    files |= {"masks/a.png": scratch, "masks/b.png": scratch[:5, :7], "masks/c.png": ~scratch, "masks/d.png": b"text"}
    with pytest.raises(InputError, match=r"(?s)4 errors.*not a readable.*7×5.*white on black.*d\.png"):
        map_images(open_dataset(write_files(files)).items, id)


@pytest.mark.parametrize(
    ("mask_names", "message"),
    [
        (["cuts/a.png", "dents/a.png"], "several sets of masks"),
        (["masks/a_scratch.png", "masks/a_dent.png"], "several sets of masks"),
        (["masks/a_mask.png", "masks/a_mask_1.png"], "second mask of one image"),
    ],
)
def test_several_masks_of_one_image_are_rejected(mask_names, message, write_files, image, scratch):
    with pytest.raises(InputError, match=message):
        open_dataset(write_files({"images/a.png": image} | dict.fromkeys(mask_names, scratch)))
