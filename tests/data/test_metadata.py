import json

import pytest

from scratchforge import InputError
from scratchforge.data.metadata import read_metadata

RECORDS = [{"file_name": f"images/{index:07d}.png", "index": index, "note": "é"} for index in range(2)]
FIRST_LINE, SECOND_LINE = (json.dumps(record, ensure_ascii=False).encode() for record in RECORDS)


def read_records(directory, content):
    (directory / "metadata.jsonl").write_bytes(content)
    return list(read_metadata(directory).values())


@pytest.mark.parametrize(
    "template", [b"%b\n%b\n", b"%b\n%b", b"%b\r\n%b\r\n", b"\xef\xbb\xbf%b\n%b\n", b"\n%b\n \n%b\n\n", b"%b\r%b"]
)
def test_all_records_are_read_for_each_line_ending(tmp_path, template):
    assert read_records(tmp_path, template % (FIRST_LINE, SECOND_LINE)) == RECORDS


def test_last_line_truncated_at_any_byte_is_skipped(tmp_path):
    for length in range(len(SECOND_LINE)):
        assert read_records(tmp_path, FIRST_LINE + b"\n" + SECOND_LINE[:length]) == RECORDS[:1]


def test_lines_with_same_file_name_are_merged(tmp_path):
    content = FIRST_LINE + b'\n{"file_name": "images/0000000.png", "reviewed": true}'
    assert read_records(tmp_path, content) == [RECORDS[0] | {"reviewed": True}]


@pytest.mark.parametrize(
    "line",
    [
        b'{"file_name": "images/custom.png",}',
        b'{"file_name": "images/0000001.png",}',
        SECOND_LINE[:-5] + b"\n",
        b"[1]",
        b'{"note": 1}',
    ],
)
def test_invalid_line_is_reported_by_number(tmp_path, line):
    with pytest.raises(InputError, match=r"metadata\.jsonl: line 2 is not"):
        read_records(tmp_path, FIRST_LINE + b"\n" + line)
