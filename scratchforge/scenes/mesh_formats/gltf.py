"""glTF 2 and GLB. This module resolves buffer URIs, GPU instancing and unit metadata; trimesh reads the geometry."""

import base64
import io
import json
import struct
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import trimesh
from trimesh.resolvers import FilePathResolver

from scratchforge.runtime.files import read_document
from scratchforge.scenes.mesh_formats.types import MeshFile, MeshFormatError, flatten_scene
from scratchforge.scenes.mesh_formats.units import parse_unit

JsonObject = dict[str, Any]

MAX_INSTANCE_COUNT = 100_000
_GLB_MAGIC = b"glTF"
_GLB_HEADER_SIZE = 12
_GLB_CHUNK_HEADER = struct.Struct("<I4s")  # The fields are the chunk's length and type.
_INSTANCING_EXTENSION = "EXT_mesh_gpu_instancing"
_COMPRESSION_EXTENSIONS = ("KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression")
_WIDTH_BY_INSTANCE_ATTRIBUTE = {"TRANSLATION": 3, "ROTATION": 4, "SCALE": 3}
_DTYPE_BY_COMPONENT_TYPE = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5126: "<f4"}
_UNIT_KEYS = ("unit", "units")


def read_gltf(path: Path) -> MeshFile:
    """Read the default scene of a glTF or GLB file.

    Args:
        path: The file. External buffers must be in its directory or below.

    Returns:
        All mesh instances as one mesh, with the units that the file's `extras` name.

    Raises:
        MeshFormatError: If a buffer is missing or truncated, the geometry is compressed, or a limit is exceeded.
    """
    document, binary_chunk = _read_container(path)
    for extension in _COMPRESSION_EXTENSIONS:
        if extension in document.get("extensionsRequired", ()):
            raise MeshFormatError(f"{extension} is not supported; export the file without compression")
    buffers = [_read_buffer(buffer, path, binary_chunk) for buffer in document.get("buffers", ())]
    _expand_instances(document, buffers)

    # Pass the buffers to trimesh from memory, with their indices as URIs.
    buffer_by_uri = {str(index): buffer for index, buffer in enumerate(buffers)}
    document["buffers"] = [{"uri": uri} for uri in buffer_by_uri]
    stream = io.BytesIO(json.dumps(document).encode())
    scene = trimesh.load_scene(stream, "gltf", resolver=buffer_by_uri, process=False, skip_materials=True)
    return MeshFile(path, flatten_scene(scene), "metres", _find_annotated_units(document))


def list_buffer_files(path: Path) -> list[Path]:
    """Return the paths of the external buffers of the .gltf file at `path`."""
    uris = [buffer.get("uri", "data:") for buffer in read_document(path).get("buffers", ())]
    return [path.parent / unquote(uri) for uri in uris if not uri.startswith("data:")]


def _read_container(path: Path) -> tuple[JsonObject, bytes]:
    """Return a file's JSON document and its binary chunk, which is empty unless the file is a GLB."""
    content = path.read_bytes()
    if not content.startswith(_GLB_MAGIC):
        return json.loads(content), b""
    chunk_by_type: dict[bytes, bytes] = {}
    offset = _GLB_HEADER_SIZE
    while offset + _GLB_CHUNK_HEADER.size <= len(content):
        length, chunk_type = _GLB_CHUNK_HEADER.unpack_from(content, offset)
        offset += _GLB_CHUNK_HEADER.size
        chunk_by_type.setdefault(chunk_type, content[offset : offset + length])
        offset += length
    return json.loads(chunk_by_type[b"JSON"]), chunk_by_type.get(b"BIN\0", b"")


def _read_buffer(buffer: JsonObject, path: Path, binary_chunk: bytes) -> bytes:
    """Return the bytes of a buffer from `binary_chunk`, a data URI, or a percent-encoded URI relative to `path`."""
    uri = buffer.get("uri")
    if uri is None:
        content = binary_chunk
    elif uri.startswith("data:"):
        content = base64.b64decode(uri.partition(",")[2])
    else:
        try:
            content = FilePathResolver(path).get(unquote(uri))
        except (OSError, ValueError) as error:
            raise MeshFormatError(f"the buffer file {unquote(uri)!r} is not in {path.parent}") from error
    expected_length = buffer.get("byteLength", 0)
    if len(content) < expected_length:
        raise MeshFormatError(f"a buffer is truncated: expected {expected_length:,} bytes, got {len(content):,}")
    return content


def _expand_instances(document: JsonObject, buffers: list[bytes]) -> None:
    """Replace the mesh of each GPU-instanced node of `document` by one child node per instance."""
    nodes = document.get("nodes", [])
    total_count = 0
    for node in list(nodes):
        attributes = node.get("extensions", {}).get(_INSTANCING_EXTENSION, {}).get("attributes")
        if not attributes or "mesh" not in node:
            continue
        instance_count = document["accessors"][next(iter(attributes.values()))]["count"]
        total_count += instance_count
        if total_count > MAX_INSTANCE_COUNT:
            raise MeshFormatError(f"{total_count:,} instances exceed the limit of {MAX_INSTANCE_COUNT:,}")
        transforms = {
            name.lower(): _read_accessor(document, buffers, attributes[name], width).tolist()
            for name, width in _WIDTH_BY_INSTANCE_ATTRIBUTE.items()
            if name in attributes
        }
        mesh_index = node.pop("mesh")
        for instance_index in range(instance_count):
            node.setdefault("children", []).append(len(nodes))
            nodes.append(
                {"mesh": mesh_index}
                | {key: attribute_values[instance_index] for key, attribute_values in transforms.items()}
            )


def _read_accessor(document: JsonObject, buffers: list[bytes], accessor_index: int, width: int) -> np.ndarray:
    """Return an accessor's values as a (count, width) float array, with normalised integers mapped to [-1, 1]."""
    accessor = document["accessors"][accessor_index]
    if "sparse" in accessor:
        raise MeshFormatError(f"accessor {accessor_index}: sparse instance transforms are not supported")
    buffer_view = document["bufferViews"][accessor["bufferView"]]
    dtype = np.dtype(_DTYPE_BY_COMPONENT_TYPE[accessor["componentType"]])
    elements = np.ndarray(
        shape=(accessor["count"], width),
        dtype=dtype,
        buffer=buffers[buffer_view["buffer"]],
        offset=buffer_view.get("byteOffset", 0) + accessor.get("byteOffset", 0),
        strides=(buffer_view.get("byteStride", width * dtype.itemsize), dtype.itemsize),
    )
    if accessor.get("normalized"):
        return np.maximum(elements / np.iinfo(dtype).max, -1)
    return elements.astype(float)


def _find_annotated_units(document: JsonObject) -> tuple[str, ...]:
    """Return the length units named in the `extras` of the document, its asset, scenes, nodes and meshes."""
    json_objects = [document, document.get("asset", {})]
    for collection in ("scenes", "nodes", "meshes"):
        json_objects += document.get(collection, ())
    extras = [json_object["extras"] for json_object in json_objects if isinstance(json_object.get("extras"), dict)]
    unit_names = [value for entry in extras for key, value in entry.items() if key.lower() in _UNIT_KEYS]
    units = {parse_unit(str(name)) for name in unit_names}
    return tuple(sorted(unit for unit in units if unit))
