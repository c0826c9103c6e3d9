import csv
import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scratchforge import InputError
from scratchforge.runtime.files import encode_json, escape_undecodable, read_document, write_csv, write_document

LATIN_1_NAME = os.fsdecode("café.png".encode("latin-1"))


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_write_csv_escapes_formulas_but_not_numbers(tmp_path):
    write_csv(tmp_path / "a.csv", ["name", "value"], [{"name": "=1+1", "value": -3.5}])
    assert read_csv_rows(tmp_path / "a.csv") == [["name", "value"], ["'=1+1", "-3.5"]]


def test_write_csv_escapes_latin_1_file_name(tmp_path):
    write_csv(tmp_path / "a.csv", ["image"], [{"image": LATIN_1_NAME}, {"image": "café.png"}])
    assert read_csv_rows(tmp_path / "a.csv")[1:] == [[r"caf\xe9.png"], ["café.png"]]


@given(st.binary(max_size=20))
def test_encode_json_round_trips_any_file_name(name_bytes):
    name = name_bytes.decode(errors="surrogateescape")
    assert json.loads(encode_json({"image": name}).decode()) == {"image": name}
    assert escape_undecodable(name).encode() == name_bytes.decode(errors="backslashreplace").encode()


def test_encode_json_converts_nested_dataclasses_and_paths():
    @dataclass
    class Result:
        value: object

    assert json.loads(encode_json(Result([Result(Path("a/b"))]))) == {"value": [{"value": "a/b"}]}


def test_write_document_rejects_latin_1_file_name_in_toml(tmp_path):
    with pytest.raises(InputError, match="not UTF-8"):
        write_document(tmp_path / "a.toml", {"part": LATIN_1_NAME})


def test_read_document_accepts_bom_and_crlf(tmp_path):
    (tmp_path / "a.toml").write_bytes(b"\xef\xbb\xbfcount = 3\r\n")
    assert read_document(tmp_path / "a.toml") == {"count": 3}


def test_read_document_rejects_utf_16(tmp_path):
    (tmp_path / "a.toml").write_text("count = 3", encoding="utf-16")
    with pytest.raises(InputError, match="UTF-8"):
        read_document(tmp_path / "a.toml")
