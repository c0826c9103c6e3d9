"""Optimisation of the diffusion model's network on a fixed pool of patches."""

from pathlib import Path

import numpy as np
import torch

from scratchforge.runtime.log import logger
from scratchforge.runtime.rng import RandomStream, create_rng
from scratchforge.synth.backgrounds import BackgroundSampler
from scratchforge.synth.config import DiffusionSettings
from scratchforge.synth.diffusion.model import NETWORK_PRESETS, DiffusionModel, build_network
from scratchforge.synth.diffusion.prior import Prior, sample_window_statistics
from scratchforge.training.devices import describe_device, use_mixed_precision
from scratchforge.training.loop import TrainingLoop

_DEFAULT_MINUTES = 3
_MAX_IMAGE_COUNT = 1024
_MAX_PATCH_COUNT = 16384
_MAX_POOL_BYTES = 192 << 20
_PRIOR_WINDOW_COUNT = 128
_MIN_SCALE = 1.0

# Most timesteps come from a log-normal distribution around the noise levels at which the texture forms, relative to
# its standard deviation. The others are uniform.
_LOG_NORMAL_TIMESTEP_PROBABILITY = 0.7
_LOG_SIGMA_MEAN, _LOG_SIGMA_STD = -0.6, 1.0


def optimize_model(
    backgrounds: BackgroundSampler, settings: DiffusionSettings, checkpoint_path: Path, device: torch.device
) -> tuple[DiffusionModel, TrainingLoop]:
    """Fit the prior, and train the network until the step or time limit of `settings` is reached.

    Args:
        backgrounds: Source of patches with the side `settings.patch_px`.
        settings: The network preset and the step or time limit.
        checkpoint_path: Path of the periodic checkpoint. If the file exists, training resumes from it.
        device: The training device.

    Returns:
        The model, with averaged weights, and the finished loop, which has the step count and the losses.

    Raises:
        RunError: The training diverged.
    """
    logger.info(f"Training the {settings.network} diffusion model on {describe_device(device)}")
    patches, prior = _sample_training_data(backgrounds, settings)
    torch.manual_seed(settings.seed)
    network = build_network(settings.network, backgrounds.channel_count, settings.patch_px)
    loop = TrainingLoop(
        network.to(device, memory_format=torch.channels_last),
        checkpoint_path,
        learning_rate=NETWORK_PRESETS[settings.network].learning_rate,
        steps=settings.steps,
        minutes=settings.minutes or _DEFAULT_MINUTES,
        seed=settings.seed,
    )
    offset = float(patches.mean())
    scale = max(_MIN_SCALE, float(patches.std()))
    model = DiffusionModel(loop.averaged_network, prior, offset, scale)
    latent_pool = torch.from_numpy((patches - offset) / scale).permute(0, 3, 1, 2)
    texture_std = prior.texture_std

    def sample_batch(step: int) -> tuple[torch.Tensor, torch.Tensor]:
        rng = create_rng(settings.seed, step, RandomStream.TRAINING_BATCH)
        timesteps = _sample_timesteps(model.sigmas, texture_std, settings.batch, rng)
        patch_indices = rng.integers(len(latent_pool), size=settings.batch)
        return latent_pool[torch.from_numpy(patch_indices)], torch.from_numpy(timesteps)

    def compute_loss(clean_latents: torch.Tensor, timesteps: torch.Tensor) -> torch.Tensor:
        noise = torch.randn_like(clean_latents)
        with use_mixed_precision(device):
            noisy_latents = model.scheduler.add_noise(clean_latents, noise, timesteps)
            predicted_velocity = network(noisy_latents, timesteps).sample
        target_velocity = model.scheduler.get_velocity(clean_latents, noise, timesteps)
        return torch.nn.functional.mse_loss(predicted_velocity.float(), target_velocity)

    for _ in loop.run("Training", sample_batch, compute_loss):
        pass
    return model, loop


def _sample_training_data(backgrounds: BackgroundSampler, settings: DiffusionSettings) -> tuple[np.ndarray, Prior]:
    """Return an N×H×W×C float32 pool of patches and the fitted prior, in one pass over `backgrounds.items`."""
    rng = create_rng(settings.seed, 0, RandomStream.TRAINING_PATCHES)
    item_indices = rng.permutation(len(backgrounds.items))[:_MAX_IMAGE_COUNT]
    items = [backgrounds.items[index] for index in item_indices]
    patch_bytes = np.dtype(np.float32).itemsize * backgrounds.channel_count * settings.patch_px**2
    patch_count = min(_MAX_PATCH_COUNT, _MAX_POOL_BYTES // patch_bytes)
    patches_per_image = max(1, patch_count // len(items))

    patches, windows = [], []
    for item_index, item in enumerate(items):
        patches += [backgrounds.sample_crop(rng, item) for _ in range(patches_per_image)]
        labelled_image = item.load()
        # The prior's windows are assigned to the images in round-robin order.
        for _ in range(item_index, _PRIOR_WINDOW_COUNT, len(items)):
            windows.append(sample_window_statistics(labelled_image, backgrounds.channel_count, rng))
    return np.stack(patches), Prior.from_windows(windows)


def _sample_timesteps(
    sigmas: np.ndarray, texture_std: float, timestep_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Sample `timestep_count` indices into the increasing noise levels `sigmas`."""
    target_sigmas = texture_std * np.exp(rng.normal(_LOG_SIGMA_MEAN, _LOG_SIGMA_STD, timestep_count))
    log_normal_timesteps = np.searchsorted(sigmas, target_sigmas).clip(max=len(sigmas) - 1)
    uniform_timesteps = rng.integers(len(sigmas), size=timestep_count)
    return np.where(
        rng.random(timestep_count) < _LOG_NORMAL_TIMESTEP_PROBABILITY, log_normal_timesteps, uniform_timesteps
    )
