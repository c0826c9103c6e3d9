import json
import re
from urllib.parse import unquote

import pytest

from scratchforge import InputError
from scratchforge.evaluate import view


def read_entries(page_path):
    return json.loads(re.search(r"const entries = (.*);", page_path.read_text())[1])


def test_finish_names_are_escaped(candidate_renders, tmp_path):
    page_path = view(candidate_renders, out=tmp_path / "gallery.html").out
    assert "<b>" not in page_path.read_text()
    assert [entry["tags"]["finish"] for entry in read_entries(page_path)] == ["far", "<b>&", "intermediate"]


def test_generated_samples_are_linked_relative_to_the_page(candidate_renders, tmp_path):
    layers = read_entries(view(candidate_renders, out=tmp_path / "gallery.html").out)[0]["layers"]
    assert (tmp_path / unquote(layers["image"])).resolve() == candidate_renders / "images/0000000.png"
    assert (tmp_path / unquote(layers["mask"])).resolve() == candidate_renders / "masks/0000000.png"


def test_photographs_are_embedded_with_measured_scratches(photos, tmp_path):
    result = view(photos, out=tmp_path / "gallery.html")
    entry = read_entries(result.out)[0]
    [(width_px, _, contrast, is_shallow)] = entry["scratches"]
    assert (result.images, result.scratches) == (10, 10)
    assert entry["layers"]["image"].startswith("data:image/jpeg;base64,")
    assert (width_px, contrast, is_shallow) == (pytest.approx(6, abs=0.7), pytest.approx(60, abs=5), False)


def test_view_overwrites_existing_gallery(photos, holdout_photos, tmp_path):
    view(photos, out=tmp_path / "gallery.html")
    assert len(read_entries(view(holdout_photos, out=tmp_path / "gallery.html").out)) == 4


@pytest.mark.parametrize("content", ["<p>notes</p>", "<title>Study · Scratchforge</title>"])
def test_view_does_not_overwrite_unrecognised_page(photos, tmp_path, content):
    page_path = tmp_path / "report.html"
    page_path.write_text(content)
    with pytest.raises(InputError, match="this command did not write it"):
        view(photos, out=page_path)
    assert page_path.read_text() == content
