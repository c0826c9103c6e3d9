import base64
import json
from urllib.parse import quote

import numpy as np
import pytest
import trimesh

from scratchforge import InputError
from scratchforge.scenes import load_recipe
from scratchforge.scenes.mesh_formats import gltf, read_mesh_file
from scratchforge.scenes.parts import load_part

COMPONENT_TYPES = {np.dtype("<i2"): 5122, np.dtype("<u4"): 5125, np.dtype("<f4"): 5126}
ACCESSOR_TYPES = {1: "SCALAR", 3: "VEC3", 4: "VEC4"}


class GltfBuilder:
    """A glTF document with one node, whose mesh is a box with sides in the ratio 4 : 2 : 1."""

    def __init__(self, length=0.04):
        box = trimesh.creation.box((length, length / 2, length / 4))
        self.buffer = b""
        self.node = {"mesh": 0}
        self.document = {
            "asset": {"version": "2.0"},
            "scenes": [{"nodes": [0]}],
            "nodes": [self.node],
            "accessors": [],
            "bufferViews": [],
        }
        positions = self.add_accessor(box.vertices.astype("<f4"))
        indices = self.add_accessor(box.faces.astype("<u4").reshape(-1, 1))
        self.document["meshes"] = [{"primitives": [{"attributes": {"POSITION": positions}, "indices": indices}]}]

    def add_accessor(self, elements):
        index = len(self.document["accessors"])
        self.document["bufferViews"].append(
            {"buffer": 0, "byteOffset": len(self.buffer), "byteLength": elements.nbytes}
        )
        accessor = {
            "bufferView": index,
            "componentType": COMPONENT_TYPES[elements.dtype],
            "type": ACCESSOR_TYPES[elements.shape[1]],
            "count": len(elements),
            "normalized": elements.dtype.kind == "i",
        }
        self.document["accessors"].append(accessor)
        self.buffer += elements.tobytes()
        return index

    def add_instances(self, **values_by_attribute):
        attributes = {name: self.add_accessor(elements) for name, elements in values_by_attribute.items()}
        self.node["extensions"] = {"EXT_mesh_gpu_instancing": {"attributes": attributes}}

    def write_file(self, directory, buffer_name=None):
        if buffer_name:
            (directory / buffer_name).write_bytes(self.buffer)
            uri = quote(buffer_name)
        else:
            uri = f"data:application/octet-stream;base64,{base64.b64encode(self.buffer).decode()}"
        self.document["buffers"] = [{"uri": uri, "byteLength": len(self.buffer)}]
        path = directory / "part.gltf"
        path.write_text(json.dumps(self.document))
        return path


def read_dimensions_mm(path):
    return np.ptp(load_part(str(path), None).vertices, axis=0)


@pytest.mark.parametrize("buffer_name", ["a b.bin", "Gehäuse 100%.bin"])
def test_percent_encoded_buffer_uri_is_resolved(tmp_path, buffer_name):
    path = GltfBuilder().write_file(tmp_path, buffer_name)
    assert read_dimensions_mm(path) == pytest.approx((40, 20, 10))
    assert load_recipe(part=path).files == [path, tmp_path / buffer_name]


def test_missing_buffer_error_names_buffer(tmp_path):
    path = GltfBuilder().write_file(tmp_path, "a b.bin")
    (tmp_path / "a b.bin").unlink()
    with pytest.raises(InputError, match=r"buffer file 'a b\.bin' is not in"):
        read_mesh_file(path)


def test_truncated_glb_is_rejected(tmp_path):
    (tmp_path / "box.glb").write_bytes(trimesh.creation.box().export(file_type="glb")[:-40])
    with pytest.raises(InputError, match="truncated: expected 240 bytes, got 200"):
        read_mesh_file(tmp_path / "box.glb")


def test_compressed_geometry_error_names_extension(tmp_path):
    builder = GltfBuilder()
    builder.document["extensionsRequired"] = ["KHR_draco_mesh_compression"]
    with pytest.raises(InputError, match="KHR_draco_mesh_compression is not supported"):
        read_mesh_file(builder.write_file(tmp_path))


def test_glb_in_millimetres_keeps_its_size(tmp_path):
    box = trimesh.creation.box((40, 20, 10))
    box.units = "mm"
    box.export(tmp_path / "box.glb")
    assert read_dimensions_mm(tmp_path / "box.glb") == pytest.approx((40, 20, 10))


@pytest.mark.parametrize(
    ("length", "node_scale", "unit", "expected_size_mm"),
    [
        (40, 1, "Millimeters", 40),
        (40, 1, "in", 1016),
        (0.04, 1, "mm", 40),  # Converted to metres, with the source unit left in the metadata.
        (40, 0.001, "mm", 40),
        (2, 1, "meters", 2000),
    ],
)
def test_plausible_size_selects_between_declared_units(tmp_path, length, node_scale, unit, expected_size_mm):
    builder = GltfBuilder(length)
    builder.node["scale"] = [node_scale] * 3
    builder.document["asset"]["extras"] = {"Unit": unit}
    assert read_dimensions_mm(builder.write_file(tmp_path)).max() == pytest.approx(expected_size_mm)


@pytest.mark.parametrize(("length", "extras"), [(2, {"units": "mm"}), (40, {})])
def test_ambiguous_size_error_names_both_units(tmp_path, length, extras):
    builder = GltfBuilder(length)
    builder.node["extras"] = extras
    path = builder.write_file(tmp_path)
    expected_message = f"{length},000 mm if the unit is metres or {length} mm if the unit is millimetres"
    with pytest.raises(InputError, match=f"{expected_message}; .*--part-size-mm"):
        load_part(str(path), None)
    assert load_part(str(path), 25).size_mm == 25


def test_nodes_that_share_mesh_are_all_read(tmp_path):
    builder = GltfBuilder()
    builder.document["nodes"].append({"mesh": 0, "translation": [0.1, 0, 0]})
    builder.document["scenes"][0]["nodes"].append(1)
    assert read_dimensions_mm(builder.write_file(tmp_path)) == pytest.approx((140, 20, 10))


@pytest.mark.parametrize(("rotation_dtype", "rotation_scale"), [("<f4", 1), ("<i2", 32767)])
def test_gpu_instances_are_transformed_before_their_node(tmp_path, rotation_dtype, rotation_scale):
    builder = GltfBuilder(length=4)
    builder.node["scale"] = [1, 10, 1]
    identity_and_quarter_turn = np.array([(0, 0, 0, 1), (0, 0, 0.5**0.5, 0.5**0.5)])
    builder.add_instances(
        TRANSLATION=np.array([(10, 0, 0), (20, 1, 0)], "<f4"),
        ROTATION=(identity_and_quarter_turn * rotation_scale).astype(rotation_dtype),
        SCALE=np.array([(1, 1, 1), (2, 1, 1)], "<f4"),
    )
    vertices, faces = read_mesh_file(builder.write_file(tmp_path)).mesh
    assert len(faces) == 24
    np.testing.assert_allclose(vertices.min(axis=0), (8, -30, -0.5), atol=1e-3)
    np.testing.assert_allclose(vertices.max(axis=0), (21, 50, 0.5), atol=1e-3)


def test_instance_count_limit_is_enforced(tmp_path, monkeypatch):
    monkeypatch.setattr(gltf, "MAX_INSTANCE_COUNT", 2)
    builder = GltfBuilder()
    builder.add_instances(TRANSLATION=np.eye(3, dtype="<f4"))
    with pytest.raises(InputError, match="3 instances exceed the limit of 2"):
        read_mesh_file(builder.write_file(tmp_path))
