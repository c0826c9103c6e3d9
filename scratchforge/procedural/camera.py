"""Random illumination, optics, noise and compression."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from scratchforge.procedural.fields import blur_plane, sample_smooth_field, sample_white_noise
from scratchforge.runtime.rng import sample_log_uniform

_HIGHLIGHT_KNEE = 215  # 8-bit intensity above which highlights are compressed.


@dataclass(frozen=True)
class Camera:
    blur_px: float
    noise_std: float  # Standard deviation of the noise, in 8-bit intensity units.

    @classmethod
    def sample(cls, rng: np.random.Generator) -> Self:
        return cls(blur_px=sample_log_uniform(rng, (0.35, 1.3)), noise_std=sample_log_uniform(rng, (0.3, 4)))

    def expose(self, rng: np.random.Generator, scene: np.ndarray) -> np.ndarray:
        """Return the C×H×W `scene` after non-uniform illumination, highlight compression and lens blur."""
        illumination_field = sample_smooth_field(rng, scene.shape[1:], rng.uniform(70, 300))
        image = scene * np.exp(sample_log_uniform(rng, (0.02, 0.35)) * illumination_field)
        image -= rng.uniform(0.3, 0.85) * np.maximum(image - _HIGHLIGHT_KNEE, 0)
        return np.stack([blur_plane(plane, self.blur_px) for plane in np.minimum(image, 255)])

    def digitize(self, rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
        """Return the C×H×W `image` as H×W×C uint8, with noise, and random sharpening or JPEG artefacts."""
        shape = image.shape[1:]
        shared_noise = sample_white_noise(rng, shape)
        has_colour_noise = rng.random() < 0.5
        sharpening_gain = rng.uniform(0.3, 1.2) if rng.random() < 0.15 else 0
        planes = []
        for plane in image:
            noise = sample_white_noise(rng, shape) if has_colour_noise else shared_noise
            noisy_plane = cv2.scaleAdd(noise, self.noise_std, plane)
            if sharpening_gain:
                noisy_plane = cv2.addWeighted(
                    noisy_plane, 1 + sharpening_gain, blur_plane(noisy_plane, 1.2), -sharpening_gain, 0
                )
            planes.append(cv2.convertScaleAbs(np.maximum(noisy_plane, 0)))
        pixels = cv2.merge(planes)
        if rng.random() < 0.4:
            jpeg_bytes = cv2.imencode(".jpg", pixels, (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 97))))[1]
            pixels = cv2.imdecode(jpeg_bytes, cv2.IMREAD_UNCHANGED)
        return np.atleast_3d(pixels)
