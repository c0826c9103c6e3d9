"""Adapters that each own the Blender objects of one scene element, and update them for every frame."""

import math

import bpy
import numpy as np

from scratchforge.render.blender.data_blocks import (
    OPENCV_TO_BLENDER,
    add_object,
    add_square,
    create_mesh,
    set_texture_pixels,
    to_euler_angles,
    to_world_matrix,
)
from scratchforge.render.blender.shader_graph import ShaderGraph
from scratchforge.render.material_maps import MaterialMaps
from scratchforge.scenes import Camera, Part, Scene
from scratchforge.scenes.lights import ENVIRONMENT_ROWS, Light

_NEAR_CLIP_RATIO = 1e-4  # Relative to the part's size.
_FAR_CLIP_RATIO = 10  # Relative to the camera's distance plus the part's size.
_BACKDROP_GAP_RATIO = 0.01  # Distance behind the part, relative to the part's size.
_MIN_RESOLUTION_PX = 4  # Blender's minimum width and height.
_PORTAL_DISTANCE_MM = 3  # Distance behind the camera, where no camera ray can hit the portal.
_UNUSED_RAY_OFFSET_PX = 1e6  # Sends the rays that pad the last row away from the scene.
_NEAR_ZERO_SCALE = 1e-20  # Cycles constant-folds a Mapping node of scale 0 to the origin, dropping its location.


class FrameCamera:
    """The camera that renders whole frames."""

    def __init__(self) -> None:
        self._object = add_object("Camera", bpy.data.cameras.new("Camera"))

    def update(self, camera: Camera, part_size_mm: float) -> None:
        """Set the projection type and the pose from `camera`, and the clipping range from `part_size_mm`."""
        camera_data = self._object.data
        camera_data.type = "ORTHO" if camera.telecentric else "PERSP"
        camera_data.sensor_fit = "HORIZONTAL"
        camera_data.clip_start = _NEAR_CLIP_RATIO * part_size_mm
        camera_data.clip_end = _FAR_CLIP_RATIO * (float(np.linalg.norm(camera.position_mm)) + part_size_mm)
        self._object.matrix_world = to_world_matrix(camera.axes.T @ OPENCV_TO_BLENDER, camera.position_mm)

    def activate(self, camera: Camera, binning: int) -> None:
        """Make this the active camera, with one output pixel per `binning` × `binning` pixels of `camera`.

        The binned frame has the same top-left corner, and extends past the right and bottom edges if necessary.
        """
        width, height = camera.size
        binned_width = math.ceil(width / binning)
        binned_height = math.ceil(height / binning)
        padded_width = binned_width * binning
        camera_data = self._object.data
        camera_data.ortho_scale = padded_width / camera.focal_px
        camera_data.lens = camera_data.sensor_width * camera.focal_px / padded_width
        camera_data.shift_x = (padded_width - width) / 2 / padded_width
        camera_data.shift_y = (height - binned_height * binning) / 2 / padded_width
        _set_active_camera(self._object, binned_width, binned_height)


class PartObject:
    """The part, with a material that projects the screen-space maps onto it from the camera."""

    def __init__(self) -> None:
        self._projector = add_object("Projector", None)
        self._object = add_object("Part", bpy.data.meshes.new("Part"))
        self._part: Part | None = None
        self._material = bpy.data.materials.new("Part")
        self._material.cycles.use_bump_map_correction = False

        graph = ShaderGraph(self._material)
        camera_point = graph.add_node("TexCoord", object=self._projector).outputs["Object"]
        depth = graph.add_node("SeparateXYZ", {0: camera_point}).outputs["Z"]
        self._perspective_divisor = graph.add_node("Math", {0: depth}, operation="MULTIPLY_ADD")
        plane_point = graph.add_vector_math("DIVIDE", camera_point, self._perspective_divisor)
        self._uv = graph.add_vector_math("MULTIPLY_ADD", plane_point, (1, 1, 0), (0.5, 0.5, 0))
        self._normal_roughness, self._colour_metallic = (
            graph.add_node("TexImage", {0: self._uv}, label=label, extension="MIRROR", interpolation="Closest")
            for label in ("normal_roughness", "colour_metallic")
        )
        shading_normal = graph.add_node("NewGeometry").outputs["Normal"]
        offset_normal = graph.add_vector_math("ADD", shading_normal, self._normal_roughness)
        bsdf = graph.add_node(
            "BsdfPrincipled",
            {
                "Base Color": self._colour_metallic,
                "Metallic": self._colour_metallic.outputs["Alpha"],
                "Normal": graph.add_vector_math("NORMALIZE", offset_normal),
                "Roughness": self._normal_roughness.outputs["Alpha"],
            },
            distribution="GGX",
        )
        graph.connect_output(bsdf)

    def update(self, part: Part, camera: Camera, maps: MaterialMaps) -> None:
        """Replace the mesh if `part` changed, and project `maps` from `camera`."""
        if part is not self._part:
            mesh = create_mesh(part)
            mesh.materials.append(self._material)
            self._object.data = mesh
            self._part = part
        self._projector.matrix_world = to_world_matrix(camera.axes.T, camera.position_mm)
        # The divisor is the depth for a perspective camera, and 1 for a telecentric one.
        self._perspective_divisor.inputs[1].default_value = 0 if camera.telecentric else 1
        self._perspective_divisor.inputs[2].default_value = 1 if camera.telecentric else 0
        width, height = camera.size
        self._uv.inputs[1].default_value = (camera.focal_px / width, camera.focal_px / height, 0)
        set_texture_pixels(self._normal_roughness, maps.normal_roughness)
        set_texture_pixels(self._colour_metallic, maps.colour_metallic)

    def pack_textures(self) -> None:
        """Embed the material maps in the .blend data."""
        self._normal_roughness.image.pack()
        self._colour_metallic.image.pack()


