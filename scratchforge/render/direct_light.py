"""Closed-form direct lighting without shadows, which is noise-free and has the resolution of the material maps.

Under distant lights, the reflected radiance depends only on the mirror direction and the roughness. That function is
tabulated once per frame, for the GGX and Lambertian lobes that Cycles samples.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from scipy import fft

from scratchforge.render.geometry_buffer import TEXELS_PER_PX
from scratchforge.render.material_maps import MaterialMaps
from scratchforge.scenes import Scene
from scratchforge.scenes.lights import ENVIRONMENT_ROWS

_TABULATED_ROUGHNESS = np.geomspace(0.1, 1, 20)  # Indexed by roughness level.
_MIN_ROUGHNESS = float(_TABULATED_ROUGHNESS[0])
_MAX_ROUGHNESS = 0.9999  # Below the last level, so that interpolation always has an upper neighbour.
_LOG_ROUGHNESS_STEP = float(np.log(_TABULATED_ROUGHNESS[1] / _TABULATED_ROUGHNESS[0]))
_TABLE_SIZE = 192  # Side of a lookup table, which spans the unit disc of a normal's x and y components.
_DIELECTRIC_REFLECTANCE = 0.04  # Fresnel reflectance at normal incidence.
_MAX_REMAP_ROWS = 30_000  # cv2.remap accepts fewer than 32,767 rows.


def compute_direct_light(scene: Scene, maps: MaterialMaps) -> np.ndarray:
    """Shade a scene without shadows or interreflections.

    Args:
        scene: A scene with a distant light.
        maps: The scene's material maps.

    Returns:
        (H, W, 3) float32 linear radiance for the undistorted camera. Groove pixels are averaged over their texels.
    """
    camera = scene.camera.undistorted
    tables = _ReflectionTables.from_scene(scene, maps)
    view_slopes = camera.unproject_pixels(camera.get_pixel_grid()).reshape(*camera.shape, 2)
    view_slopes *= not camera.telecentric

    # Outside grooves, all texels of a pixel are equal, so only its first texel is shaded.
    first_texels = maps.normal_roughness[::TEXELS_PER_PX, ::TEXELS_PER_PX]
    specular, diffuse = tables.shade_points(maps.normals, first_texels, view_slopes)
    groove_pixels = np.flatnonzero(maps.perturbation)
    for start in range(0, len(groove_pixels), _MAX_REMAP_ROWS):
        rows, columns = np.divmod(groove_pixels[start : start + _MAX_REMAP_ROWS], camera.size[0])
        specular[rows, columns], diffuse[rows, columns] = _shade_supersampled(tables, maps, view_slopes, rows, columns)

    radiance = _combine_lobes(maps.colour_metallic, specular, diffuse)
    radiance[~maps.part_mask] = scene.rig.backdrop
    return radiance


@dataclass(frozen=True)
class _ReflectionTables:
    """Radiance reflected towards a viewer on the optical axis, as a function of the normal in camera coordinates."""

    specular: np.ndarray  # One table per roughness level from min_level upwards, stacked vertically.
    diffuse: np.ndarray
    min_level: int
    camera_axes: np.ndarray

    @classmethod
    def from_scene(cls, scene: Scene, maps: MaterialMaps) -> "_ReflectionTables":
        """Tabulate the scene's light for the roughness levels that occur in `maps`."""
        environment_spectrum = fft.rfft(scene.rig.compute_environment_map(), axis=1)
        harmonics = np.ascontiguousarray(environment_spectrum.transpose(1, 0, 2))
        roughness = maps.normal_roughness[..., 3]
        roughness_range = np.array([roughness.min(), roughness.max()], np.float32)
        min_level, max_level = _compute_roughness_level(roughness_range).astype(int).tolist()
        specular = np.vstack([_build_table(harmonics, level) for level in range(min_level, max_level + 2)])
        return cls(specular, _build_table(harmonics, None), min_level, scene.camera.axes.astype(np.float32))

    def shade_points(
        self, normals: np.ndarray, normal_roughness: np.ndarray, view_slopes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Look up the reflected radiance of a white surface.

        Args:
            normals: (H, W, 3) shading normals in part coordinates.
            normal_roughness: (H, W, 4) normal offsets and roughness.
            view_slopes: (H, W, 2) x and y of each view direction at unit depth.

        Returns:
            The specular and the diffuse radiance, each of shape (H, W, C) for a light with C channels.
        """
        x, y, z = cv2.split(cv2.transform(normals + normal_roughness[..., :3], self.camera_axes))
        inverse_length = 1 / np.sqrt(x * x + y * y + z * z + 1e-12)
        for component in (x, y, z):
            component *= inverse_length
        half_x, half_y = _compute_axial_half_vectors(x, y, z, view_slopes)

        levels = np.maximum(_compute_roughness_level(normal_roughness[..., 3]) - self.min_level, 0)
        lower_levels = np.floor(levels)
        lower_specular = _sample_table(self.specular, half_x, half_y, lower_levels)
        upper_specular = _sample_table(self.specular, half_x, half_y, lower_levels + 1)
        specular = lower_specular + (upper_specular - lower_specular) * (levels - lower_levels)[..., None]
        return specular, _sample_table(self.diffuse, x, y)


def _compute_axial_half_vectors(
    x: np.ndarray, y: np.ndarray, z: np.ndarray, view_slopes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return x and y of the normal that gives an on-axis viewer the same mirror direction as the normal (x, y, z)."""
    view_x, view_y = cv2.split(view_slopes)
    inverse_view_length = 1 / np.sqrt(1 + view_x * view_x + view_y * view_y)
    doubled_dot = 2 * (x * view_x + y * view_y + z)
    mirror_x = (view_x - doubled_dot * x) * inverse_view_length
    mirror_y = (view_y - doubled_dot * y) * inverse_view_length
    squared_length = 2 - 2 * (1 - doubled_dot * z) * inverse_view_length
    inverse_length = 1 / np.sqrt(np.maximum(squared_length, 1e-6))
    return mirror_x * inverse_length, mirror_y * inverse_length


def _shade_supersampled(
    tables: _ReflectionTables, maps: MaterialMaps, view_slopes: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the specular and diffuse radiance of the pixels at `rows` and `columns`, averaged over their texels."""
    texel_count = TEXELS_PER_PX**2
    dy, dx = np.divmod(np.arange(texel_count), TEXELS_PER_PX)
    pixel_rows = rows[:, None].repeat(texel_count, axis=1)
    pixel_columns = columns[:, None].repeat(texel_count, axis=1)
    specular, diffuse = tables.shade_points(
        maps.normals[pixel_rows, pixel_columns],
        maps.normal_roughness[pixel_rows * TEXELS_PER_PX + dy, pixel_columns * TEXELS_PER_PX + dx],
        view_slopes[pixel_rows, pixel_columns],
    )
    return specular.mean(axis=1), diffuse.mean(axis=1)


def _combine_lobes(colour_metallic: np.ndarray, specular: np.ndarray, diffuse: np.ndarray) -> np.ndarray:
    """Return the (H, W, 3) radiance of `colour_metallic`, from a white surface's `specular` and `diffuse` lobes."""
    *colour_channels, metallic = cv2.split(colour_metallic)
    rgb_shape = (*metallic.shape, 3)
    specular = np.broadcast_to(specular, rgb_shape)
    diffuse = np.broadcast_to(diffuse, rgb_shape)
    radiance_channels = []
    for channel, colour in enumerate(colour_channels):
        metal = colour * metallic * specular[..., channel]
        dielectric = _DIELECTRIC_REFLECTANCE * specular[..., channel]
        dielectric += (1 - _DIELECTRIC_REFLECTANCE) * colour * diffuse[..., channel]
        radiance_channels.append(metal + (1 - metallic) * dielectric)
    return cv2.merge(radiance_channels)


def _compute_roughness_level(roughness: np.ndarray) -> np.ndarray:
    """Return the fractional index of `roughness` in `_TABULATED_ROUGHNESS`."""
    return np.log(np.clip(roughness, _MIN_ROUGHNESS, _MAX_ROUGHNESS) / _MIN_ROUGHNESS) / _LOG_ROUGHNESS_STEP


@cache
def _compute_lobe_weights(roughness_level: int | None) -> np.ndarray:
    """Return the GGX lobe of a roughness level, or the Lambertian lobe for None, for a viewer on the optical axis.

    The axes are the azimuthal harmonic, the normal's tilt and the light's polar angle. The lobe is invariant under a
    joint rotation of light and normal about the optical axis, so each harmonic can be convolved independently.
    """
    light_polar = ((np.arange(ENVIRONMENT_ROWS, dtype=np.float32) + 0.5) * np.pi / ENVIRONMENT_ROWS)[:, None]
    normal_tilt = light_polar[..., None] / 2
    cos_azimuth = np.cos(np.arange(ENVIRONMENT_ROWS + 1, dtype=np.float32) * np.pi / ENVIRONMENT_ROWS)
    cos_view = np.cos(normal_tilt)
    cos_light = np.maximum(
        np.sin(normal_tilt) * np.sin(light_polar) * cos_azimuth + cos_view * np.cos(light_polar), 1e-6
    )
    if roughness_level is None:
        weights = cos_light / np.pi
    else:
        cos_half = (cos_light + cos_view) / (2 * np.cos(light_polar / 2))
        weights = _evaluate_ggx(float(_TABULATED_ROUGHNESS[roughness_level]), cos_light, cos_view, cos_half)
    solid_angle = np.sin(light_polar) * (np.pi / ENVIRONMENT_ROWS) ** 2
    harmonics = fft.dct(weights * solid_angle, type=1)
    return np.ascontiguousarray(harmonics.transpose(2, 0, 1), np.float32)


def _evaluate_ggx(roughness: float, cos_light: np.ndarray, cos_view: np.ndarray, cos_half: np.ndarray) -> np.ndarray:
    """Return the GGX BRDF with height-correlated Smith masking and no Fresnel term, multiplied by `cos_light`."""
    alpha_squared = roughness**4
    distribution = alpha_squared / (np.pi * (1 - (1 - alpha_squared) * np.minimum(cos_half**2, 1)) ** 2)
    light_term, view_term = (np.sqrt(1 + alpha_squared * (1 / cosine**2 - 1)) for cosine in (cos_light, cos_view))
    inverse_masking = (light_term + view_term) / 2
    return distribution / (4 * inverse_masking * cos_view)


@cache
def _compute_polar_coordinates() -> np.ndarray:
    """Return the `cv2.remap` coordinates of each table cell in a map whose columns are azimuth and rows are tilt."""
    axis = np.linspace(-1, 1, _TABLE_SIZE, dtype=np.float32)
    x, y = np.meshgrid(axis, axis)
    columns = (np.pi - np.arctan2(-y, x)) / np.pi * ENVIRONMENT_ROWS - 0.5
    rows = np.arcsin(np.minimum(np.hypot(x, y), 1)) * 2 / np.pi * ENVIRONMENT_ROWS - 0.5
    return np.dstack([columns, np.clip(rows, 0, ENVIRONMENT_ROWS - 1)]).astype(np.float32)


def _build_table(harmonics: np.ndarray, roughness_level: int | None) -> np.ndarray:
    """Convolve an environment map's azimuthal `harmonics` with one lobe, and return the result as a lookup table."""
    convolved_harmonics = (_compute_lobe_weights(roughness_level) @ harmonics.view(np.float32)).view(np.complex64)
    polar_table = np.ascontiguousarray(fft.irfft(convolved_harmonics, axis=0).transpose(1, 0, 2))
    table = cv2.remap(polar_table, _compute_polar_coordinates(), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    return np.atleast_3d(table)


def _sample_table(
    stacked_tables: np.ndarray, x: np.ndarray, y: np.ndarray, table_index: np.ndarray | int = 0
) -> np.ndarray:
    """Bilinearly sample table `table_index` at the (H, W) components `x` and `y` of unit normals."""
    radius = (_TABLE_SIZE - 1) / 2
    columns = (x + 1) * radius
    rows = (y + 1) * radius + table_index * _TABLE_SIZE
    return np.atleast_3d(cv2.remap(stacked_tables, columns, rows, cv2.INTER_LINEAR))
