"""Compare the time per labelled 256 px image and the texture fidelity with unmodified 50-step fp32 diffusers loops.

    python -m benchmarks.synth_speed MODEL CLEAN HELD_OUT

HELD_OUT holds photographs on which MODEL was not trained; if they are labelled, only their clean areas are used.
Every variant uses all cores, and a GPU if there is one. The times exclude loading, and those of the baselines also
exclude drawing masks and writing files.
"""

import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from diffusers import DDIMScheduler, DDPMScheduler, UNet2DModel

from scratchforge import synth
from scratchforge.data import open_dataset
from scratchforge.data.dataset import open_backgrounds
from scratchforge.data.images import to_greyscale
from scratchforge.measure.texture import Texture
from scratchforge.synth.backgrounds import BackgroundSampler
from scratchforge.synth.diffusion.scheduler import DenormalizingDDPMScheduler
from scratchforge.synth.diffusion.storage import read_trained_manifest

SIDE_PX = 256
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BASELINE_STEP_COUNT = 50
BASELINE_BATCH_COUNT = 4
BASELINE_BATCH_SIZE = 32 if DEVICE == "cuda" else 2
SAMPLE_COUNT = 400 if DEVICE == "cuda" else 80
WARMUP_SAMPLE_COUNT = 3
REFERENCE_CROP_COUNT = 100


class TimingResult(NamedTuple):
    seconds_per_image: float
    grey_images: list[np.ndarray]


@torch.inference_mode()
def time_baseline_loop(model_directory: Path, scheduler_type: type[DDPMScheduler | DDIMScheduler]) -> TimingResult:
    """Sample defect-free images from the model's network with a diffusers scheduler."""
    manifest = read_trained_manifest(model_directory)
    network = UNet2DModel.from_pretrained(model_directory / "unet").eval().to(DEVICE)
    scheduler = scheduler_type.from_config(DenormalizingDDPMScheduler().config, timestep_spacing="trailing")
    scheduler.set_timesteps(BASELINE_STEP_COUNT)
    torch.manual_seed(0)
    batch_shape = (BASELINE_BATCH_SIZE, manifest.channels, SIDE_PX, SIDE_PX)
    network(torch.randn(batch_shape, device=DEVICE), 0)  # The warm-up call is not timed.

    images = []
    start_time = time.perf_counter()
    for _ in range(BASELINE_BATCH_COUNT):
        latents = torch.randn(batch_shape, device=DEVICE)
        for timestep in scheduler.timesteps:
            latents = scheduler.step(network(latents, timestep).sample, timestep, latents).prev_sample
        intensities = (manifest.offset + manifest.scale * latents).mean(dim=1)
        images += list(intensities.clamp(0, 255).round().cpu().numpy())
    return TimingResult((time.perf_counter() - start_time) / len(images), images)


def time_generation(model_directory: Path, backgrounds: Path | None = None) -> TimingResult:
    """Run `synth.generate`, and return the mean interval between its image writes and the greyscale images."""
    with tempfile.TemporaryDirectory() as directory:
        synth.generate(model_directory, out=directory, count=SAMPLE_COUNT, size=SIDE_PX, backgrounds=backgrounds)
        items = open_dataset(directory).items
        write_times = np.sort([item.image.stat().st_mtime for item in items])[WARMUP_SAMPLE_COUNT:]
        return TimingResult(np.diff(write_times).mean(), [to_greyscale(item.load().image) for item in items])


def measure_reference_texture(directory: Path) -> Texture:
    sampler = BackgroundSampler(open_backgrounds(directory).items, (SIDE_PX, SIDE_PX))
    rng = np.random.default_rng(0)
    return Texture.from_images([to_greyscale(sampler.sample_crop(rng)) for _ in range(REFERENCE_CROP_COUNT)])


def run_benchmark(model_directory: Path, clean_directory: Path, held_out_directory: Path) -> None:
    reference_texture = measure_reference_texture(held_out_directory)
    results = {
        "baseline DDPM": time_baseline_loop(model_directory, DDPMScheduler),
        "baseline DDIM": time_baseline_loop(model_directory, DDIMScheduler),
    }
    baseline_seconds = min(result.seconds_per_image for result in results.values())
    results["sampled surfaces"] = time_generation(model_directory)
    results["photographs"] = time_generation(model_directory, clean_directory)
    for name, (seconds, images) in results.items():
        texture = Texture.from_images(images)
        print(
            f"{name}: {seconds:.3f} s per image, {baseline_seconds / seconds:.1f}×; "
            f"histogram {texture.compute_histogram_distance(reference_texture):.1f}, "
            f"spectrum {texture.compute_spectrum_distance(reference_texture):.2f} dB"
        )


if __name__ == "__main__":
    run_benchmark(*map(Path, sys.argv[1:]))
