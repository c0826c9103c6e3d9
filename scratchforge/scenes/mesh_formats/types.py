"""The result, the error and the size limit that all mesh readers share."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import trimesh

from scratchforge.scenes.meshes import Mesh

MAX_FACE_COUNT = 5_000_000


class MeshFormatError(ValueError):
    """A mesh file is invalid. The message gives the cause and omits the path."""


@dataclass(frozen=True)
class MeshFile:
    """The geometry of a mesh file, in the file's own length unit."""

    path: Path
    mesh: Mesh
    format_unit: str | None = None  # The unit that the format defines, if it defines one.
    annotated_units: tuple[str, ...] = ()  # Units named by non-standard metadata, such as glTF extras.

    @property
    def extent(self) -> float:
        """The longest side of the bounding box."""
        return float(np.ptp(self.mesh.vertices, axis=0).max())


def validate_face_count(face_count: int) -> None:
    """Raise `MeshFormatError` unless `face_count` is between 1 and `MAX_FACE_COUNT`."""
    if not face_count:
        raise MeshFormatError("the file contains no triangles")
    if face_count > MAX_FACE_COUNT:
        raise MeshFormatError(f"{face_count:,} triangles exceed the limit of {MAX_FACE_COUNT:,}; simplify the mesh")


def flatten_scene(scene: trimesh.Scene) -> Mesh:
    """Concatenate every mesh instance of a scene, with its transform applied.

    Args:
        scene: A scene loaded by trimesh. Points and lines in it are ignored.

    Returns:
        One mesh without unreferenced vertices.

    Raises:
        MeshFormatError: If the instances total no triangles, or more than `MAX_FACE_COUNT`.
    """
    instances = (scene.geometry[scene.graph[node][1]] for node in scene.graph.nodes_geometry)
    validate_face_count(sum(len(instance.faces) for instance in instances if isinstance(instance, trimesh.Trimesh)))
    mesh = scene.to_mesh()
    mesh.remove_unreferenced_vertices()
    return Mesh(mesh.vertices, mesh.faces)
