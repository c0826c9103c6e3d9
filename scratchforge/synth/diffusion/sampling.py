"""DDIM sampling in a few steps, with an optional mean shift. Images and noise levels are in 8-bit intensity units."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from scipy import fft

from scratchforge.data.images import to_float_image
from scratchforge.measure import Region
from scratchforge.synth.contrast_shift import ContrastShift
from scratchforge.synth.diffusion.prior import GaussianTexture

if TYPE_CHECKING:
    from scratchforge.synth.diffusion.model import DiffusionModel

DEFAULT_STEP_COUNT = 3
_RELATIVE_SIGMA_RANGE = (1.0, 0.18)  # The first and last noise levels, in standard deviations of the texture.
_SHIFTED_STEP_COUNT = 2  # Only the last steps are shifted: at a high noise level the network removes an added line.
_MAX_FINAL_STEP_ATTEMPTS = 3
_MIN_RETAINED_FRACTION = 0.3

# Maps a step's input, its noise level and the next noise level to a term that is added to the step's output.
type _StepCorrection = Callable[[np.ndarray, float, float], np.ndarray | float]


def sample_surface(
    model: "DiffusionModel",
    texture: GaussianTexture,
    shape: tuple[int, int],
    rng: np.random.Generator,
    step_count: int = DEFAULT_STEP_COUNT,
    shift: ContrastShift | None = None,
) -> np.ndarray:
    """Sample a surface image by denoising a noisy sample of `texture`.

    Args:
        model: The diffusion model.
        texture: The texture, from the model's prior, with which the reverse process starts.
        shape: Height and width.
        rng: Source of the noise.
        step_count: Number of denoising steps.
        shift: The scratches to insert, or None for a defect-free surface.

    Returns:
        H×W×C float32 intensities, with the model's channels.
    """
    sigmas = _compute_sigmas(model, step_count)
    initial_image = texture.sample(rng, shape)
    noisy_image = initial_image + sigmas[0] * rng.standard_normal(initial_image.shape, np.float32)
    return _run_reverse_process(model, noisy_image, sigmas, shift, partial(_compute_variance_correction, texture))


def insert_scratches(
    model: "DiffusionModel", photograph: np.ndarray, rng: np.random.Generator, step_count: int, shift: ContrastShift
) -> np.ndarray:
    """Insert scratches into a photograph.

    The last steps run on a window around the scratches twice, with and without the shift, on the same noise. Only
    the difference is added to the photograph, which therefore keeps its texture and has no seam.

    Args:
        model: The diffusion model. Its channel count may differ from the photograph's.
        photograph: H×W×C float32 intensities.
        rng: Source of the noise.
        step_count: Number of steps in the full schedule, of which only the last `_SHIFTED_STEP_COUNT` run.
        shift: The scratches to insert. It must contain at least one.

    Returns:
        A new H×W×C float32 image.
    """
    window = Region.from_mask(shift.depths.any(axis=0)).window
    sigmas = _compute_sigmas(model, step_count)[-_SHIFTED_STEP_COUNT - 1 :]
    height, width, channel_count = photograph[window].shape
    crop = to_float_image(photograph[window], max(channel_count, model.channel_count))
    # A greyscale model denoises only the luminance, so the same noise is added to all channels.
    noisy_crop = crop + sigmas[0] * rng.standard_normal((height, width, model.channel_count), np.float32)
    reconstruction_error = crop - _run_reverse_process(model, noisy_crop, sigmas)

    def get_final_correction(_image: np.ndarray, _sigma: float, next_sigma: float) -> np.ndarray | float:
        return reconstruction_error if next_sigma == 0 else 0

    scratched_crop = _run_reverse_process(model, noisy_crop, sigmas, shift.crop(window), get_final_correction)
    image = photograph.copy()
    image[window] = to_float_image(scratched_crop, channel_count)
    return image


def _compute_sigmas(model: "DiffusionModel", step_count: int) -> list[float]:
    """Return `step_count` geometrically decreasing noise levels, followed by zero."""
    sigmas = model.prior.texture_std * np.geomspace(*_RELATIVE_SIGMA_RANGE, step_count)
    return [*sigmas.tolist(), 0.0]


def _compute_variance_correction(
    texture: GaussianTexture, image: np.ndarray, sigma: float, next_sigma: float
) -> np.ndarray:
    """Return the exact probability-flow step for `texture` minus the DDIM step, which underestimates the variance."""
    power = (np.abs(texture.amplitude) ** 2).sum(axis=2, keepdims=True)
    exact_gain = np.sqrt((power + next_sigma**2) / (power + sigma**2))
    ddim_gain = (power + sigma * next_sigma) / (power + sigma**2)
    spectrum = fft.rfft2(image - texture.mean_colour, axes=(0, 1))
    if image.shape[2] > 1:
        # Project each frequency onto the colour direction in which the texture varies.
        colour_direction = texture.amplitude / np.sqrt(power + 1e-12)
        spectrum = colour_direction * (colour_direction.conj() * spectrum).sum(axis=2, keepdims=True)
    return fft.irfft2(spectrum * (exact_gain - ddim_gain), image.shape[:2], axes=(0, 1))


def _run_reverse_process(
    model: "DiffusionModel",
    image: np.ndarray,
    sigmas: list[float],
    shift: ContrastShift | None = None,
    compute_correction: _StepCorrection | None = None,
) -> np.ndarray:
    """Denoise `image` through the noise levels `sigmas`, and apply `shift` before the last steps."""
    first_shifted_step = len(sigmas) - 1 - _SHIFTED_STEP_COUNT
    for step, (sigma, next_sigma) in enumerate(pairwise(sigmas)):
        run_step = partial(_run_ddim_step, model, sigma, next_sigma, compute_correction)
        if shift and step >= first_shifted_step:
            max_attempts = _MAX_FINAL_STEP_ATTEMPTS if next_sigma == 0 else 1
            image = _run_shifted_step(run_step, image, shift, max_attempts)
        else:
            image = run_step(image)
    return image


def _run_ddim_step(
    model: "DiffusionModel",
    sigma: float,
    next_sigma: float,
    compute_correction: _StepCorrection | None,
    image: np.ndarray,
) -> np.ndarray:
    """Reduce the noise level of `image` from `sigma` to `next_sigma`."""
    denoised = model.denoise_image(image, sigma)
    remaining_noise = (image - denoised) * (next_sigma / sigma)
    correction = compute_correction(image, sigma, next_sigma) if compute_correction else 0
    return denoised + remaining_noise + correction


def _run_shifted_step(
    run_step: Callable[[np.ndarray], np.ndarray], step_input: np.ndarray, shift: ContrastShift, max_attempts: int
) -> np.ndarray:
    """Apply `shift` to `step_input` and call `run_step`, up to `max_attempts` times.

    The network attenuates the shift, so each retry amplifies it, until the contrasts are within tolerance.
    """
    step_output = step_input
    retained_fraction = 1.0  # The estimated fraction of a shift that remains after the step.
    for _ in range(max_attempts):
        previous_error = shift.compute_contrast_error(step_output)
        step_input = step_input + shift.compute_correction(step_output) / retained_fraction
        step_output = run_step(step_input)
        if shift.is_within_tolerance(step_output):
            break
        remaining_error = shift.compute_contrast_error(step_output)
        corrected_fraction = 1 - remaining_error @ previous_error / (previous_error @ previous_error + 1e-9)
        retained_fraction = float(np.clip(retained_fraction * corrected_fraction, _MIN_RETAINED_FRACTION, 1))
    return step_output
