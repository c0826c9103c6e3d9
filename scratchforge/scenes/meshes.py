"""Triangle mesh clean-up: welding, consistent winding, and splitting at sharp edges."""

from typing import NamedTuple

import numpy as np
import trimesh
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

_SHARP_EDGE_COSINE = np.cos(np.radians(30))
_MIN_FACE_AREA = 1e-16  # For a mesh whose longest side is 1.


class Mesh(NamedTuple):
    """An indexed triangle mesh."""

    vertices: np.ndarray  # (V, 3) coordinates.
    faces: np.ndarray  # (F, 3) vertex indices.


def prepare_for_shading(mesh: Mesh) -> Mesh:
    """Weld, orient and split `mesh` so that averaging face normals at each vertex gives correct shading.

    Args:
        mesh: A mesh whose longest side is 1. It may be open, unwelded and inconsistently wound.

    Returns:
        A consistently wound mesh without degenerate or duplicate faces, whose vertices are shared across smooth
        edges only.

    Raises:
        ValueError: If every face is degenerate.
    """
    welded_mesh = trimesh.Trimesh(*mesh)
    welded_mesh.update_faces(welded_mesh.area_faces > _MIN_FACE_AREA)
    if not len(welded_mesh.faces):
        raise ValueError("every triangle has zero area")
    # A double-sided export repeats each face. Edges then have four faces, which trimesh does not list as adjacent.
    is_closed_manifold = 2 * len(welded_mesh.face_adjacency) == welded_mesh.faces.size
    if not is_closed_manifold:
        welded_mesh.update_faces(welded_mesh.unique_faces())
    edge_corners = _find_edge_corners(welded_mesh)
    is_forward = (edge_corners[..., 1] - edge_corners[..., 0]) % 3 == 1
    # Consistently wound faces traverse their shared edge in opposite directions.
    is_inconsistent = is_forward[:, 0] == is_forward[:, 1]
    if is_inconsistent.any():
        _unify_winding(welded_mesh, is_inconsistent)
        edge_corners = _find_edge_corners(welded_mesh)
    return _split_at_sharp_edges(welded_mesh, edge_corners)


def _find_edge_corners(mesh: trimesh.Trimesh) -> np.ndarray:
    """Return the corner indices (0 to 2) of each shared edge, as an array of shape (edge, face, endpoint)."""
    adjacent_faces = np.asarray(mesh.faces)[mesh.face_adjacency]
    endpoints = mesh.face_adjacency_edges[:, None, :]
    is_second_corner = adjacent_faces[..., 1:2] == endpoints
    is_third_corner = adjacent_faces[..., 2:3] == endpoints
    return is_second_corner + np.int8(2) * is_third_corner


def _unify_winding(mesh: trimesh.Trimesh, is_inconsistent: np.ndarray) -> None:
    """Reverse faces in place so that their winding is consistent across the shared edges flagged in `is_inconsistent`.

    A repaired component faces outwards if it is closed, and otherwise keeps the winding of most of its area.
    Consistently wound components are left unchanged.
    """
    components, is_opposite = _propagate_orientation(mesh, is_inconsistent)
    signs = np.where(is_opposite, -1, 1)
    signed_areas = np.bincount(components, signs * mesh.area_faces)
    signed_volumes = np.bincount(components, signs * np.linalg.det(mesh.triangles))
    neighbour_counts = np.bincount(mesh.face_adjacency.ravel(), minlength=len(components))
    is_closed = np.bincount(components, neighbour_counts < 3) == 0
    is_mixed = np.bincount(components, is_opposite) > 0
    is_component_reversed = np.where(is_closed & is_mixed, signed_volumes, signed_areas) < 0
    should_reverse = is_opposite != is_component_reversed[components]
    mesh.faces = np.where(should_reverse[:, None], mesh.faces[:, ::-1], mesh.faces)


def _propagate_orientation(mesh: trimesh.Trimesh, is_inconsistent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each face's component label, and whether its winding is opposite to that of the component's first face.

    Orientation propagates along a spanning forest of the flattest edges, so the seam of a non-orientable surface lies
    at its sharpest edges.
    """
    face_count = len(mesh.faces)
    face_pairs, edge_indices = np.unique(mesh.face_adjacency, axis=0, return_index=True)
    flatness = np.abs(np.einsum("ij,ij->i", *mesh.face_normals[face_pairs.T]))
    # The weight of an edge is its rank, starting at 1, which also identifies it in the forest.
    order = np.argsort(-flatness, kind="stable")
    ranks = np.arange(1, len(order) + 1)
    graph = coo_array((ranks, face_pairs[order].T.astype(np.int32)), shape=(face_count, face_count))
    forest_edges = edge_indices[order[minimum_spanning_tree(graph).data.astype(int) - 1]]

    # Node 2f is face f as stored, and node 2f + 1 is that face reversed. Edges join consistently wound nodes.
    first_nodes, second_nodes = 2 * mesh.face_adjacency[forest_edges].T
    second_nodes += is_inconsistent[forest_edges]
    sources = np.concatenate([first_nodes, first_nodes ^ 1])
    targets = np.concatenate([second_nodes, second_nodes ^ 1])
    _, labels = _label_components(sources, targets, 2 * face_count)
    stored_labels, reversed_labels = labels.reshape(-1, 2).T
    return np.minimum(stored_labels, reversed_labels), stored_labels > reversed_labels


def _split_at_sharp_edges(mesh: trimesh.Trimesh, edge_corners: np.ndarray) -> Mesh:
    """Duplicate each vertex once for every smoothly connected fan of triangles around it."""
    faces = np.asarray(mesh.faces)
    is_smooth = np.einsum("ij,ij->i", *mesh.face_normals[mesh.face_adjacency.T]) > _SHARP_EDGE_COSINE
    corner_indices = (3 * mesh.face_adjacency[..., None] + edge_corners)[is_smooth]
    fan_count, fan_labels = _label_components(corner_indices[:, 0].ravel(), corner_indices[:, 1].ravel(), faces.size)
    source_vertices = np.empty(fan_count, int)
    source_vertices[fan_labels] = faces.ravel()
    return Mesh(np.asarray(mesh.vertices)[source_vertices], fan_labels.reshape(-1, 3))


def _label_components(sources: np.ndarray, targets: np.ndarray, node_count: int) -> tuple[int, np.ndarray]:
    """Return the number of connected components of an undirected graph, and each node's component label."""
    coordinates = sources.astype(np.int32), targets.astype(np.int32)
    graph = coo_array((np.ones(len(sources)), coordinates), shape=(node_count, node_count))
    return connected_components(graph, directed=False)
