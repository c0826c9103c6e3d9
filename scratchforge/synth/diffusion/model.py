"""The diffusion model: a diffusers U-Net and scheduler, with the surface's Gaussian prior."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Self

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from diffusers import DDPMPipeline, UNet2DModel
from safetensors import SafetensorError

from scratchforge.data.images import to_float_image
from scratchforge.runtime.errors import InputError, RunError
from scratchforge.runtime.files import PathLike, write_bytes
from scratchforge.synth.config import NetworkName
from scratchforge.synth.diffusion.prior import Prior
from scratchforge.synth.diffusion.scheduler import DenormalizingDDPMScheduler
from scratchforge.synth.diffusion.storage import PRIOR_FILENAME, WEIGHTS_FILENAME, read_trained_manifest
from scratchforge.training.devices import describe_device, select_device, use_mixed_precision


class NetworkPreset(NamedTuple):
    block_channels: tuple[int, ...]
    layers_per_block: int
    norm_group_count: int
    learning_rate: float


NETWORK_PRESETS: dict[NetworkName, NetworkPreset] = {
    "small": NetworkPreset((16, 32, 48), layers_per_block=1, norm_group_count=4, learning_rate=3e-3),
    "paper": NetworkPreset((96, 96, 192, 192, 320, 352), layers_per_block=2, norm_group_count=32, learning_rate=2e-4),
}


def build_network(name: NetworkName, channel_count: int, patch_px: int) -> UNet2DModel:
    """Return a randomly initialised U-Net of the preset `name`, for training patches with the side `patch_px`."""
    preset = NETWORK_PRESETS[name]
    block_count = len(preset.block_channels)
    return UNet2DModel(
        sample_size=patch_px,
        in_channels=channel_count,
        out_channels=channel_count,
        down_block_types=("DownBlock2D",) * block_count,
        up_block_types=("UpBlock2D",) * block_count,
        block_out_channels=preset.block_channels,
        layers_per_block=preset.layers_per_block,
        norm_num_groups=preset.norm_group_count,
        add_attention=False,  # A network without attention generalises from patches to images of any size.
    )


@dataclass
class DiffusionModel:
    """A v-prediction DDPM. Its latent is (intensity − `offset`) / `scale`, which has unit variance on any surface."""

    network: UNet2DModel
    prior: Prior
    offset: float
    scale: float

    @classmethod
    def load(cls, directory: PathLike, device: str = "auto") -> Self:
        """Load a trained model.

        Args:
            directory: An output directory of `synth train`.
            device: auto, cpu or gpu.

        Returns:
            The model, in evaluation mode.

        Raises:
            InputError: The model is unfinished or corrupt, or `device` is unavailable.
        """
        directory = Path(directory)
        manifest = read_trained_manifest(directory)
        network = build_network(manifest.settings.network, manifest.channels, manifest.settings.patch_px)
        try:
            # `load_state_dict` raises an error for a missing tensor, whereas `from_pretrained` only warns.
            network.load_state_dict(safetensors.torch.load_file(directory / WEIGHTS_FILENAME))
            prior = Prior(**safetensors.numpy.load_file(directory / PRIOR_FILENAME))
        except (OSError, SafetensorError, RuntimeError, TypeError) as error:
            raise InputError(f"{directory}: {WEIGHTS_FILENAME} or {PRIOR_FILENAME} is corrupt") from error
        network.to(select_device(device), memory_format=torch.channels_last)
        return cls(network.eval(), prior, manifest.offset, manifest.scale)

    def save(self, directory: Path) -> None:
        """Write the pipeline and the prior into the existing `directory`, each file atomically.

        Raises:
            RunError: A file cannot be written.
        """
        try:
            with TemporaryDirectory(prefix=".partial-", dir=directory) as staging_name:
                staging_directory = Path(staging_name)
                self.build_pipeline().save_pretrained(staging_directory)
                for path in staging_directory.rglob("*.*"):
                    write_bytes(directory / path.relative_to(staging_directory), path.read_bytes())
        except (OSError, SafetensorError) as error:
            raise RunError(f"{directory}: cannot be written: {error}") from error
        write_bytes(directory / PRIOR_FILENAME, safetensors.numpy.save(vars(self.prior)))

    def build_pipeline(self) -> DDPMPipeline:
        """Return a diffusers pipeline that samples patches with the intensities of the training images."""
        return DDPMPipeline(self.network, self.scheduler)

    @cached_property
    def scheduler(self) -> DenormalizingDDPMScheduler:
        return DenormalizingDDPMScheduler(offset=self.offset, scale=self.scale)

    @cached_property
    def sigmas(self) -> np.ndarray:
        """The noise level of each timestep: the standard deviation, in intensity units, added to a clean image."""
        alphas_cumprod = self.scheduler.alphas_cumprod.double().numpy()
        return np.sqrt((1 - alphas_cumprod) / alphas_cumprod) * self.scale

    @property
    def channel_count(self) -> int:
        return int(self.network.config.in_channels)

    @cached_property
    def device_description(self) -> str:
        return describe_device(self.network.device)

    def predict_clean_latent(self, latent: np.ndarray, timestep: int, alpha_bar: float) -> np.ndarray:
        """Predict the noise-free latent from `latent` with one forward pass of the network.

        Args:
            latent: H×W×C noisy latent of any size.
            timestep: The timestep on which the network is conditioned.
            alpha_bar: The signal's fraction of the latent's variance.

        Returns:
            The H×W×C expected clean latent.
        """
        return alpha_bar**0.5 * latent - (1 - alpha_bar) ** 0.5 * self._predict_velocity(latent, timestep)

    def denoise_image(self, image: np.ndarray, sigma: float) -> np.ndarray:
        """Estimate the clean image. A greyscale model denoises a colour image's luminance and keeps its chrominance.

        Args:
            image: H×W×C float32 intensities, with at least as many channels as the model.
            sigma: Standard deviation of the noise in `image`.

        Returns:
            H×W×C float32 intensities.
        """
        if image.shape[2] > self.channel_count:
            luminance = to_float_image(image, 1)
            return image + (self.denoise_image(luminance, sigma) - luminance)
        timestep = int(np.abs(self.sigmas - sigma).argmin())
        alpha_bar = 1 / (1 + (sigma / self.scale) ** 2)
        latent = (image - self.offset) * (alpha_bar**0.5 / self.scale)
        return self.offset + self.scale * self.predict_clean_latent(latent, timestep, alpha_bar)

    @torch.inference_mode()
    def _predict_velocity(self, latent: np.ndarray, timestep: int) -> np.ndarray:
        """Return the network's output for an H×W×C `latent`, which is padded to a multiple of the network's stride."""
        height, width = latent.shape[:2]
        stride = 2 ** (len(self.network.down_blocks) - 1)
        padded_latent = np.pad(latent, [(0, -height % stride), (0, -width % stride), (0, 0)], mode="symmetric")
        batch = torch.from_numpy(padded_latent.astype(np.float32))[None].permute(0, 3, 1, 2).to(self.network.device)
        with use_mixed_precision(batch.device):
            output = self.network(batch, timestep).sample
        velocity = output[0].permute(1, 2, 0).float().cpu().numpy()
        return velocity[:height, :width]
