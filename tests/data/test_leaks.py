import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from scratchforge import InputError, synth
from scratchforge.data import export_dataset, open_dataset
from scratchforge.data.images import hash_image, read_image
from scratchforge.data.leaks import list_source_signatures, require_disjoint, require_unseen
from scratchforge.render import render

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "compatibility/format_1"


def list_items(directory):
    return open_dataset(directory).items


def list_rejected_images(test_items, training_items):
    with pytest.raises(InputError) as error_info:
        require_disjoint(test_items, training_items)
    return [item.image for item in test_items if f"{item.image}: " in str(error_info.value)]


def render_plates(directory, **recipe_keys):
    return render(part="plate", size=64, count=2, workers=1, out=directory, **recipe_keys).out


def generate_samples(backgrounds, directory, seed=0):
    return synth.generate(
        FORMAT_1_DIRECTORY / "diffusion",
        method="darken",
        backgrounds=backgrounds,
        size=64,
        count=2,
        clean_share=0,
        seed=seed,
        workers=1,
        out=directory,
    ).out


def write_resized_copy(source, directory):
    for path in source.glob("*/*.png"):
        (directory / path.parent.name).mkdir(parents=True, exist_ok=True)
        resized_image = cv2.resize(cv2.imread(str(path)), None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
        cv2.imwrite(str(directory / path.relative_to(source)), resized_image)
    return directory


@pytest.fixture(scope="module")
def draft_renders(tmp_path_factory):
    return render_plates(tmp_path_factory.mktemp("draft"), quality="draft")


@pytest.fixture(scope="module")
def same_scene_renders(tmp_path_factory):
    return render_plates(tmp_path_factory.mktemp("default"), finishes=["coated"])


@pytest.fixture(scope="module")
def backgrounds(make_photos):
    return make_photos(2, contrast=0, seed=5)


@pytest.fixture(scope="module")
def samples(backgrounds, tmp_path_factory):
    return generate_samples(backgrounds, tmp_path_factory.mktemp("samples"))


def test_distinct_photographs_of_one_surface_are_accepted(photos, make_photos):
    training_items = list_items(photos)
    test_items = [*list_items(make_photos(10, seed=3)), training_items[0]]
    assert list_rejected_images(test_items, training_items) == [training_items[0].image]


def test_error_names_copy_and_original(photos, tmp_path):
    copies = write_resized_copy(photos, tmp_path)
    with pytest.raises(InputError) as error_info:
        require_disjoint(list_items(copies)[3:4], list_items(photos))
    assert str(error_info.value).startswith(
        f"{copies / 'images/3.png'}: is a resized or recompressed copy of the training image {photos / 'images/3.png'};"
    )


def test_same_scene_at_another_quality_and_finish_is_rejected(draft_renders, same_scene_renders):
    with pytest.raises(InputError, match=r"0000000\.png: shows the same scene as the training image \S*0000000\.png"):
        require_disjoint(list_items(same_scene_renders), list_items(draft_renders))


def test_renders_at_another_seed_are_accepted(draft_renders, tmp_path):
    training_items = list_items(draft_renders)
    test_items = [*list_items(render_plates(tmp_path, quality="draft", seed=1)), training_items[0]]
    assert list_rejected_images(test_items, training_items) == [training_items[0].image]


def test_same_scratches_on_other_backgrounds_are_rejected(samples, make_photos, tmp_path):
    other_backgrounds = make_photos(2, contrast=0, seed=6)
    with pytest.raises(InputError, match="shows the same scene"):
        require_disjoint(list_items(generate_samples(other_backgrounds, tmp_path)), list_items(samples))


@pytest.mark.parametrize("export_format", ["coco", "yolo"])
def test_scene_is_recognised_through_an_export(draft_renders, same_scene_renders, tmp_path, export_format):
    exported_dataset = export_dataset(draft_renders, format=export_format, out=tmp_path).out
    with pytest.raises(InputError, match="shows the same scene"):
        require_disjoint(list_items(same_scene_renders), list_items(exported_dataset))


@pytest.mark.parametrize("export_format", ["coco", "yolo"])
def test_background_is_recognised_through_an_export(samples, backgrounds, tmp_path, export_format):
    exported_dataset = open_dataset(export_dataset(samples, format=export_format, out=tmp_path / "export").out)
    signatures = list_source_signatures(exported_dataset.items, [exported_dataset])
    with pytest.raises(InputError, match="has the same pixels"):
        require_unseen(list_items(backgrounds), image_hashes=[], signatures=signatures, source=tmp_path)
    resized_items = list_items(write_resized_copy(backgrounds, tmp_path / "resized"))
    with pytest.raises(InputError, match="copy of a background or donor of the training dataset"):
        require_disjoint(resized_items, exported_dataset.items, [exported_dataset])


def test_background_of_format_1_dataset_is_recognised(tmp_path):
    test_photos = shutil.copytree(FORMAT_1_DIRECTORY / "test", tmp_path / "test")
    shutil.copy(FORMAT_1_DIRECTORY / "clean/images/0.png", test_photos / "images/1.png")
    with pytest.raises(InputError, match=r"^\S*1\.png: has the same pixels as a background"):
        require_disjoint(list_items(test_photos), [], [open_dataset(FORMAT_1_DIRECTORY / "synthetic")])


def test_hash_matches_under_another_bit_depth(make_photos):
    directory = make_photos(1)
    path = directory / "images/0.png"
    cv2.imwrite(str(path), cv2.imread(str(path), cv2.IMREAD_GRAYSCALE).astype(np.uint16) * 16)
    training_hash = hash_image(read_image(path, bit_depth=12))
    test_items = open_dataset(directory, bit_depth=16).items
    with pytest.raises(InputError, match="has the same pixels"):
        require_unseen(test_items, image_hashes=[training_hash], signatures=[], source=directory)


def test_corrupt_signature_is_reported(photos):
    with pytest.raises(InputError, match="model: the stored signatures are corrupt"):
        require_unseen(list_items(photos), image_hashes=[], signatures=["image:AAAA"], source=Path("model"))
