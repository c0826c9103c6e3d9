import json

import numpy as np
import pytest

from scratchforge import InputError
from scratchforge.data import export_dataset, open_dataset

DESCRIPTION = {"kind": "dataset", "format": 1, "source": "diffusion", "backgrounds": ["0123456789abcdef"]}


@pytest.fixture
def generated_directory(write_files, image, scratch):
    """Write a dataset of two dark 16-bit samples, whose metadata.jsonl has no final newline."""
    records = [{"file_name": f"images/{i:07d}.png", "index": i, "source": "diffusion", "seed": 0} for i in range(2)]
    for index in range(2):
        write_files({f"images/{index:07d}.png": image.astype(np.uint16), f"masks/{index:07d}.png": scratch})
    return write_files({"dataset.json": DESCRIPTION, "metadata.jsonl": "\n".join(map(json.dumps, records)).encode()})


def test_last_record_is_read_without_trailing_newline(generated_directory):
    assert [item.metadata["index"] for item in open_dataset(generated_directory).items] == [0, 1]


def test_opening_reads_no_image_or_mask(generated_directory):
    for path in generated_directory.glob("*/*.png"):
        path.write_bytes(b"")
    assert [(item.bit_depth, item.mask_encoding) for item in open_dataset(generated_directory).items] == [
        (16, None)
    ] * 2


def test_added_images_are_included_in_dataset(generated_directory, write_files, count_pixels, image, dent):
    write_files({"images/extra.jpg": image, "masks/extra_mask.png": dent})
    assert count_pixels(generated_directory) == {"0000000": 400, "0000001": 400, "extra": 900}
    write_files({"images/unlabelled.png": image})
    with pytest.raises(InputError, match=r"unlabelled\.png: has no mask"):
        open_dataset(generated_directory)


def test_unfinished_sample_is_skipped_and_copied_samples_are_included(generated_directory, write_files, image, dent):
    write_files({"images/0000002.png": image, "masks/0000002.png": dent})
    assert len(open_dataset(generated_directory).items) == 2
    write_files({"images/0000003.png": image, "masks/0000003.png": dent})
    assert len(open_dataset(generated_directory).items) == 4


@pytest.mark.parametrize(("format_name", "name"), [("coco", "out"), ("coco", "out/labels.json"), ("yolo", "out")])
def test_exports_keep_provenance(format_name, name, generated_directory, tmp_path_factory, image):
    source = generated_directory
    for _ in range(2):
        source = export_dataset(source, format=format_name, out=tmp_path_factory.mktemp("export") / name).out
        dataset = open_dataset(source)
        assert (dataset.synthetic, dataset.provenance) == (False, DESCRIPTION)
        assert [item.metadata["index"] for item in dataset.items] == [0, 1]
        assert np.array_equal(dataset.items[0].load().image[..., 0], image)
