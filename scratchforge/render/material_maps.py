"""Screen-space material maps of a part: finish, stains, grooves and dust.

Each texel holds the material at the surface point that its camera ray hits. A mesh therefore needs no UV coordinates,
grooves cross no seams, and the texture resolution always matches the view.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from scratchforge.render.geometry_buffer import TEXELS_PER_PX, GeometryBuffer, GrooveTexels
from scratchforge.scenes import Camera, Scene
from scratchforge.scenes.parts import RayHits
from scratchforge.scenes.scene import SurfaceVariation, compute_grain_axes
from scratchforge.scenes.sensor import GAMMA
from scratchforge.textures.materials.finishes import build_finish_maps
from scratchforge.textures.materials.patterns import TILE_SIZE

# Random streams derived from `SurfaceVariation.seed`.
_FINISH_STREAM = 0
_DUST_STREAM = 1

_MIN_TILE_SIZE = 32
_SCALE_SAMPLING_STRIDE = 97  # The median pixel size is estimated from every nth hit.

_STAIN_TILE_SIZE = 256
_STAIN_TILES_PER_FINISH_TILE = 0.7
_STAIN_FREQUENCY_OFFSET = 0.03  # The amplitude spectrum of stains is (frequency + offset) ** -exponent.
_STAIN_SPECTRAL_EXPONENT = 2.2
_STAIN_THRESHOLD = 0.7  # In standard deviations of the noise.
_STAIN_EDGE_GAIN_RANGE = (0.6, 2)
_STAIN_ABSORPTION_RGB = (0.85, 1, 1.2)  # A higher absorption of blue gives stains a brown tint.
_STAIN_ROUGHNESS = 0.2

_MAX_GROOVE_DARKENING = 0.9  # As a fraction of the gamma-encoded intensity.
_BARE_METAL_DESATURATION = 0.6
_COLOUR_PERTURBATION_WEIGHT = 0.3

_DUST_HALF_SIZE_PX = 8
_DUST_RADIUS_RANGE_PX = (0.7, 2.6)
_DUST_SHEAR_STD = 0.2
_DUST_OUTLINE_STD_PX = 0.3
_MAX_DUST_OPACITY = 0.85
_DUST_COLOUR_METALLIC = (1, 0.95, 0.85, 0)
_DUST_REFLECTANCES = (0.03, 0.08, 0.5)


@dataclass(frozen=True)
class MaterialMaps:
    """The inputs of shading for an H × W frame. S is `TEXELS_PER_PX`, and all non-mask arrays are float32."""

    normal_roughness: np.ndarray  # (SH, SW, 4): offset of the normal in part coordinates, and roughness.
    colour_metallic: np.ndarray  # (H, W, 4): linear RGB, and metallic.
    part_mask: np.ndarray  # (H, W) pixels that show the part.
    normals: np.ndarray  # (H, W, 3) shading normals, without the offset.
    edge_mask: np.ndarray  # (H, W) pixels that a sharp edge or a silhouette may cross.
    perturbation: np.ndarray  # (H, W) magnitude of the material change due to grooves, labelled or not.


def build_material_maps(scene: Scene, geometry: GeometryBuffer | None = None) -> MaterialMaps:
    """Build the material maps for the scene's undistorted camera.

    Args:
        scene: The scene.
        geometry: The scene's geometry buffer, to reuse across finishes and lights. By default it is computed.

    Returns:
        The maps.
    """
    camera = scene.camera.undistorted
    geometry = geometry or GeometryBuffer(scene)
    normal_roughness, colour_metallic = _project_finish(scene, camera, geometry.hits)
    normal_roughness = cv2.resize(
        normal_roughness, None, fx=TEXELS_PER_PX, fy=TEXELS_PER_PX, interpolation=cv2.INTER_NEAREST
    )
    maps = MaterialMaps(
        normal_roughness=normal_roughness,
        colour_metallic=colour_metallic,
        part_mask=geometry.part_mask,
        normals=geometry.normals,
        edge_mask=geometry.edge_mask,
        perturbation=np.zeros(camera.shape, np.float32),
    )
    for texels in geometry.groove_texels:
        _add_groove(maps, texels, scene.sensor.level)
    _add_dust(colour_metallic, scene.surface_variation)
    np.clip(colour_metallic, 0, 1, out=colour_metallic)
    return maps


def _project_finish(scene: Scene, camera: Camera, hits: RayHits) -> tuple[np.ndarray, np.ndarray]:
    """Return the (H, W, 4) normal-roughness and colour-metallic maps of the stained finish, by triplanar mapping."""
    variation = scene.surface_variation
    rng = np.random.default_rng([variation.seed, _FINISH_STREAM])
    tile_mm = scene.finish.tile_mm or variation.tile_mm
    tile = build_finish_maps(scene.finish, _select_tile_size(tile_mm, camera, hits))

    dominant_axes = np.abs(hits.normals).argmax(axis=1)
    texture_axes = compute_grain_axes(variation.grain_deg).take(dominant_axes, axis=0)
    uv = np.einsum("nij,nj->ni", texture_axes, hits.points).reshape(*camera.shape, 2) / np.float32(tile_mm)
    uv += rng.random(2, np.float32)

    colour_metallic = _sample_texture(tile.colour_metallic, uv)
    tangent_maps = _sample_texture(tile.normal_roughness, uv)
    normal_roughness = np.empty((*camera.shape, 4), np.float32)
    normal_roughness.reshape(-1, 4)[:, :3] = np.einsum("nij,ni->nj", texture_axes, tangent_maps.reshape(-1, 3)[:, :2])
    normal_roughness[..., 3] = tangent_maps[..., 2]
    if variation.stain:
        stain_uv = uv * np.float32(_STAIN_TILES_PER_FINISH_TILE * tile_mm / variation.tile_mm)
        stain = variation.stain * _sample_texture(_generate_stain_tile(rng), stain_uv)
        transmission = [1 - absorption * stain for absorption in _STAIN_ABSORPTION_RGB]
        colour_metallic *= cv2.merge([*transmission, np.ones_like(stain)])
        normal_roughness[..., 3] += _STAIN_ROUGHNESS * stain
    return normal_roughness, colour_metallic


def _select_tile_size(tile_mm: float, camera: Camera, hits: RayHits) -> int:
    """Return the mipmap size, a power of two, at which a texel is closest to the median size of a pixel."""
    points = hits.points[hits.is_hit][::_SCALE_SAMPLING_STRIDE] if hits.is_hit.any() else np.zeros((1, 3))
    tile_px = tile_mm / float(np.median(camera.compute_mm_per_px(points)))
    exponent = np.ceil(np.log2(max(tile_px, 1)) - 0.5)
    return int(np.clip(2**exponent, _MIN_TILE_SIZE, TILE_SIZE))


def _sample_texture(tile: np.ndarray, uv: np.ndarray) -> np.ndarray:
    """Bilinearly sample a repeating square `tile` at the (H, W, 2) coordinates `uv`, whose unit is one tile."""
    texel_coordinates = (uv - np.floor(uv)) * len(tile)
    return cv2.remap(tile, texel_coordinates, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


def _generate_stain_tile(rng: np.random.Generator) -> np.ndarray:
    """Return a tile of thresholded power-law noise, as float32 opacities from 0 to 1."""
    frequency = np.hypot(np.fft.fftfreq(_STAIN_TILE_SIZE)[:, None], np.fft.rfftfreq(_STAIN_TILE_SIZE))
    white_spectrum = np.fft.rfft2(rng.standard_normal((_STAIN_TILE_SIZE, _STAIN_TILE_SIZE)))
    noise = np.fft.irfft2(white_spectrum / (frequency + _STAIN_FREQUENCY_OFFSET) ** _STAIN_SPECTRAL_EXPONENT)
    standardised_noise = (noise - noise.mean()) / noise.std()
    opacity = (standardised_noise - _STAIN_THRESHOLD) * rng.uniform(*_STAIN_EDGE_GAIN_RANGE)
    return np.clip(opacity, 0, 1).astype(np.float32)


def _add_groove(maps: MaterialMaps, texels: GrooveTexels, exposure_level: float) -> None:
    """Add a groove to `maps` in place. Its contrast is relative to the 8-bit surface intensity `exposure_level`."""
    parameters = texels.parameters
    normal_offsets = -texels.slopes[:, None] * texels.lateral_directions
    roughness_offsets = parameters.roughness * np.minimum(texels.relative_depths, 1)
    maps.normal_roughness[texels.rows, texels.columns] += np.column_stack([normal_offsets, roughness_offsets])

    intensity_change = np.maximum(parameters.contrast * texels.relative_depths / exposure_level, -_MAX_GROOVE_DARKENING)
    reflectance_change = texels.average_over_pixels((1 + intensity_change) ** GAMMA - 1)[:, None]
    flat_colours = maps.colour_metallic.reshape(-1, 4)[:, :3]
    flat_colours[texels.pixel_indices] *= 1 + reflectance_change
    if parameters.contrast > 0:
        # A bright scratch exposes uncoated metal, so its colour is desaturated.
        colours = flat_colours[texels.pixel_indices]
        desaturation = _BARE_METAL_DESATURATION * np.clip(reflectance_change, 0, 1)
        flat_colours[texels.pixel_indices] += desaturation * (colours.mean(axis=1, keepdims=True) - colours)

    perturbation = (
        np.abs(texels.slopes) + np.abs(roughness_offsets) + _COLOUR_PERTURBATION_WEIGHT * np.abs(intensity_change)
    )
    maps.perturbation.reshape(-1)[texels.pixel_indices] += texels.average_over_pixels(perturbation)


def _add_dust(colour_metallic: np.ndarray, variation: SurfaceVariation) -> None:
    """Blend `variation.dust` light or dark non-metallic particles into `colour_metallic` in place."""
    rng = np.random.default_rng([variation.seed, _DUST_STREAM])
    height, width = colour_metallic.shape[:2]
    window = slice(-_DUST_HALF_SIZE_PX, _DUST_HALF_SIZE_PX + 1)
    offsets = np.mgrid[window, window].reshape(2, -1).T
    for _ in range(variation.dust):
        centre = rng.integers(_DUST_HALF_SIZE_PX, (height - _DUST_HALF_SIZE_PX, width - _DUST_HALF_SIZE_PX))
        rows, columns = (offsets + centre).T
        shear = np.eye(2) + rng.normal(0, _DUST_SHEAR_STD, (2, 2))
        distances = np.linalg.norm(offsets @ shear, axis=1)
        radius = rng.uniform(*_DUST_RADIUS_RANGE_PX)
        outline_noise = rng.normal(0, _DUST_OUTLINE_STD_PX, len(offsets))
        opacity = np.clip(radius - distances + outline_noise, 0, _MAX_DUST_OPACITY)[:, None]
        dust_material = np.array(_DUST_COLOUR_METALLIC) * rng.choice(_DUST_REFLECTANCES)
        colour_metallic[rows, columns] += opacity * (dust_material - colour_metallic[rows, columns])
