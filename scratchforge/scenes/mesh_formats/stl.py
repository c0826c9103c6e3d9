"""Binary and ASCII STL.

trimesh treats a binary file of unexpected length as ASCII, and ignores an ASCII solid without an exact `endsolid`.
"""

import codecs
import re
from pathlib import Path

import numpy as np

from scratchforge.scenes.mesh_formats.types import MeshFile, MeshFormatError, validate_face_count
from scratchforge.scenes.meshes import Mesh

_FACE_COUNT_OFFSET = 80
_HEADER_SIZE = 84
_FACE_RECORD = np.dtype([("normal", "<f4", 3), ("vertices", "<f4", (3, 3)), ("attributes", "<u2")])
_PADDING_BYTES = b"\0\x1a \t\r\n"
_ASCII_FACE = re.compile(rb"loop" + 3 * rb"\s+vertex\s+(\S+\s+\S+\s+\S+)" + rb"\s+end\s*loop")
_ASCII_FACE_START = re.compile(rb"outer\s+loop\s")
_ASCII_SOLID_END = re.compile(rb"end\s*solid")


def read_stl(path: Path) -> MeshFile:
    """Read an STL file.

    Args:
        path: A binary or ASCII STL file.

    Returns:
        An unwelded mesh without a unit.

    Raises:
        MeshFormatError: If the file is truncated or malformed, or its triangle count is outside the limits.
    """
    content = path.read_bytes()
    # A binary header may also start with "solid", but the high byte of any supported face count is zero.
    is_binary = content[_HEADER_SIZE - 1 : _HEADER_SIZE] == b"\0"
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise MeshFormatError("the file is UTF-16 text; save it as ASCII or UTF-8")
    vertices = _parse_binary_vertices(content) if is_binary else _parse_ascii_vertices(content.lower())
    return MeshFile(path, Mesh(vertices, np.arange(len(vertices)).reshape(-1, 3)))


def _parse_binary_vertices(content: bytes) -> np.ndarray:
    """Return the (3F, 3) vertices of a binary STL, ignoring trailing bytes that cannot be triangles."""
    declared_count = int.from_bytes(content[_FACE_COUNT_OFFSET:_HEADER_SIZE], "little")
    stored_count = (len(content) - _HEADER_SIZE) // _FACE_RECORD.itemsize
    face_count = declared_count or stored_count  # Streaming exporters leave the count at 0.
    if stored_count < face_count:
        raise MeshFormatError(
            f"the file is truncated: its header declares {face_count:,} triangles, and it contains {stored_count:,}"
        )
    trailing_bytes = content[_HEADER_SIZE + face_count * _FACE_RECORD.itemsize :]
    if stored_count > face_count and trailing_bytes.strip(_PADDING_BYTES):
        raise MeshFormatError(
            f"the header declares {face_count:,} triangles, but {len(trailing_bytes):,} more bytes of data follow them"
        )
    validate_face_count(face_count)
    records = np.frombuffer(content, _FACE_RECORD, face_count, _HEADER_SIZE)
    return records["vertices"].reshape(-1, 3).astype(float)


def _parse_ascii_vertices(text: bytes) -> np.ndarray:
    """Return the (3F, 3) vertices of all solids in the lower-case `text` of an ASCII STL."""
    face_count = len(_ASCII_FACE_START.findall(text))
    validate_face_count(face_count)
    if not _ASCII_SOLID_END.search(text, max(text.rfind(b"endloop"), text.rfind(b"end loop"))):
        raise MeshFormatError("the file is truncated: the last solid has no 'endsolid' line")
    faces = _ASCII_FACE.findall(text)
    if len(faces) != face_count:
        raise MeshFormatError(
            f"{face_count - len(faces):,} of {face_count:,} facets do not have three vertices of three coordinates"
        )
    # Coordinates are separated by whitespace, so a comma can only be a locale's decimal separator.
    coordinates = b" ".join(map(b" ".join, faces)).replace(b",", b".")
    try:
        return np.fromstring(coordinates, sep=" ").reshape(3 * face_count, 3)
    except ValueError as error:
        raise MeshFormatError("a vertex coordinate is not a number") from error
