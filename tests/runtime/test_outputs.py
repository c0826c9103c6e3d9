import json

import pytest

from scratchforge import InputError
from scratchforge.runtime.manifest import Manifest
from scratchforge.runtime.outputs import lock_output_directory, remove_outputs, require_replaceable_file


class ExampleManifest(Manifest):
    FILENAME = "example.json"
    KIND = "example"


def is_example_file(path):
    return json.loads(path.read_text()) == {"kind": "example"}


def test_lock_rejects_second_run(tmp_path):
    with (
        lock_output_directory(tmp_path, ExampleManifest.exists_in),
        pytest.raises(InputError, match="another run"),
        lock_output_directory(tmp_path, ExampleManifest.exists_in),
    ):
        pass


@pytest.mark.parametrize(
    ("name", "content"),
    [("thesis.docx", ""), ("example.json", '{"kind": "other"}'), ("example.json", "[1]"), ("example.json", "{")],
)
def test_lock_rejects_foreign_files_and_changes_nothing(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match="other files"), lock_output_directory(tmp_path, ExampleManifest.exists_in):
        pass
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_lock_accepts_earlier_output_and_remove_outputs_keeps_other_files(tmp_path):
    ExampleManifest().write(tmp_path)
    for name in ("notes.txt", "result.csv"):
        (tmp_path / name).touch()
    with lock_output_directory(tmp_path, ExampleManifest.exists_in):
        remove_outputs(tmp_path, ["*.csv"])
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"example.json", "notes.txt"}


@pytest.mark.parametrize(
    ("files", "rejected_name"),
    [
        ({}, None),
        ({"a.json": ""}, None),
        ({"a.json": '{"kind": "example"}', "a.png": "plot"}, None),
        ({"a.json": '{"annotations": []}'}, "a.json"),
        ({"a.json": "not JSON"}, "a.json"),
        ({"a.png": "photograph"}, "a.png"),
    ],
)
def test_only_absent_file_empty_file_or_previous_output_is_replaceable(tmp_path, files, rejected_name):
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    try:
        require_replaceable_file(tmp_path / "a.json", is_example_file, companions=[tmp_path / "a.png"])
    except InputError as error:
        assert str(error).startswith(f"{tmp_path}/{rejected_name}: exists")
    else:
        assert rejected_name is None
