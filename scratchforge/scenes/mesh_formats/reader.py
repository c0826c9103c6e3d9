"""Selection of a mesh reader by file suffix, and validation of its result."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import trimesh

from scratchforge.runtime.errors import InputError
from scratchforge.runtime.extras import require_extra
from scratchforge.scenes.mesh_formats.gltf import list_buffer_files, read_gltf
from scratchforge.scenes.mesh_formats.stl import read_stl
from scratchforge.scenes.mesh_formats.types import MeshFile, MeshFormatError, flatten_scene
from scratchforge.scenes.mesh_formats.units import parse_unit

_MAX_FILE_SIZE = 1 << 30


def _read_unitless_mesh(path: Path) -> MeshFile:
    """Read the OBJ or PLY file at `path`. Neither format defines a length unit."""
    scene = trimesh.load_scene(path, process=False, skip_materials=True)
    return MeshFile(path, flatten_scene(scene))


def _read_step(path: Path) -> MeshFile:
    """Tessellate a STEP file. trimesh converts it through glTF, so the result is in metres."""
    require_extra("step", InputError, path)
    scene = trimesh.load_scene(path, process=False)
    return MeshFile(path, flatten_scene(scene), "metres")


def _read_3mf(path: Path) -> MeshFile:
    """Read all build items of a 3MF file, in the unit of its model."""
    scene = trimesh.load_scene(path, process=False)
    mesh = flatten_scene(scene)
    unit = parse_unit(scene.units)
    if unit is None:
        raise MeshFormatError(f"unknown unit {scene.units!r}")
    return MeshFile(path, mesh, unit)


_READER_BY_SUFFIX: dict[str, Callable[[Path], MeshFile]] = {
    ".stl": read_stl,
    ".obj": _read_unitless_mesh,
    ".ply": _read_unitless_mesh,
    ".3mf": _read_3mf,
    ".glb": read_gltf,
    ".gltf": read_gltf,
    ".step": _read_step,
    ".stp": _read_step,
}


def read_mesh_file(path: Path) -> MeshFile:
    """Read the triangles of a mesh file.

    Args:
        path: An STL, OBJ, PLY, 3MF, glTF, GLB or STEP file.

    Returns:
        The mesh, and the units that the file declares.

    Raises:
        InputError: If the format is unsupported, the file is invalid, or it exceeds a size limit.
    """
    suffix = path.suffix.lower()
    if suffix not in _READER_BY_SUFFIX:
        raise InputError(f"{path}: unsupported mesh format; expected one of {', '.join(_READER_BY_SUFFIX)}")
    if path.stat().st_size > _MAX_FILE_SIZE:
        raise InputError(f"{path}: the file size exceeds the limit of 1 GiB; simplify the mesh")
    try:
        mesh_file = _READER_BY_SUFFIX[suffix](path)
    except InputError:
        raise
    except MeshFormatError as error:
        raise InputError(f"{path}: invalid mesh: {error}") from error
    except Exception as error:  # trimesh's parsers have no common exception type.
        raise InputError(f"{path}: cannot be parsed as {suffix} ({type(error).__name__}: {error})") from error
    if not 0 < mesh_file.extent < np.inf:
        raise InputError(f"{path}: invalid mesh: its vertices are not finite, or all coincide")
    return mesh_file


def list_mesh_files(path: Path) -> list[Path]:
    """Return `path`, followed by the external buffers of a .gltf file."""
    return [path, *list_buffer_files(path)] if path.suffix.lower() == ".gltf" else [path]
