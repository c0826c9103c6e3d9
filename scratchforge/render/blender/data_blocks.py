"""Conversion between NumPy arrays and Blender's objects, meshes and images."""

from pathlib import Path

import bpy
import numpy as np
from mathutils import Euler, Matrix

from scratchforge.render.blender.shader_graph import ShaderGraph
from scratchforge.scenes import Part

OPENCV_TO_BLENDER = np.diag([1.0, -1.0, -1.0])  # Blender's cameras have y up and look along −z.
_SQUARE_VERTICES = [(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)]


def add_object(name: str, data: bpy.types.ID | None) -> bpy.types.Object:
    """Add an object with the mesh or camera `data`, or an empty for None, to the current scene."""
    blender_object = bpy.data.objects.new(name, data)
    bpy.context.scene.collection.objects.link(blender_object)
    return blender_object


def add_square(name: str) -> tuple[bpy.types.Object, ShaderGraph]:
    """Add a square of side 2 in the xy plane, and return it with the shader graph of its new material."""
    mesh = bpy.data.meshes.new(name)
    mesh.from_pydata(_SQUARE_VERTICES, [], [(0, 1, 2, 3)])
    material = bpy.data.materials.new(name)
    mesh.materials.append(material)
    return add_object(name, mesh), ShaderGraph(material)


def create_mesh(part: Part) -> bpy.types.Mesh:
    """Create a smooth-shaded mesh with the vertices, faces and vertex normals of `part`."""
    mesh = bpy.data.meshes.new("Part")
    mesh.vertices.add(len(part.vertices))
    mesh.vertices.foreach_set("co", part.vertices.ravel())
    mesh.loops.add(part.faces.size)
    mesh.loops.foreach_set("vertex_index", part.faces.ravel())
    mesh.polygons.add(len(part.faces))
    mesh.polygons.foreach_set("loop_start", np.arange(0, part.faces.size, 3, dtype=np.int32))
    mesh.update()
    mesh.shade_smooth()
    normals = mesh.attributes.new("custom_normal", "FLOAT_VECTOR", "POINT")
    normals.data.foreach_set("vector", part.vertex_normals.ravel())
    return mesh


def set_texture_pixels(texture_node: bpy.types.Node, pixels: np.ndarray) -> None:
    """Assign the (H, W, 4) `pixels` to `texture_node`, with row 0 at v = 0.

    Each call creates a new image, because Cycles with persistent data does not detect modified pixels.
    """
    height, width = pixels.shape[:2]
    image = bpy.data.images.new(texture_node.label, width, height, alpha=True, float_buffer=True, is_data=True)
    image.alpha_mode = "CHANNEL_PACKED"
    image.pixels.foreach_set(np.ascontiguousarray(pixels, np.float32).ravel())
    texture_node.image = image


def read_rendered_image(path: Path) -> np.ndarray:
    """Return the EXR file at `path` as (H, W, 3) float32 RGB, with the top row first."""
    image = bpy.data.images.load(str(path))
    width, height = image.size
    pixels = np.empty((height, width, 4), np.float32)
    image.pixels.foreach_get(pixels.ravel())
    bpy.data.images.remove(image)
    return np.ascontiguousarray(pixels[::-1, :, :3])


def remove_unused_data() -> None:
    """Free unreferenced images and meshes. Call this only directly after a render.

    Cycles identifies data blocks by address, so it would reuse its cached copy of a freed block for a new block
    allocated at the same address before the next render.
    """
    for collection in (bpy.data.images, bpy.data.meshes):
        unused_blocks = [block for block in collection if not block.users]
        for block in unused_blocks:
            collection.remove(block)


def to_world_matrix(linear: np.ndarray, translation: np.ndarray) -> Matrix:
    """Return the 4 × 4 affine matrix of a (3, 3) `linear` map and a (3,) `translation`."""
    matrix = np.eye(4)
    matrix[:3, :3] = linear
    matrix[:3, 3] = translation
    return Matrix(matrix.tolist())


def to_euler_angles(rotation: np.ndarray) -> Euler:
    """Return the XYZ Euler angles of a (3, 3) `rotation` matrix."""
    return Matrix(rotation.tolist()).to_euler()
