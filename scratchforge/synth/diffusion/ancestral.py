"""Ancestral (DDPM) sampling from pure noise, with the modifications of the baseline methods."""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from scratchforge.runtime.errors import RunError

if TYPE_CHECKING:
    from scratchforge.synth.diffusion.model import DiffusionModel

MID_GREY = 127.5
_MAX_DISTANCE_FROM_MID_GREY = 3 * MID_GREY  # A sample with a larger distance has diverged.


def sample_ancestral(
    model: "DiffusionModel",
    shape: tuple[int, int],
    rng: np.random.Generator,
    step_count: int,
    *,
    mean_gain: np.ndarray | None = None,
    variance_inflation: float = 0.0,
) -> np.ndarray:
    """Sample an image from pure noise with `step_count` ancestral DDPM steps.

    Args:
        model: The diffusion model.
        shape: Height and width.
        rng: Source of the noise.
        step_count: Number of evenly spaced denoising steps.
        mean_gain: H×W array ωM. The mean of each step is multiplied by 1 + ωM, as in SCRS equation 4.
        variance_inflation: The variance of each step is multiplied by 1 + `variance_inflation`, as in SDAS.

    Returns:
        H×W×C float32 intensities, nominally from 0 to 255.

    Raises:
        RunError: The sample diverged.
    """
    # The appended 1.0, at index -1, is the noise-free end of the chain.
    alphas_cumprod = [*model.scheduler.alphas_cumprod.tolist(), 1.0]
    last_timestep = len(alphas_cumprod) - 2
    timesteps = np.linspace(last_timestep, -1, step_count + 1).round().astype(int).tolist()
    latent = rng.standard_normal((*shape, model.channel_count), np.float32)
    for timestep, previous_timestep in pairwise(timesteps):
        alpha_bar = alphas_cumprod[timestep]
        previous_alpha_bar = alphas_cumprod[previous_timestep]
        alpha = alpha_bar / previous_alpha_bar
        denoised = model.predict_clean_latent(latent, timestep, alpha_bar)

        # Compute the mean and the variance of the DDPM posterior q(previous latent | latent, denoised).
        denoised_weight = previous_alpha_bar**0.5 * (1 - alpha)
        latent_weight = alpha**0.5 * (1 - previous_alpha_bar)
        latent = (denoised_weight * denoised + latent_weight * latent) / (1 - alpha_bar)
        variance = (1 - alpha) * (1 - previous_alpha_bar) / (1 - alpha_bar)

        if mean_gain is not None:
            # SCRS multiplies values whose zero is mid-grey, whereas the latent's zero is `model.offset`.
            zero_offset = previous_alpha_bar**0.5 * (model.offset - MID_GREY) / model.scale
            latent += mean_gain[..., None] * (latent + zero_offset)
        noise_std = (variance * (1 + variance_inflation)) ** 0.5
        latent += noise_std * rng.standard_normal(latent.shape, np.float32)

    image = model.offset + model.scale * latent
    if not (np.abs(image - MID_GREY) < _MAX_DISTANCE_FROM_MID_GREY).all():  # The comparison is false for NaN too.
        raise RunError(f"sampling diverged with steps={step_count}; use a smaller --omega, or --method mean-shift")
    return image
