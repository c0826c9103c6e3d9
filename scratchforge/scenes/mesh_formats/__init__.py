"""Mesh file readers, and the choice of a file's length unit."""

from scratchforge.scenes.mesh_formats.reader import list_mesh_files, read_mesh_file
from scratchforge.scenes.mesh_formats.units import resolve_size

__all__ = ["list_mesh_files", "read_mesh_file", "resolve_size"]
