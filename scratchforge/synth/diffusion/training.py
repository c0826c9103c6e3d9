"""`synth train`: train a DDPM of the defect-free surface. torch is imported only after the inputs are validated."""

import hashlib
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from scratchforge.data.dataset import open_backgrounds
from scratchforge.data.images import encode_image, quantise_image
from scratchforge.data.leaks import list_source_signatures
from scratchforge.data.visualization import make_image_grid
from scratchforge.runtime.files import PathLike, write_bytes
from scratchforge.runtime.log import logger
from scratchforge.runtime.manifest import require_same_settings
from scratchforge.runtime.outputs import lock_output_directory
from scratchforge.runtime.rng import RandomStream, create_rng
from scratchforge.synth.backgrounds import BackgroundSampler
from scratchforge.synth.config import DiffusionSettings, NetworkName
from scratchforge.synth.diffusion.sampling import sample_surface
from scratchforge.synth.diffusion.storage import (
    CHECKPOINT_FILENAME,
    DiffusionManifest,
    TrainedDiffusionManifest,
    TrainingSummary,
    read_trained_manifest,
)
from scratchforge.training.curves import save_training_curves

if TYPE_CHECKING:
    from scratchforge.synth.diffusion.model import DiffusionModel

_DATA_HASH_LENGTH = 16
_GRID_SAMPLE_SHAPE = (128, 128)
_GRID_SAMPLE_COUNT = 12
_GRID_COLUMN_COUNT = 6


@dataclass(frozen=True)
class DiffusionResult:
    out: Path
    steps: int
    seconds: float  # Includes the time of the runs that this one resumed.
    device: str


def train(
    clean: PathLike,
    *,
    out: PathLike,
    steps: int | None = None,
    minutes: float | None = None,
    network: NetworkName | None = None,
    patch_px: int | None = None,
    batch: int | None = None,
    seed: int | None = None,
    bit_depth: int | None = None,
    device: str = "auto",
) -> DiffusionResult:
    """Train a diffusion model of a surface, or resume its training. None selects an argument's default.

    Args:
        clean: Defect-free images, or a labelled dataset, whose labelled areas are excluded.
        out: Output directory.
        steps: Budget in optimiser steps. Mutually exclusive with `minutes`.
        minutes: Budget in minutes; 3 by default.
        network: small (the default), or paper for about 50M parameters.
        patch_px: Side of the training patches, a multiple of 32; 32 by default.
        batch: Number of patches per batch; 16 by default.
        seed: Random seed; 0 by default.
        bit_depth: Significant bits in 16-bit image files. By default it is inferred.
        device: auto, cpu or gpu.

    Returns:
        The step count and the duration. If `out` is already trained, they are the stored values.

    Raises:
        InputError: An argument or an image is invalid, or `out` contains unrelated files or different settings.
        RunError: The training diverged, or a file cannot be written.
    """
    start_time = time.monotonic()
    output_directory = Path(out)
    settings = DiffusionSettings.parse(
        {
            "steps": steps,
            "minutes": minutes,
            "network": network,
            "patch_px": patch_px,
            "batch": batch,
            "seed": seed,
            "bit_depth": bit_depth,
        }
    )
    dataset = open_backgrounds(Path(clean), bit_depth=settings.bit_depth)
    backgrounds = BackgroundSampler(dataset.items, (settings.patch_px, settings.patch_px))
    data_hash = hashlib.sha256(repr(backgrounds.image_hashes).encode()).hexdigest()[:_DATA_HASH_LENGTH]
    signatures = sorted({*backgrounds.signatures, *list_source_signatures(backgrounds.items, [dataset])})
    manifest = DiffusionManifest(
        channels=backgrounds.channel_count, settings=settings, data=data_hash, signatures=tuple(signatures)
    )

    with lock_output_directory(output_directory, DiffusionManifest.exists_in):
        if _is_already_trained(output_directory, manifest):
            logger.info(f"{output_directory} is already trained")
        else:
            _train_and_save_model(backgrounds, manifest, output_directory, device, start_time)
        summary = read_trained_manifest(output_directory).training
    return DiffusionResult(output_directory, summary.steps, summary.seconds, summary.device)


def _is_already_trained(directory: Path, requested_manifest: DiffusionManifest) -> bool:
    """Return whether `directory` contains a trained model. Raise InputError if it differs from `requested_manifest`."""
    if not DiffusionManifest.exists_in(directory):
        return False
    stored_manifest = DiffusionManifest.read(directory)
    requested_fields = {
        "channels": requested_manifest.channels,
        "settings": requested_manifest.settings,
        "data": requested_manifest.data,
    }
    require_same_settings(directory, stored_manifest, requested_fields)
    return stored_manifest.training is not None


def _train_and_save_model(
    backgrounds: BackgroundSampler, manifest: DiffusionManifest, output_directory: Path, device: str, start_time: float
) -> None:
    """Train the model and write its files. The final manifest is written last, and marks the training as finished."""
    from scratchforge.synth.diffusion.optimization import optimize_model
    from scratchforge.training.devices import select_device

    torch_device = select_device(device)
    manifest.write(output_directory)
    checkpoint_path = output_directory / CHECKPOINT_FILENAME
    model, loop = optimize_model(backgrounds, manifest.settings, checkpoint_path, torch_device)
    save_training_curves(output_directory / "curves.png", loop.log["loss"])
    _write_sample_grid(model, output_directory / "samples.png", manifest.settings.seed)
    model.save(output_directory)

    seconds = round(loop.previous_runs_s + time.monotonic() - start_time, 1)
    TrainedDiffusionManifest(
        channels=manifest.channels,
        settings=manifest.settings,
        data=manifest.data,
        training=TrainingSummary(steps=loop.step, seconds=seconds, device=model.device_description),
        trained_on=backgrounds.image_hashes,
        signatures=manifest.signatures,
        offset=model.offset,
        scale=model.scale,
    ).write(output_directory)
    checkpoint_path.unlink(missing_ok=True)


def _write_sample_grid(model: "DiffusionModel", path: Path, seed: int) -> None:
    rng = create_rng(seed, 0, RandomStream.SAMPLE_GRID)
    images = []
    for _ in range(_GRID_SAMPLE_COUNT):
        texture = model.prior.sample_texture(rng, _GRID_SAMPLE_SHAPE)
        images.append(quantise_image(sample_surface(model, texture, _GRID_SAMPLE_SHAPE, rng)))
    write_bytes(path, encode_image(make_image_grid(images, _GRID_COLUMN_COUNT)))
