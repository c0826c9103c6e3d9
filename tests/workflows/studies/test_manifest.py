import json

import pytest

from scratchforge import InputError
from scratchforge.workflows.studies.manifest import DemoManifest, StudyManifest, lock_study_directory

STAGE_RECORD = {"work/training-0123456789.json": "{}"}
FORMAT_1_STUDY = STAGE_RECORD | {"study.toml": 'title = "Losses"', "report.html": "report"}
FORMAT_1_DEMO = STAGE_RECORD | {"study.toml": 'title = "Scratchforge demo"', "report.html": "report"}


def write_files(directory, text_by_path):
    for relative_path, text in text_by_path.items():
        (directory / relative_path).parent.mkdir(exist_ok=True)
        (directory / relative_path).write_text(text)


@pytest.mark.parametrize(
    ("files", "manifest_type"),
    [
        ({}, StudyManifest),
        (FORMAT_1_STUDY, StudyManifest),
        (FORMAT_1_DEMO, DemoManifest),
        (STAGE_RECORD, DemoManifest),
        ({"study.json": '{"kind": "study", "format": 1}', "report.html": "report"}, StudyManifest),
    ],
)
def test_lock_accepts_previous_output_of_same_command(tmp_path, files, manifest_type):
    write_files(tmp_path, files)
    with lock_study_directory(tmp_path, manifest_type):
        assert json.loads((tmp_path / "study.json").read_text()) == {"kind": manifest_type.KIND, "format": 1}


@pytest.mark.parametrize(
    ("files", "manifest_type"),
    [
        ({"work/notes.txt": "notes", "report.html": "a user's report"}, StudyManifest),
        ({"work/notes.txt": "notes", "study.toml": 'title = "Losses"'}, StudyManifest),
        ({"work/.keep": "", "study.toml": 'title = "Losses"'}, StudyManifest),
        (STAGE_RECORD | {"auto.json": '{"kind": "auto run", "format": 1}', "report.html": "report"}, StudyManifest),
        (FORMAT_1_STUDY | {"study.json": '{"owner": "another tool"}'}, StudyManifest),
        (FORMAT_1_STUDY, DemoManifest),
        (FORMAT_1_DEMO, StudyManifest),
        ({"study.json": '{"kind": "study", "format": 1}'}, DemoManifest),
    ],
)
def test_lock_rejects_unrecognised_directory(tmp_path, read_directory_files, files, manifest_type):
    write_files(tmp_path, files)
    expected_files = read_directory_files(tmp_path)
    with pytest.raises(InputError, match="this command did not write"), lock_study_directory(tmp_path, manifest_type):
        pass
    assert read_directory_files(tmp_path) == expected_files
