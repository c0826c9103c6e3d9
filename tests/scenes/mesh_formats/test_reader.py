import zipfile

import numpy as np
import pytest
import trimesh

from scratchforge import InputError
from scratchforge.scenes.mesh_formats import types
from scratchforge.scenes.parts import load_part

# One square face of 40 mm.
STEP_SQUARE = """ISO-10303-21;
HEADER;
FILE_DESCRIPTION((''),'2;1');FILE_NAME('','',(''),(''),'','','');FILE_SCHEMA(('AUTOMOTIVE_DESIGN'));
ENDSEC;
DATA;
#1=CARTESIAN_POINT('',(0.,0.,0.));#2=CARTESIAN_POINT('',(40.,0.,0.));
#3=CARTESIAN_POINT('',(40.,40.,0.));#4=CARTESIAN_POINT('',(0.,40.,0.));
#5=POLY_LOOP('',(#1,#2,#3,#4));#6=FACE_OUTER_BOUND('',#5,.T.);#7=DIRECTION('',(0.,0.,1.));
#8=DIRECTION('',(1.,0.,0.));#9=AXIS2_PLACEMENT_3D('',#1,#7,#8);#10=PLANE('',#9);
#11=FACE_SURFACE('',(#6),#10,.T.);#12=OPEN_SHELL('',(#11));#13=SHELL_BASED_SURFACE_MODEL('',(#12));
#14=(LENGTH_UNIT()NAMED_UNIT(*)SI_UNIT(.MILLI.,.METRE.));
#15=(GEOMETRIC_REPRESENTATION_CONTEXT(3)GLOBAL_UNIT_ASSIGNED_CONTEXT((#14))REPRESENTATION_CONTEXT('',''));
#16=MANIFOLD_SURFACE_SHAPE_REPRESENTATION('',(#13),#15);#17=APPLICATION_CONTEXT('');
#18=PRODUCT_CONTEXT('',#17,'mechanical');#19=PRODUCT('p','p','',(#18));
#20=PRODUCT_DEFINITION_FORMATION('','',#19);#21=PRODUCT_DEFINITION_CONTEXT('part definition',#17,'design');
#22=PRODUCT_DEFINITION('design','',#20,#21);#23=PRODUCT_DEFINITION_SHAPE('','',#22);
#24=SHAPE_DEFINITION_REPRESENTATION(#23,#16);
ENDSEC;
END-ISO-10303-21;"""


def write_3mf(path, unit_attribute, build_items='<item objectid="1"/>'):
    """Write a 3MF file whose one object is a box of 2 × 1 × 0.5 units."""
    box = trimesh.creation.box((2, 1, 0.5))
    vertices = "".join(f'<vertex x="{x}" y="{y}" z="{z}"/>' for x, y, z in box.vertices)
    triangles = "".join(f'<triangle v1="{v1}" v2="{v2}" v3="{v3}"/>' for v1, v2, v3 in box.faces)
    model = (
        f'<model {unit_attribute} xmlns="http://schemas.microsoft.com/3dmanufacturing/core/2015/02"><resources>'
        f'<object id="1" type="model"><mesh><vertices>{vertices}</vertices><triangles>{triangles}</triangles></mesh>'
        f"</object></resources><build>{build_items}</build></model>"
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("3D/3dmodel.model", model)
    return str(path)


@pytest.mark.parametrize(
    ("suffix", "expected_size_mm"), [("stl", 4), ("obj", 4), ("ply", 4), ("3mf", 4), ("glb", 4000)]
)
def test_format_has_default_unit(tmp_path, suffix, expected_size_mm):
    path = tmp_path / f"box.{suffix}"
    trimesh.creation.box((4, 2, 1)).export(path)
    part = load_part(str(path), None)
    assert (len(part.faces), part.size_mm) == (12, expected_size_mm)
    assert load_part(str(path), 30).size_mm == 30


def test_small_unitless_mesh_is_read_as_metres(tmp_path):
    trimesh.creation.box((0.04, 0.02, 0.01)).export(tmp_path / "box.stl")
    assert load_part(str(tmp_path / "box.stl"), None).size_mm == pytest.approx(40)


def test_step_file_keeps_its_size(tmp_path):
    (tmp_path / "square.step").write_text(STEP_SQUARE)
    assert load_part(str(tmp_path / "square.step"), None).size_mm == pytest.approx(40)


@pytest.mark.parametrize(
    ("unit", "mm_per_unit"),
    [("micron", 0.001), ("millimeter", 1), ("centimeter", 10), ("inch", 25.4), ("foot", 304.8), ("meter", 1000)],
)
def test_3mf_is_scaled_by_its_unit(tmp_path, unit, mm_per_unit):
    part = load_part(write_3mf(tmp_path / "box.3mf", f'unit="{unit}"'), None)
    assert np.ptp(part.vertices, axis=0) == pytest.approx(np.array([2, 1, 0.5]) * mm_per_unit)


def test_3mf_includes_every_transformed_build_item(tmp_path):
    build_items = '<item objectid="1"/><item objectid="1" transform="1 0 0 0 1 0 0 0 1 10 0 0"/>'
    part = load_part(write_3mf(tmp_path / "boxes.3mf", "", build_items), None)
    assert (len(part.faces), part.size_mm) == (24, 12)


def test_3mf_with_unknown_unit_is_rejected(tmp_path):
    with pytest.raises(InputError, match="unknown unit 'cubit'"):
        load_part(write_3mf(tmp_path / "box.3mf", 'unit="cubit"'), None)


@pytest.mark.parametrize("suffix", ["stl", "obj", "ply", "3mf", "glb", "gltf", "docx"])
@pytest.mark.parametrize("content", [b"", b"this is not a mesh\n" * 9], ids=["empty", "text"])
def test_unreadable_mesh_error_names_file(tmp_path, suffix, content):
    path = tmp_path / f"part.{suffix}"
    path.write_bytes(content)
    with pytest.raises(InputError, match=path.name):
        load_part(str(path), None)


@pytest.mark.parametrize("suffix", ["stl", "ply", "glb"])
def test_face_count_limit_is_enforced(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(types, "MAX_FACE_COUNT", 11)
    path = tmp_path / f"box.{suffix}"
    trimesh.creation.box().export(path)
    with pytest.raises(InputError, match="12 triangles exceed the limit of 11"):
        load_part(str(path), None)
