"""Similarity of a matched render to its photograph."""

from typing import NamedTuple

import numpy as np
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from scratchforge.data.images import to_float_image, to_greyscale
from scratchforge.evaluate.calibration.matched_scene import MatchedScene
from scratchforge.measure.texture import align_grain, compute_grain_energy_db

_MAX_PSNR_DB = 100.0  # Replaces the infinite PSNR of identical images.
_INTENSITY_RANGE = 255


class ImageMetrics(NamedTuple):
    """Similarity metrics of a render. PSNR and SSIM are NaN if the camera pose is unknown or their region is empty."""

    psnr: float  # PSNR in dB over the part's pixels.
    ssim: float
    scratch_psnr: float  # PSNR in dB over the labelled scratch pixels.
    scratch_ssim: float
    texture_db: float  # Mean absolute difference of the grain energies; lower is more similar.


def compute_image_metrics(matched_scene: MatchedScene, rendered_image: np.ndarray) -> ImageMetrics:
    """Compare a render of a matched scene with its photograph.

    Args:
        matched_scene: The scene and the photograph.
        rendered_image: A uint8 or uint16 render of the scene, shape (H, W, C).
    """
    rendered_energy_db = compute_grain_energy_db(to_greyscale(rendered_image), matched_scene.render_texture_mask)
    photograph_energy_db = compute_grain_energy_db(matched_scene.grey_photograph, matched_scene.defect_free_mask)
    texture_db = float(np.abs(rendered_energy_db - photograph_energy_db).mean())
    if not matched_scene.is_aligned:
        return ImageMetrics(np.nan, np.nan, np.nan, np.nan, texture_db)
    expected = to_float_image(matched_scene.photograph.image)
    actual = to_float_image(rendered_image, expected.shape[2])
    # Two specimens of one finish differ pixel by pixel, so without alignment the smoothest finish has the highest PSNR.
    actual = align_grain(actual, expected, matched_scene.defect_free_mask)
    _, ssim_map = structural_similarity(expected, actual, data_range=_INTENSITY_RANGE, channel_axis=2, full=True)
    psnr, ssim = _compute_region_metrics(expected, actual, ssim_map, matched_scene.part_mask)
    scratch_psnr, scratch_ssim = _compute_region_metrics(expected, actual, ssim_map, matched_scene.photograph.mask)
    return ImageMetrics(psnr, ssim, scratch_psnr, scratch_ssim, texture_db)


def _compute_region_metrics(
    expected: np.ndarray, actual: np.ndarray, ssim_map: np.ndarray, region_mask: np.ndarray
) -> tuple[float, float]:
    """Return the PSNR and the mean SSIM within `region_mask`."""
    if not region_mask.any():
        return np.nan, np.nan
    with np.errstate(divide="ignore"):
        psnr = peak_signal_noise_ratio(expected[region_mask], actual[region_mask], data_range=_INTENSITY_RANGE)
    return min(float(psnr), _MAX_PSNR_DB), float(ssim_map[region_mask].mean())
