"""The appearance of defects: tone, relief, sparkle and exposed material, at a visible contrast."""

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from scratchforge.procedural.damage import DefectHint, DefectKind, sample_defects, sample_kind
from scratchforge.procedural.fields import blur_plane, sample_sign, sample_tint, sample_white_noise
from scratchforge.runtime.rng import sample_log_uniform
from scratchforge.textures.defects.defect import Defect
from scratchforge.textures.defects.rasterize import rasterize_scratch

_MARGIN_PX = 10  # Margin around a defect, for blurring it and for measuring its surroundings.
_MIN_AREA_PX = 14
# Annotators outline a defect about a pixel outside its visible edge. The label is the 1 px blurred mask at this level.
_LABEL_LEVEL = 0.2
_CONTRAST_TO_CLUTTER = (2.2, 13.0)
_MAX_CONTRAST = 190
_MAX_DARKENING = 0.93
_MIN_HEADROOM = 28  # If the 8-bit distance to saturation is below this value, the defect's polarity is inverted.


@dataclass(frozen=True)
class _Appearance:
    """The appearance parameters that all defects of one image share."""

    polarity: int
    contrast_to_clutter: float
    min_contrast: float  # Lower bound of the 8-bit contrast, independent of the surface's texture.
    relief: float  # Weight of the depth gradient, which brightens one flank and darkens the other.
    sparkle: float  # Standard deviation of the logarithm of a pixel's depth.
    exposure: float  # Fraction of the surface's texture that is replaced.
    tint: np.ndarray

    @classmethod
    def sample(cls, rng: np.random.Generator, kind: DefectKind, channel_count: int) -> Self:
        polarity = sample_sign(rng, kind.bright_probability)
        max_sparkle = 1.2 if polarity > 0 else 0.5
        return cls(
            polarity=polarity,
            contrast_to_clutter=sample_log_uniform(rng, _CONTRAST_TO_CLUTTER),
            min_contrast=rng.uniform(20, 140) if rng.random() < 0.18 else 0,
            relief=rng.uniform(0.2, 0.85) if rng.random() < 0.25 else 0,
            sparkle=sample_log_uniform(rng, (0.15, max_sparkle)) if rng.random() < 0.45 else 0,
            exposure=rng.uniform(0.5, 1) if rng.random() < kind.exposure_probability else 0,
            tint=sample_tint(rng, channel_count, sample_log_uniform(rng, (0.02, 0.25))),
        )


def add_defects(
    rng: np.random.Generator,
    image: np.ndarray,
    region: np.ndarray,
    blur_px: float,
    noise_std: float,
    hint: DefectHint | None = None,
) -> np.ndarray:
    """Add random defects of one kind to `image`, in place.

    Args:
        rng: The random number generator.
        image: C×H×W float32 intensities from 0 to 255.
        region: H×W coverage from 0 to 1 of the surface that may be damaged.
        blur_px: Standard deviation of the lens blur that `image` already has.
        noise_std: Standard deviation of the noise that will be added afterwards.
        hint: The target width and polarity. If None, they are sampled from the full ranges.

    Returns:
        The H×W boolean label.
    """
    kind = sample_kind(rng, hint)
    appearance = _Appearance.sample(rng, kind, len(image))
    label_mask = np.zeros(region.shape, bool)
    for defect_group in sample_defects(rng, kind, region):
        depth, mask = _rasterize_group(defect_group, region.shape)
        mask &= region > 0.5
        if np.count_nonzero(mask) < _MIN_AREA_PX:
            continue
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        rows = slice(max(0, top - _MARGIN_PX), top + height + _MARGIN_PX)
        columns = slice(max(0, left - _MARGIN_PX), left + width + _MARGIN_PX)
        depth = depth[rows, columns] * region[rows, columns]
        coverage = blur_plane(mask[rows, columns].astype(np.float32), 1)
        _paint_defect(
            rng, image[:, rows, columns], depth, coverage, defect_group[0].width_px, appearance, blur_px, noise_std
        )
        label_mask[rows, columns] |= coverage > _LABEL_LEVEL
    return label_mask


