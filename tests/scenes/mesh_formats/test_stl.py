import codecs

import numpy as np
import pytest
import trimesh

from scratchforge import InputError
from scratchforge.scenes.mesh_formats import read_mesh_file

BOX = trimesh.creation.box((40.5, 20, 10))
BINARY_STL = BOX.export(file_type="stl")
ASCII_STL = BOX.export(file_type="stl_ascii").encode()


def replace_face_count(face_count):
    return BINARY_STL[:80] + face_count.to_bytes(4, "little") + BINARY_STL[84:]


VALID_FILES = {
    "binary": BINARY_STL,
    "trailing bytes": BINARY_STL + b"\r\n",
    "block padding": BINARY_STL.ljust(1024, b"\0"),
    "solid in binary header": b"solid box".ljust(80) + BINARY_STL[80:] + b"endsolid box",
    "zero face count": replace_face_count(0),
    "ascii": ASCII_STL,
    "spaced keywords": ASCII_STL.replace(b"end", b"end "),
    "upper case": ASCII_STL.upper(),
    "bom and crlf": codecs.BOM_UTF8 + ASCII_STL.replace(b"\n", b"\r\n"),
    "cr and tabs": ASCII_STL.replace(b"\n", b"\r").replace(b" ", b"\t"),
    "decimal comma": ASCII_STL.replace(b".", b","),
    "latin-1 name with keyword": ASCII_STL.replace(b"solid", "solid Gehäuse vertex loop".encode("latin-1")),
    "two solids": ASCII_STL.replace(b"endfacet", b"endfacet\nendsolid a\nsolid b", 1),
}
INVALID_FILES = {
    "declares 12 triangles, and it contains 11": BINARY_STL[:-10],
    "declares 10 triangles, but 100 more bytes": replace_face_count(10),
    "truncated: the last solid has no 'endsolid'": ASCII_STL[: len(ASCII_STL) // 2],
    "1 of 12 facets do not have three vertices": ASCII_STL.replace(b"endloop", b"vertex 0 0 0\nendloop", 1),
    "coordinate is not a number": ASCII_STL.replace(b"20.25", b"1.#QNAN", 1),
    "not finite": ASCII_STL.replace(b"20.25", b"nan", 1),
    "UTF-16": ASCII_STL.decode().encode("utf-16"),
}


@pytest.mark.parametrize("variant", VALID_FILES)
def test_stl_variant_gives_same_triangles(tmp_path, variant):
    (tmp_path / "box.STL").write_bytes(VALID_FILES[variant])
    vertices, faces = read_mesh_file(tmp_path / "box.STL").mesh
    np.testing.assert_array_equal(vertices[faces], BOX.triangles)


@pytest.mark.parametrize("expected_message", INVALID_FILES)
def test_invalid_stl_error_names_cause(tmp_path, expected_message):
    (tmp_path / "box.stl").write_bytes(INVALID_FILES[expected_message])
    with pytest.raises(InputError, match=rf"box\.stl: .*{expected_message}"):
        read_mesh_file(tmp_path / "box.stl")
