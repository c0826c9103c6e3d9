"""A trained segmenter: loading, saving, and prediction with blended tiles."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

import cv2
import numpy as np
import torch
from pydantic import BaseModel, Field
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from scratchforge.data.bit_depth import MIN_BIT_DEPTH, choose_bit_depth
from scratchforge.data.images import round_to_12_or_16_bits, to_float_image
from scratchforge.data.types import DatasetItem
from scratchforge.runtime.errors import InputError
from scratchforge.runtime.files import PathLike, write_bytes
from scratchforge.runtime.manifest import Manifest
from scratchforge.segment.config import TrainSettings
from scratchforge.segment.networks import NETWORKS, build_network, get_ensemble_members
from scratchforge.segment.networks.layers import INPUT_MEAN, INPUT_STD
from scratchforge.segment.networks.nested_unet import NestedUnet
from scratchforge.segment.postprocessing import remove_small_components
from scratchforge.segment.tiling import compute_tile_overlap, compute_tile_positions, compute_tile_weights
from scratchforge.training.devices import select_device, use_mixed_precision
from scratchforge.training.loop import serialize_weights

FORMAT_VERSION = 1
CONFIG_FILENAME, WEIGHTS_FILENAME = "config.json", "model.safetensors"
BASE_MODEL_NAME = "base"
BASE_MODEL_DIRECTORY = Path(__file__).parent / BASE_MODEL_NAME
_FLIP_AXES = ((), (1, 2), (1,), (2,))  # Axes of an N×H×W batch, in the order of test-time augmentation.
_MAX_BATCH_PIXELS = {"cpu": 1 << 18, "cuda": 1 << 23}
_PRUNE_LEVELS = (1, 2, 3)
_TRAINED_FIELDS = ("threshold", "speck_px", "trained_on", "bit_depth", "signatures")


class TrainingSummary(BaseModel):
    steps: int
    seconds: float
    held_out_iou: float | None = None
    device: str


class SegmenterManifest(Manifest):
    """A model's config.json. The fields are those of `Segmenter`; `threshold` is None until training has finished."""

    FILENAME: ClassVar[str] = CONFIG_FILENAME
    KIND: ClassVar[str] = "segmenter"
    FORMAT_VERSION: ClassVar[int] = FORMAT_VERSION

    channels: Literal[1, 3]
    settings: TrainSettings
    data: str | None = None  # Hash of the training data.
    init: str | None = None  # Hash of the initial model's weights; None for a new network.
    training: TrainingSummary | None = None
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    speck_px: Annotated[int, Field(ge=0)] = 0
    bit_depth: Literal[8, 10, 12, 14, 16] | None = None
    trained_on: list[str] = Field(default_factory=list)
    signatures: list[str] = Field(default_factory=list)


def resolve_model_directory(model: PathLike) -> Path:
    """Return the directory of a model argument.

    Args:
        model: A model directory, or "base" for the model shipped in the package. A directory `./base` that holds
            a config.json takes precedence over the shipped model.

    Returns:
        The directory. Its existence is not checked.
    """
    directory = Path(model)
    if str(model) == BASE_MODEL_NAME and not (directory / CONFIG_FILENAME).is_file():
        return BASE_MODEL_DIRECTORY
    return directory


def compute_probabilities(network: nn.Module, images: torch.Tensor, mirrors: int) -> torch.Tensor:
    """Average the predictions of a network's ensemble members over flips of a batch.

    Args:
        network: One network or an ensemble.
        images: N×H×W×C intensities from 0 to 255.
        mirrors: The number of flips that each member predicts on, the identity included.

    Returns:
        N×H×W float32 probabilities.
    """
    # Successive members use different flips, which decorrelates their errors without additional forward passes.
    flips = itertools.cycle(_FLIP_AXES)
    logits = []
    for member in get_ensemble_members(network):
        for axes in itertools.islice(flips, mirrors):
            flipped_logits = member(normalize_batch(images.flip(axes)))[:, 0]
            logits.append(flipped_logits.flip(axes))
    return torch.stack(logits).float().sigmoid().mean(0)


