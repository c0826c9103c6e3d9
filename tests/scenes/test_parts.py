import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from scratchforge.scenes import Part
from scratchforge.scenes.builtin_parts import build_blade_mesh, build_slab_mesh

SPHERE = trimesh.creation.icosphere(2)


def reverse_random_faces(faces, probability, seed):
    should_reverse = np.random.default_rng(seed).random(len(faces)) < probability
    return np.where(should_reverse[:, None], faces[:, ::-1], faces)


def compute_radial_alignment(part):
    """Return the cosine between each vertex normal and the direction from the origin to the vertex."""
    return np.einsum("ij,ij->i", part.vertex_normals, trimesh.util.unitize(part.vertices))


def test_cylinder_has_smooth_wall_and_sharp_rim():
    mesh = trimesh.creation.cylinder(1, 2, 32)
    part = Part.from_mesh((mesh.vertices, mesh.faces), 20)
    wall_hits = part.cast_rays(np.array([(30, y, 9.9) for y in np.linspace(-8, 8, 50)]), np.array([-1, 0, 0]))
    cap_hits = part.cast_rays(np.array([(9.7, 0.1, 30)]), np.array([0, 0, -1]))
    np.testing.assert_allclose(part.compute_shading_normals(wall_hits), wall_hits.points * [1, 1, 0] / 10, atol=0.04)
    np.testing.assert_allclose(part.compute_shading_normals(cap_hits), [(0, 0, 1)], atol=1e-5)


@pytest.mark.parametrize("mesh", [build_blade_mesh(30, 0.08, 0.7), build_slab_mesh(0.8, 0.1, 0.01)])
def test_built_in_mesh_is_watertight(mesh):
    welded_mesh = trimesh.Trimesh(*mesh)
    welded_mesh.update_faces(welded_mesh.nondegenerate_faces())
    assert welded_mesh.is_watertight


@given(probability=st.floats(0.05, 0.95), seed=st.integers(0, 1000))
def test_mixed_winding_gives_same_part_as_consistent_winding(probability, seed):
    expected = Part.from_mesh((SPHERE.vertices, SPHERE.faces), 20)
    actual = Part.from_mesh((SPHERE.vertices, reverse_random_faces(SPHERE.faces, probability, seed)), 20)
    np.testing.assert_array_equal(actual.vertices[actual.faces], expected.vertices[expected.faces])
    assert len(actual.vertices) == len(SPHERE.vertices)
    assert compute_radial_alignment(actual).min() > 0.999


def test_open_surface_keeps_majority_winding():
    hemisphere_faces = SPHERE.faces[SPHERE.triangles_center[:, 2] > 0][:, ::-1]
    expected = Part.from_mesh((SPHERE.vertices, hemisphere_faces), 20)
    actual = Part.from_mesh((SPHERE.vertices, reverse_random_faces(hemisphere_faces, 0.3, seed=0)), 20)
    np.testing.assert_array_equal(actual.face_normals, expected.face_normals)
    assert (actual.face_normals[:, 2] < 0).all()


def test_winding_repair_leaves_consistent_component_unchanged():
    inverted_faces = SPHERE.faces[:, ::-1]
    vertices = np.vstack([SPHERE.vertices, SPHERE.vertices / 2])
    mixed_faces = reverse_random_faces(SPHERE.faces, 0.5, seed=0)
    part = Part.from_mesh((vertices, np.vstack([mixed_faces, inverted_faces + len(SPHERE.vertices)])), 20)
    is_outer_shell = np.linalg.norm(part.vertices, axis=1) > 7
    np.testing.assert_allclose(compute_radial_alignment(part), np.where(is_outer_shell, 1, -1), atol=1e-3)


def test_double_sided_mesh_is_smooth():
    part = Part.from_mesh((SPHERE.vertices, np.vstack([SPHERE.faces, SPHERE.faces[:, ::-1]])), 20)
    assert (len(part.vertices), len(part.faces)) == (len(SPHERE.vertices), len(SPHERE.faces))


def test_non_orientable_surface_is_split_at_one_edge():
    segment_count = 64
    angles = np.linspace(0, 2 * np.pi, segment_count + 1)[:, None]
    lateral_offsets = np.array([-0.1, 0.1])
    radii = 1 + lateral_offsets * np.cos(angles / 2)
    strip = np.stack([radii * np.cos(angles), radii * np.sin(angles), lateral_offsets * np.sin(angles / 2)], axis=2)
    faces = trimesh.geometry.triangulate_quads(2 * np.arange(segment_count)[:, None] + (0, 1, 3, 2))
    part = Part.from_mesh((strip.reshape(-1, 3), reverse_random_faces(faces, 0.3, seed=0)), 20)
    assert len(part.vertices) == 2 * segment_count + 2