class WorldLight:
    """The world shader, which emits a light's environment map."""

    def __init__(self) -> None:
        world = bpy.data.worlds.new("Rig")
        world.cycles.sampling_method = "MANUAL"
        world.cycles.sample_map_resolution = 2 * ENVIRONMENT_ROWS
        bpy.context.scene.world = world
        graph = ShaderGraph(world, "OutputWorld")
        self._texture = graph.add_node("TexEnvironment", label="rig")
        graph.connect_output(graph.add_node("Background", {"Color": self._texture, "Strength": 1.0}))

    def update(self, light: Light, camera: Camera) -> None:
        """Load the environment map of `light`, oriented relative to `camera`."""
        radiance = light.compute_environment_map()
        pixels = np.ones((*radiance.shape[:2], 4), np.float32)
        pixels[..., :3] = radiance[::-1]
        set_texture_pixels(self._texture, pixels)
        self._texture.texture_mapping.rotation = to_euler_angles(OPENCV_TO_BLENDER @ camera.axes)

    def pack_texture(self) -> None:
        """Embed the environment map in the .blend data."""
        self._texture.image.pack()


class BackdropPlane:
    """A diffuse plane behind the part, perpendicular to the optical axis."""

    def __init__(self) -> None:
        self._object, graph = add_square("Backdrop")
        self._bsdf = graph.add_node("BsdfDiffuse")
        graph.connect_output(self._bsdf)

    def update(self, scene: Scene) -> None:
        """Position and scale the plane to fill the view of `scene.camera`, and set its reflectance."""
        camera = scene.camera.undistorted
        forward = camera.axes[2]
        plane_depth = float((scene.part.vertices @ forward).max()) + _BACKDROP_GAP_RATIO * scene.part.size_mm
        centre = camera.position_mm + (plane_depth - camera.position_mm @ forward) * forward
        half_size_mm = float(camera.compute_mm_per_px(centre)) * max(camera.size) + scene.part.size_mm
        self._object.matrix_world = to_world_matrix(camera.axes.T @ OPENCV_TO_BLENDER * half_size_mm, centre)
        reflectance = scene.rig.backdrop
        self._bsdf.inputs["Color"].default_value = (reflectance, reflectance, reflectance, 1)


class RayPortal:
    """A second camera that faces a Ray Portal BSDF, which redirects each of its pixels to any pixel of the frame."""

    def __init__(self) -> None:
        self._object, graph = add_square("Portal")
        for ray_type in ("diffuse", "glossy", "transmission", "shadow"):
            setattr(self._object, f"visible_{ray_type}", False)
        self._camera = add_object("Portal camera", bpy.data.cameras.new("Portal camera"))
        self._camera.data.type = "ORTHO"
        self._camera.data.ortho_scale = 1
        self._camera.parent = self._object
        self._camera.location = (0, 0, 0.5)

        window_uv = graph.add_node("TexCoord").outputs["Window"]
        self._offsets = graph.add_node(
            "TexImage", {0: window_uv}, label="rays", interpolation="Closest", extension="EXTEND"
        )
        self._frame_position = graph.add_vector_math("MULTIPLY_ADD", window_uv, (1, 1, 0), self._offsets)
        self._ray_origin = graph.add_node("Mapping", {0: self._frame_position})
        self._ray_direction = graph.add_node("Mapping", {0: self._frame_position})
        bsdf = graph.add_node("BsdfRayPortal", {"Position": self._ray_origin, "Direction": self._ray_direction})
        graph.connect_output(bsdf)

    def update(self, camera: Camera) -> None:
        """Set the portal's pose and ray mappings so that it emits the rays of `camera`."""
        portal_position = camera.position_mm - _PORTAL_DISTANCE_MM * camera.axes[2]
        self._object.matrix_world = to_world_matrix(np.eye(3), portal_position)
        for mapping, location, varies_per_pixel in (
            (self._ray_origin, camera.position_mm, camera.telecentric),
            (self._ray_direction, camera.axes[2], not camera.telecentric),
        ):
            scale = 1 / camera.focal_px if varies_per_pixel else _NEAR_ZERO_SCALE
            mapping.inputs["Location"].default_value = location
            mapping.inputs["Rotation"].default_value = to_euler_angles(camera.axes.T)
            mapping.inputs["Scale"].default_value = (scale, scale, scale)

    def activate(self, camera: Camera, rows: np.ndarray, columns: np.ndarray) -> None:
        """Activate the portal's camera, and map its pixels, bottom row first, to `rows` and `columns` of `camera`."""
        pixel_count = len(rows)
        width = max(_MIN_RESOLUTION_PX, math.isqrt(pixel_count))
        height = max(_MIN_RESOLUTION_PX, math.ceil(pixel_count / width))
        output_rows, output_columns = np.divmod(np.arange(pixel_count), width)
        # The shader adds these offsets to an output position to get a frame position relative to the frame's centre.
        offsets = np.zeros((height * width, 4), np.float32)
        offsets[:, :2] = _UNUSED_RAY_OFFSET_PX
        offsets[:pixel_count, 0] = columns - output_columns - camera.size[0] / 2
        offsets[:pixel_count, 1] = rows - output_rows - camera.size[1] / 2
        set_texture_pixels(self._offsets, offsets.reshape(height, width, 4))
        self._frame_position.inputs[1].default_value = (width, height, 0)
        _set_active_camera(self._camera, width, height)


def _set_active_camera(camera_object: bpy.types.Object, width: int, height: int) -> None:
    blender_scene = bpy.context.scene
    blender_scene.camera = camera_object
    blender_scene.render.resolution_x = width
    blender_scene.render.resolution_y = height
