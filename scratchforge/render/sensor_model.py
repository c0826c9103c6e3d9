"""The sensor model: exposure, lens blur, vignetting, noise, gamma and quantisation."""

import cv2
import numpy as np

from scratchforge.data.images import quantise_image
from scratchforge.scenes.sensor import GAMMA, SensorParameters

_MAX_CLIPPED_FRACTION = 0.03  # Auto-exposure stays below its target level if more of the part would saturate.
_METERING_STRIDE = 7
_MIN_METERED_LUMINANCE = 1e-9
_VIGNETTE_CENTRE_RANGE = (0.4, 0.6)  # Relative to the frame's size.


def compute_exposure_gain(radiance: np.ndarray, part_mask: np.ndarray, sensor: SensorParameters) -> float:
    """Compute the factor that maps radiance to sensor units, in which 1 is saturation.

    Args:
        radiance: (H, W, 3) float32 linear RGB.
        part_mask: (H, W) bool mask of the pixels to meter. If it is empty, the whole frame is metered.
        sensor: The parameters that specify the fixed gain or the target level of auto-exposure.

    Returns:
        The gain.
    """
    if sensor.gain:
        return sensor.gain
    luminance = cv2.cvtColor(radiance, cv2.COLOR_RGB2GRAY)
    metered_luminance = luminance[part_mask] if part_mask.any() else luminance.ravel()
    metered_luminance = np.maximum(metered_luminance[::_METERING_STRIDE], _MIN_METERED_LUMINANCE)
    target_gain = (sensor.level / 255 / np.mean(metered_luminance ** (1 / GAMMA))) ** GAMMA
    max_gain = 1 / np.quantile(metered_luminance, 1 - _MAX_CLIPPED_FRACTION)
    return float(min(target_gain, max_gain))


def encode_gamma(exposed_radiance: np.ndarray) -> np.ndarray:
    """Convert `exposed_radiance`, in which 1 is saturation, to gamma-encoded intensities from 0 to 255."""
    return 255 * cv2.pow(np.clip(exposed_radiance, 0, 1), 1 / GAMMA)


def simulate_sensor(exposed_radiance: np.ndarray, sensor: SensorParameters) -> np.ndarray:
    """Convert radiance to the image that a camera would store.

    Args:
        exposed_radiance: (H, W, 3) float32 linear RGB, in which 1 is saturation.
        sensor: The sensor's parameters and noise seed.

    Returns:
        A uint8 or uint16 image of shape (H, W, 1) for a monochrome sensor, and otherwise (H, W, 3).
    """
    rng = np.random.default_rng(sensor.seed)
    signal = cv2.cvtColor(exposed_radiance, cv2.COLOR_RGB2GRAY) if sensor.mono else exposed_radiance
    if sensor.blur_px:
        signal = cv2.GaussianBlur(signal, (0, 0), sensor.blur_px)
    transmission = _sample_vignette(signal.shape[:2], sensor.vignette, rng)
    signal = np.maximum(np.atleast_3d(signal), 0) * transmission[..., None]
    # Approximate the shot noise and the read noise as Gaussian.
    noise_std = np.sqrt(signal * sensor.full_well + sensor.read_noise**2) / sensor.full_well
    noisy_signal = signal + noise_std * rng.standard_normal(signal.shape, np.float32)
    return quantise_image(np.atleast_3d(encode_gamma(noisy_signal)), sensor.bits)


def _sample_vignette(shape: tuple[int, ...], corner_loss: float, rng: np.random.Generator) -> np.ndarray:
    """Return an (H, W) transmission that falls quadratically from 1 at a random centre to 1 - `corner_loss`."""
    height, width = shape
    dy = np.arange(height, dtype=np.float32) - height * rng.uniform(*_VIGNETTE_CENTRE_RANGE)
    dx = np.arange(width, dtype=np.float32) - width * rng.uniform(*_VIGNETTE_CENTRE_RANGE)
    squared_half_diagonal = np.float32((height**2 + width**2) / 4)
    squared_radius = (dy[:, None] ** 2 + dx**2) / squared_half_diagonal
    return 1 - corner_loss * np.minimum(squared_radius, 1)
