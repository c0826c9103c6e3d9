"""A part: its mesh in millimetres, centred on the origin, and ray casting against it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene
from trimesh.util import unitize

from scratchforge.runtime.errors import InputError
from scratchforge.scenes.builtin_parts import build_blade_mesh, build_slab_mesh
from scratchforge.scenes.mesh_formats import list_mesh_files, read_mesh_file, resolve_size
from scratchforge.scenes.meshes import Mesh, prepare_for_shading

BUILT_IN_SIZES_MM = {"blade": 120.0, "plate": 150.0, "facet": 2.0}
# Width, thickness and chamfer, relative to the length. The facet is 2 mm by 0.14 mm, as in the SCRS paper.
_SLAB_PROPORTIONS = {"plate": (0.8, 0.025, 0.004), "facet": (0.07, 0.3, 0.0006)}
_DEFAULT_BLADE_SHAPE = (35, 0.08, 0.75)
_MIN_TOP_FACE_NORMAL_Z = 0.99
# A part is flat if this fraction of its area is parallel to its largest triangle.
_MIN_FLAT_AREA_FRACTION = 0.8
_MIN_PARALLEL_COSINE = 0.999


class RayHits(NamedTuple):
    """The first intersection of each of N rays with a part. Rows where `is_hit` is False are undefined."""

    is_hit: np.ndarray  # (N,) bool.
    points: np.ndarray  # (N, 3) float32, in millimetres.
    normals: np.ndarray  # (N, 3) float32 face normals, oriented against the ray.
    face_indices: np.ndarray  # (N,) int32.


@dataclass(frozen=True, eq=False)
class Part:
    """A triangle mesh whose bounding box is centred on the origin."""

    vertices: np.ndarray  # (V, 3) float32, in millimetres.
    faces: np.ndarray  # (F, 3) int32.
    size_source: str = "specified"  # How the size was determined, for the log.
    top_only: bool = False  # Whether only the +z face is inspected.
    file_centre: np.ndarray | float = 0.0  # The origin in the coordinates of the mesh file.
    mm_per_file_unit: float = 1.0

    @classmethod
    def from_mesh(
        cls, mesh: tuple[np.ndarray, np.ndarray], size_mm: float, size_source: str = "specified", top_only: bool = False
    ) -> "Part":
        """Centre, scale and clean a mesh.

        Args:
            mesh: (V, 3) vertices in any unit, and (F, 3) faces.
            size_mm: Length of the longest side of the bounding box.
            size_source: How `size_mm` was determined.
            top_only: Whether only the +z face is inspected.

        Returns:
            The part.

        Raises:
            ValueError: If every face is degenerate.
        """
        vertices, faces = mesh
        lower_bound = vertices.min(axis=0)
        upper_bound = vertices.max(axis=0)
        centre = (lower_bound + upper_bound) / 2
        extent = (upper_bound - lower_bound).max()
        unit_mesh = prepare_for_shading(Mesh((vertices - centre) / extent, faces))
        return cls(
            vertices=(unit_mesh.vertices * size_mm).astype(np.float32),
            faces=unit_mesh.faces.astype(np.int32),
            size_source=size_source,
            top_only=top_only,
            file_centre=centre,
            mm_per_file_unit=size_mm / extent,
        )

    @cached_property
    def size_mm(self) -> float:
        """The longest side of the bounding box."""
        return float(np.ptp(self.vertices, axis=0).max())

    @cached_property
    def face_normals(self) -> np.ndarray:
        """The (F, 3) float32 unit normals of the faces."""
        return unitize(self._area_vectors).astype(np.float32)

    @cached_property
    def vertex_normals(self) -> np.ndarray:
        """The (V, 3) float32 unit normals of the vertices, weighted by face area so that fillets do not bend planes."""
        component_sums = [np.bincount(self.faces.ravel(), component.repeat(3)) for component in self._area_vectors.T]
        return unitize(np.column_stack(component_sums)).astype(np.float32)

    @cached_property
    def flat_face_normal(self) -> np.ndarray | None:
        """The normal of a flat part's main face, or None if the part is not flat."""
        if self.top_only:
            return np.array([0.0, 0.0, 1.0])
        areas = np.linalg.norm(self._area_vectors, axis=1)
        normal = self.face_normals[areas.argmax()].astype(float)
        is_parallel = np.abs(self.face_normals @ normal) > _MIN_PARALLEL_COSINE
        return normal if areas[is_parallel].sum() > _MIN_FLAT_AREA_FRACTION * areas.sum() else None

    def sample_surface_point(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return a uniformly sampled point of the inspected surface, and the normal of a random side of its face."""
        face_index = np.searchsorted(self._cumulative_area, rng.uniform(1e-9, 1) * self._cumulative_area[-1])
        side_sign = 1 if self.top_only else rng.choice([-1, 1])
        barycentric_weights = rng.dirichlet(np.ones(3))
        point = barycentric_weights @ self.vertices[self.faces[face_index]]
        return point, side_sign * self.face_normals[face_index].astype(float)

    def cast_rays(self, origins: np.ndarray, directions: np.ndarray) -> RayHits:
        """Intersect rays with the mesh.

        Args:
            origins: Ray origins in millimetres.
            directions: Ray directions, of any length. They are broadcast with `origins` to (N, 3).

        Returns:
            The first intersection of each ray.
        """
        origins, directions = np.broadcast_arrays(origins, directions)
        origins = np.ascontiguousarray(origins, np.float32)
        directions = np.ascontiguousarray(directions, np.float32)
        face_indices = self._embree_scene.run(origins, directions)
        normals = self.face_normals.take(face_indices, axis=0)
        first_vertex_indices = self.faces[:, 0].take(face_indices)
        # Intersect each ray with the plane of its face.
        plane_offsets = np.einsum("ij,ij->i", normals, self.vertices.take(first_vertex_indices, axis=0) - origins)
        normal_components = np.einsum("ij,ij->i", normals, directions)
        is_hit = (face_indices >= 0) & (normal_components != 0)
        distances = np.divide(plane_offsets, normal_components, out=np.zeros_like(plane_offsets), where=is_hit)
        points = origins + distances[:, None] * directions
        return RayHits(is_hit, points, normals * -np.sign(normal_components)[:, None], face_indices)

    def compute_shading_normals(self, hits: RayHits) -> np.ndarray:
        """Return the (N, 3) float32 vertex normals interpolated at `hits` as in Cycles, oriented against the rays."""
        is_face_hit = np.zeros(len(self.faces), bool)
        is_face_hit[hits.face_indices] = True
        hit_faces = self.faces[is_face_hit]
        corners = self.vertices[hit_faces].astype(float)
        corner_normals = self.vertex_normals[hit_faces]
        # Within a triangle, the unnormalised normal is an affine function of the position.
        weight_gradients = _compute_barycentric_gradients(corners, self._area_vectors[is_face_hit])
        jacobians = np.einsum("fci,fcj->fij", corner_normals, weight_gradients).astype(np.float32)

        compact_indices = (is_face_hit.cumsum() - 1).take(hits.face_indices)
        offsets = hits.points - corners[:, 0].astype(np.float32).take(compact_indices, axis=0)
        normals = corner_normals[:, 0].take(compact_indices, axis=0)
        normals += np.einsum("nij,nj->ni", jacobians.take(compact_indices, axis=0), offsets)
        lengths = np.sqrt(np.einsum("ij,ij->i", normals, normals)) + 1e-12
        signed_lengths = np.copysign(lengths, np.einsum("ij,ij->i", normals, hits.normals))
        return normals / signed_lengths[:, None]

    @cached_property
    def _area_vectors(self) -> np.ndarray:
        """The (F, 3) face normals, each with a length of twice the face's area."""
        vertex_a, vertex_b, vertex_c = self.vertices[self.faces.T].astype(float)
        return np.cross(vertex_b - vertex_a, vertex_c - vertex_a)

    @cached_property
    def _cumulative_area(self) -> np.ndarray:
        is_inspected = self.face_normals[:, 2] > _MIN_TOP_FACE_NORMAL_Z if self.top_only else True
        return (np.linalg.norm(self._area_vectors, axis=1) * is_inspected).cumsum()

    @cached_property
    def _embree_scene(self) -> EmbreeScene:
        scene = EmbreeScene(robust=True)
        TriangleMesh(scene, np.asarray(self.vertices), np.asarray(self.faces))
        return scene


@lru_cache(maxsize=2)
def load_part(name: str, size_mm: float | None, blade_shape: tuple[float, ...] = _DEFAULT_BLADE_SHAPE) -> Part:
    """Build a built-in part, or read one from a mesh file.

    Args:
        name: A key of `BUILT_IN_SIZES_MM`, or the path of a mesh file.
        size_mm: Length of the longest side. None uses the built-in size or the file's unit.
        blade_shape: Twist in degrees, camber and taper of the built-in blade.

    Returns:
        The part.

    Raises:
        InputError: If the file is not a valid mesh, or `size_mm` is None and the file's unit is ambiguous.
    """
    if name not in BUILT_IN_SIZES_MM:
        return _read_part(Path(name), size_mm)
    is_slab = name in _SLAB_PROPORTIONS
    mesh = build_slab_mesh(*_SLAB_PROPORTIONS[name]) if is_slab else build_blade_mesh(*blade_shape)
    size_source = "specified" if size_mm else "built in"
    return Part.from_mesh(mesh, size_mm or BUILT_IN_SIZES_MM[name], size_source, top_only=is_slab)


def list_part_files(name: str) -> list[Path]:
    """Return the files that `load_part(name, ...)` reads, or an empty list for a built-in part."""
    return [] if name in BUILT_IN_SIZES_MM else list_mesh_files(Path(name))


def _read_part(path: Path, size_mm: float | None) -> Part:
    """Read a mesh file and scale it to `size_mm`, or by the file's unit if that is None."""
    mesh_file = read_mesh_file(path)
    size_mm, size_source = (size_mm, "specified") if size_mm else resolve_size(mesh_file)
    try:
        return Part.from_mesh(mesh_file.mesh, size_mm, size_source)
    except ValueError as error:
        raise InputError(f"{path}: invalid mesh: {error}") from error


def _compute_barycentric_gradients(corners: np.ndarray, area_vectors: np.ndarray) -> np.ndarray:
    """Return the (F, 3, 3) spatial gradient of each corner's barycentric weight, for (F, 3, 3) `corners`."""
    opposite_edges = np.roll(corners, -2, axis=1) - np.roll(corners, -1, axis=1)
    squared_lengths = np.maximum((area_vectors**2).sum(axis=1), 1e-60)
    return np.cross(area_vectors[:, None], opposite_edges) / squared_lengths[:, None, None]