def _rasterize_group(defect_group: list[Defect], shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    depth, mask = rasterize_scratch(defect_group[0], shape)
    for branch in defect_group[1:]:
        branch_depth, branch_mask = rasterize_scratch(branch, shape)
        np.maximum(depth, branch_depth, out=depth)
        mask |= branch_mask
    return depth, mask


def _measure_texture_std(grey_image: np.ndarray, defect_mask: np.ndarray, width_px: float) -> float:
    """Return the standard deviation, robust to edges, of the surface's texture at the scale of a defect."""
    sigma_px = min(max(width_px / 4, 0.6), 1.6)
    band_pass_image = blur_plane(grey_image, sigma_px) - cv2.blur(grey_image, (2 * round(2 + 3 * sigma_px) + 1,) * 2)
    return 1.3 * float(np.abs(band_pass_image[defect_mask]).mean())


def _paint_defect(
    rng: np.random.Generator,
    window: np.ndarray,
    depth: np.ndarray,
    coverage: np.ndarray,
    width_px: float,
    appearance: _Appearance,
    blur_px: float,
    noise_std: float,
) -> None:
    defect_mask = coverage > _LABEL_LEVEL
    grey_image = window[len(window) // 2]
    mean_colour = np.maximum(window[:, defect_mask].mean(axis=1), 1)[:, None, None]
    mean_intensity = float(mean_colour.mean())
    polarity = (
        1 if mean_intensity < _MIN_HEADROOM else -1 if mean_intensity > 255 - _MIN_HEADROOM else appearance.polarity
    )
    clutter_std = math.hypot(_measure_texture_std(grey_image, defect_mask, width_px), 0.5 * noise_std, 2.2)
    size_gain = 1 + 3 / math.sqrt(np.count_nonzero(defect_mask))  # Smaller defects need more contrast.
    contrast = max(clutter_std * appearance.contrast_to_clutter * size_gain, appearance.min_contrast)
    contrast = min(contrast * rng.lognormal(0, 0.15), _MAX_CONTRAST)
    signal = _compute_defect_signal(rng, depth, width_px, appearance, blur_px)
    if appearance.exposure:
        material_colour = mean_colour * appearance.tint
        if rng.random() < 0.5:  # Bare metal is grey under a coloured coating.
            material_colour = mean_intensity * appearance.tint
        shading = cv2.blur(grey_image, (21, 21)) / float(mean_colour[len(window) // 2].item())
        window += appearance.exposure * coverage * (material_colour * shading - window)
        if rng.random() < 0.4:  # Subtract part of the mean signal, so that the exposed material has a lower contrast.
            signal -= coverage * rng.uniform(0.5, 1) * float(signal[defect_mask].mean())
    if polarity > 0:
        desaturation = rng.random()
        window += (
            contrast * appearance.tint * (desaturation + (1 - desaturation) * mean_colour / mean_intensity) * signal
        )
    else:
        window *= 1 - np.minimum(
            min(contrast / mean_intensity, _MAX_DARKENING) * appearance.tint * signal, _MAX_DARKENING
        )
    np.clip(window, 0, 255, out=window)


def _compute_defect_signal(
    rng: np.random.Generator, depth: np.ndarray, width_px: float, appearance: _Appearance, blur_px: float
) -> np.ndarray:
    """Return the change of intensity, in units of the contrast, that a depth map causes."""
    signal = depth
    if appearance.relief:
        smoothed_depth = blur_plane(depth, min(max(width_px / 6, 0.6), 3))
        slope = (
            cv2.Sobel(smoothed_depth, cv2.CV_32F, 1, 0) * rng.normal()
            + cv2.Sobel(smoothed_depth, cv2.CV_32F, 0, 1) * rng.normal()
        )
        slope *= 1.3 / (float(np.abs(slope).max()) + 1e-6)
        signal = (1 - appearance.relief) * depth + appearance.relief**0.5 * slope
    if appearance.sparkle:
        grain_px = rng.uniform(0.5, 1.5)
        grain = blur_plane(sample_white_noise(rng, depth.shape), grain_px) * 2 * math.sqrt(math.pi) * grain_px
        signal = signal * np.exp(appearance.sparkle * np.minimum(grain, 2.5) - 0.3 * appearance.sparkle**2)
    # The blur lowers the peak of a thin line. The gain restores the peak, which defines the contrast.
    return blur_plane(signal, blur_px) * math.hypot(1, blur_px / max(0.3 * width_px, 0.5))
