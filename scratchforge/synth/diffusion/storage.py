"""The files and the manifest of a diffusion model's directory. This module does not import torch."""

from pathlib import Path

from pydantic import BaseModel

from scratchforge.runtime.errors import InputError
from scratchforge.runtime.hashing import hash_files
from scratchforge.runtime.manifest import Manifest
from scratchforge.synth.config import DiffusionSettings

WEIGHTS_FILENAME = "unet/diffusion_pytorch_model.safetensors"
PRIOR_FILENAME = "prior.safetensors"
CHECKPOINT_FILENAME = "checkpoint.safetensors"


class TrainingSummary(BaseModel, frozen=True):
    steps: int
    seconds: float
    device: str


class DiffusionManifest(Manifest):
    """The manifest that is written when a training starts."""

    FILENAME = "scratchforge.json"
    KIND = "diffusion model"

    channels: int
    settings: DiffusionSettings
    data: str  # One hash of all training images.
    signatures: tuple[str, ...] = ()  # The signatures of the training images, for `data.leaks`.
    training: TrainingSummary | None = None  # None until the training has finished.


class TrainedDiffusionManifest(DiffusionManifest):
    """The manifest of a finished training. The network works on (intensity − `offset`) / `scale`."""

    training: TrainingSummary
    trained_on: list[str]  # The hash of each training image.
    offset: float
    scale: float


def read_trained_manifest(directory: Path) -> TrainedDiffusionManifest:
    """Read the manifest of a model, and check that its files exist.

    Args:
        directory: An output directory of `synth train`.

    Returns:
        The manifest.

    Raises:
        InputError: `directory` is not a diffusion model, its training is unfinished, or a file is missing.
    """
    if not directory.is_dir():
        raise InputError(f"{directory}: no such directory")
    if DiffusionManifest.read(directory).training is None:
        raise InputError(f"{directory}: its training is not finished; run the same synth train command again")
    for path in list_model_files(directory):
        if not path.exists():
            raise InputError(f"{path}: no such file")
    return TrainedDiffusionManifest.read(directory)


def list_model_files(directory: Path) -> list[Path]:
    """Return the files in `directory` that `DiffusionModel.load` reads."""
    return [directory / name for name in (DiffusionManifest.FILENAME, WEIGHTS_FILENAME, PRIOR_FILENAME)]


def hash_model(directory: Path) -> str:
    """Return a hash of the weights and the prior in `directory`."""
    return hash_files(directory / WEIGHTS_FILENAME, directory / PRIOR_FILENAME)
