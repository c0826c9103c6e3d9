"""The ratio of path-traced to closed-form radiance, estimated from a low-resolution render."""

from typing import NamedTuple

import cv2
import numpy as np

from scratchforge.render.material_maps import MaterialMaps
from scratchforge.render.sensor_model import encode_gamma

GREEN = 1  # The channel that approximates luminance.
_RATIO_NOISE_LEVEL = 0.08  # Smaller deviations of the ratio from 1 are attenuated as noise.
_HALF_WEIGHT_PERTURBATION = 0.01  # The groove perturbation at which a coarse pixel's weight is 0.5.
_RATIO_BLUR_PASSES = 2
_RESIDUAL_BLUR_PASSES = 1


class CoarseCorrection(NamedTuple):
    """A correction of the closed-form radiance, with one value per `binning` × `binning` pixels."""

    ratio: np.ndarray  # (h, w, 3) path-traced over closed-form radiance. It is 0 where validity is 0.
    validity: np.ndarray  # (h, w) float32: 1 where no edge crosses the pixel, and otherwise 0.
    residual: np.ndarray  # (h, w) absolute 8-bit difference between the path-traced and the corrected radiance.
    correction_rms: float  # Root mean square 8-bit change that the ratio causes on the part, over the whole frame.
    binning: int

    @classmethod
    def from_radiance(
        cls, traced_radiance: np.ndarray, direct_radiance: np.ndarray, maps: MaterialMaps, binning: int
    ) -> "CoarseCorrection":
        """Estimate the correction from the ratio of `traced_radiance` to `direct_radiance`.

        Args:
            traced_radiance: (h, w, 3) exposed, strictly positive radiance from Cycles.
            direct_radiance: (H, W, 3) closed-form radiance at full resolution, in the same units.
            maps: The scene's material maps.
            binning: Side of a coarse pixel in full-resolution pixels.

        Returns:
            The correction.
        """
        coarse_direct = _downsample_image(direct_radiance, binning)
        validity = (_downsample_image(maps.edge_mask, binning) == 0).astype(np.float32)
        # The coarse render cannot resolve grooves, so their ratio is interpolated from the adjacent surface.
        perturbation = cv2.dilate(_downsample_image(maps.perturbation, binning), np.ones((3, 3), np.uint8))
        weights = 1 / (1 + (perturbation / _HALF_WEIGHT_PERTURBATION) ** 2)
        weighted_radiance = np.dstack([traced_radiance, coarse_direct]) * weights[..., None]
        blurred_radiance = _blur_within_surfaces(weighted_radiance, validity, _RATIO_BLUR_PASSES)
        raw_ratio = blurred_radiance[..., :3] / np.maximum(blurred_radiance[..., 3:], 1e-20)
        ratio = _attenuate_ratio_noise(raw_ratio) * validity[..., None]

        traced_intensity = encode_gamma(traced_radiance[..., GREEN])
        direct_intensity = encode_gamma(coarse_direct[..., GREEN])
        corrected_intensity = encode_gamma((ratio * coarse_direct)[..., GREEN])
        part_coverage = _downsample_image(maps.part_mask, binning)
        correction_rms = np.sqrt(np.mean((corrected_intensity - direct_intensity) ** 2 * validity * part_coverage))
        weighted_error = (traced_intensity - corrected_intensity) * weights
        residual = np.abs(_blur_within_surfaces(weighted_error, validity, _RESIDUAL_BLUR_PASSES))
        return cls(ratio, validity, residual, float(correction_rms), binning)

    def upsample(self, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Interpolate the valid coarse pixels to the full-resolution `shape`.

        Returns:
            The ratio, the total interpolation weight of valid pixels (0 to 1), and the residual.
        """
        ratio, support, residual = (
            cv2.resize(image, None, fx=self.binning, fy=self.binning)[: shape[0], : shape[1]]
            for image in (self.ratio, self.validity, self.residual)
        )
        support = np.maximum(support, 1e-6)
        return ratio / cv2.merge([support] * 3), support, residual / support


def _downsample_image(image: np.ndarray, binning: int) -> np.ndarray:
    """Average `image` over `binning` × `binning` blocks as float32, replicating its last row and column as needed."""
    bottom_padding, right_padding = (-length % binning for length in image.shape[:2])
    padded_image = cv2.copyMakeBorder(
        np.asarray(image, np.float32), 0, bottom_padding, 0, right_padding, cv2.BORDER_REPLICATE
    )
    return cv2.resize(padded_image, None, fx=1 / binning, fy=1 / binning, interpolation=cv2.INTER_AREA)


def _attenuate_ratio_noise(ratio: np.ndarray) -> np.ndarray:
    """Shrink small deviations of an RGB `ratio` towards 1, its true value on unoccluded surfaces."""
    deviation = cv2.cvtColor(np.abs(ratio - 1), cv2.COLOR_RGB2GRAY)
    attenuation = np.minimum(deviation / _RATIO_NOISE_LEVEL, 1)[..., None] ** 2
    return 1 + (ratio - 1) * attenuation


def _blur_within_surfaces(image: np.ndarray, validity: np.ndarray, pass_count: int) -> np.ndarray:
    """Box-blur `image` in steps of one pixel, zeroing invalid pixels after each, so that no value crosses an edge."""
    channel_count = image.shape[2] if image.ndim == 3 else 1
    channel_validity = cv2.merge([validity] * channel_count)
    image = image * channel_validity
    for kernel_size in ((3, 1), (1, 3)) * pass_count:
        image = cv2.blur(image, kernel_size)
        image *= channel_validity
    return image