def normalize_batch(images: torch.Tensor) -> torch.Tensor:
    """Convert N×H×W×C intensities from 0 to 255 to the networks' input: N×C×H×W, in channels-last memory format."""
    return ((images - INPUT_MEAN) / INPUT_STD).permute(0, 3, 1, 2)


def move_to_device(network: nn.Module, device: torch.device) -> nn.Module:
    """Move `network` to `device`, in channels-last memory format."""
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


@dataclass
class Segmenter:
    """A network with the preprocessing and postprocessing that it was trained for.

    Attributes:
        network: One network, or an ensemble as a ModuleList.
        settings: The training settings, which include the preprocessing.
        channels: The input channel count, 1 or 3.
        threshold: Pixels with a higher probability are defects.
        trained_on: Hashes of the training images, for the leak check of `evaluate`.
        speck_px: Smaller components are kept only if their mean probability is high.
        bit_depth: The bit depth of the training photographs. None in a model of version 0.1.0, which did not store it.
        signatures: Descriptors of the training images, with which the leak check finds altered copies.
    """

    network: nn.Module
    settings: TrainSettings
    channels: int
    threshold: float
    trained_on: list[str]
    speck_px: int = 0
    bit_depth: int | None = MIN_BIT_DEPTH
    signatures: list[str] = field(default_factory=list)

    @classmethod
    def load(cls, model: PathLike, device: str = "auto", prune: int | None = None) -> Self:
        """Load a trained model for prediction.

        Args:
            model: A directory written by `train`, or "base".
            device: "auto", "cpu" or "gpu".
            prune: Run a U-Net++ only up to this level, 1 to 3.

        Returns:
            The segmenter, in evaluation mode.

        Raises:
            InputError: If the model is missing, corrupt or unfinished, or `prune` does not apply to it.
        """
        directory = resolve_model_directory(model)
        if not directory.is_dir():
            raise InputError(f"{directory}: no such directory")
        manifest = SegmenterManifest.read(directory)
        if manifest.threshold is None:
            raise InputError(f"{directory}: its training is not finished; run the same train command again")
        settings = manifest.settings
        network = build_network(settings.network, settings.encoder, manifest.channels, False, settings.members)
        _load_weights(network, directory / WEIGHTS_FILENAME)
        if prune is not None:
            _prune_network(network, prune)
        network = move_to_device(network, select_device(device)).eval()
        return cls(network, settings, manifest.channels, **{name: getattr(manifest, name) for name in _TRAINED_FIELDS})

    def save(self, directory: Path, config: Mapping[str, object]) -> None:
        """Write the weights, and a manifest that merges `config` with the model's fields, to `directory`."""
        model_fields = {name: getattr(self, name) for name in ("channels", "settings", *_TRAINED_FIELDS)}
        manifest = SegmenterManifest.model_validate({**config, **model_fields})
        write_bytes(directory / WEIGHTS_FILENAME, serialize_weights(self.network.state_dict()))
        manifest.write(directory)

    @property
    def fixed_tile_px(self) -> int | None:
        """The tile size that the network requires, or None if its output does not depend on the tile size."""
        return self.settings.patch_px if NETWORKS[self.settings.network].requires_fixed_tiles else None

    @property
    def mirrors(self) -> int:
        """The number of flips in test-time augmentation."""
        return self.settings.mirrors or NETWORKS[self.settings.network].mirrors

    def choose_bit_depth(self, items: Sequence[DatasetItem], requested: int | None = None) -> int:
        """Return the bit depth with which to read the 16-bit files among `items` for this model.

        Args:
            items: The images that will be predicted.
            requested: An explicit bit depth, which takes precedence.

        Returns:
            `requested` if it is set, then `self.bit_depth` if it exceeds 8, and otherwise the depth of `items`.

        Raises:
            InputError: If `requested` is not 8, 10, 12, 14 or 16.
        """
        bit_depth = choose_bit_depth(items, requested, stored=self.bit_depth)
        if self.bit_depth is None and requested is None:
            return round_to_12_or_16_bits(bit_depth)  # Matches the bit depth of the training images.
        return bit_depth

    def predict_mask(self, image: np.ndarray, threshold: float | None = None) -> np.ndarray:
        """Return the H×W bool defect mask of `image` at `threshold`, which defaults to `self.threshold`."""
        return self.postprocess_mask(self.predict_probabilities(image), threshold or self.threshold)

    def postprocess_mask(self, probabilities: np.ndarray, threshold: float) -> np.ndarray:
        """Threshold H×W probabilities, and remove low-confidence components smaller than `speck_px`."""
        return remove_small_components(probabilities, threshold, self.speck_px)

    def predict_probabilities(self, image: np.ndarray) -> np.ndarray:
        """Predict each pixel's defect probability.

        Args:
            image: H×W×1 or H×W×3 (RGB) of any size, in the full range of uint8 or uint16.

        Returns:
            H×W float32 probabilities, 0 outside the model's crop.
        """
        preprocessing = self.settings.preprocessing
        preprocessed_image = preprocessing.apply_to_image(image, self.channels)
        probabilities = self.predict_tiles(preprocessed_image, self.mirrors)
        return preprocessing.restore_geometry(probabilities, image.shape)

    @torch.inference_mode()
    def predict_tiles(self, image: np.ndarray, mirrors: int = 1) -> np.ndarray:
        """Return the H×W probabilities of a preprocessed image, blended from tiles and averaged over `mirrors`."""
        device = next(self.network.parameters()).device
        tile_height, row_weights = self._plan_tiles(image.shape[0])
        tile_width, column_weights = self._plan_tiles(image.shape[1])
        all_offsets = itertools.product(row_weights, column_weights)
        batch_size = max(1, _MAX_BATCH_PIXELS[device.type] // (tile_height * tile_width))
        blended_probabilities = np.zeros(image.shape[:2], np.float32)
        for offsets in itertools.batched(all_offsets, batch_size):  # noqa: B911 - Python 3.12 has no `strict`
            windows = [np.s_[top : top + tile_height, left : left + tile_width] for top, left in offsets]
            batch = np.stack([_pad_tile(image[window], tile_height, tile_width) for window in windows])
            with use_mixed_precision(device):
                probabilities = compute_probabilities(self.network, torch.from_numpy(batch).to(device), mirrors)
            for (top, left), window, tile in zip(offsets, windows, probabilities.cpu().numpy(), strict=True):
                height, width = blended_probabilities[window].shape
                blended_probabilities[window] += (
                    tile[:height, :width] * row_weights[top][:, None] * column_weights[left]
                )
        return blended_probabilities

    def _plan_tiles(self, length: int) -> tuple[int, dict[int, np.ndarray]]:
        """Return the tile size for an axis of `length` pixels, and each tile's blending weights by its offset."""
        tile_size, offsets = compute_tile_positions(length, self.fixed_tile_px)
        overlap = compute_tile_overlap(length, self.fixed_tile_px)
        weights = compute_tile_weights(length, tile_size, offsets, overlap)
        return tile_size, dict(zip(offsets, weights, strict=True))


def _pad_tile(tile: np.ndarray, height: int, width: int) -> np.ndarray:
    """Return `tile` as float32 intensities, reflected at its bottom and right to `height`×`width`."""
    bottom, right = height - tile.shape[0], width - tile.shape[1]
    return np.atleast_3d(cv2.copyMakeBorder(to_float_image(tile), 0, bottom, 0, right, cv2.BORDER_REFLECT))


def _load_weights(network: nn.Module, path: Path) -> None:
    try:
        network.load_state_dict(load_file(path))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise InputError(f"{path}: is missing, corrupt, or the weights of another network") from error
    # A comparison with NaN is always false, so a model with NaN weights would pass every product.
    if not all(tensor.sum().isfinite() for tensor in network.state_dict().values()):
        raise InputError(f"{path}: contains NaN or infinite weights; train the model again")


def _prune_network(network: nn.Module, level: int) -> None:
    for member in get_ensemble_members(network):
        if not isinstance(member, NestedUnet) or level not in _PRUNE_LEVELS:
            raise InputError(f"prune: requires a unet++ model and a level of 1, 2 or 3; got level {level}")
        member.prune(level)
