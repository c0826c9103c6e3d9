import json
import shutil
from dataclasses import asdict

import pytest

from scratchforge import InputError
from scratchforge.data import open_dataset
from scratchforge.evaluate import grade


@pytest.mark.parametrize("use_source_scenes", [True, False])
def test_nearest_finish_is_in_high_tier(candidate_renders, reference_renders, make_posed_photos, use_source_scenes):
    reference = reference_renders if use_source_scenes else make_posed_photos(position_error_mm=1)
    grades = grade(candidate_renders, reference=reference)
    tiers = [(row["finish"], row["tier"]) for row in grades.finishes]
    assert tiers == [("<b>&", "high"), ("intermediate", "medium"), ("far", "low")]
    assert [item.metadata["finish"] for item in open_dataset(candidate_renders).select_tiers(["high"])] == ["<b>&"]


def test_misaligned_reference_is_rejected(candidate_renders, make_posed_photos):
    with pytest.raises(InputError, match="is not aligned with the part"):
        grade(candidate_renders, reference=make_posed_photos(position_error_mm=25))


def test_curved_part_without_poses_is_graded_by_texture(candidate_renders, photos):
    grades = grade(candidate_renders, reference=photos, most=1)
    assert {row["psnr"] for row in grades.finishes} == {None}
    assert grades.indistinct == [["high", "medium"], ["medium", "low"]]
    assert json.loads((candidate_renders / "dataset.json").read_text())["grades"] == asdict(grades)


def test_fewer_than_three_finishes_are_rejected(reference_renders):
    with pytest.raises(InputError, match="at least three finishes; got 1"):
        grade(reference_renders, reference=reference_renders)


def test_grade_does_not_overwrite_unrecognised_contact_sheet(reference_renders, tmp_path):
    dataset = shutil.copytree(reference_renders, tmp_path / "renders")
    (dataset / "grades.jpg").write_bytes(b"user data")
    with pytest.raises(InputError, match=r"grades\.jpg: exists"):
        grade(dataset, reference=reference_renders)
    assert (dataset / "grades.jpg").read_bytes() == b"user data"
