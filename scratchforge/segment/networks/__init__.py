"""The registry of segmentation networks. Each maps N×C×H×W normalised images to N×1×H×W logits."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice

import segmentation_models_pytorch as smp
from torch import nn

from scratchforge.runtime.errors import InputError, RunError
from scratchforge.segment.networks.depthwise import optimize_depthwise_convs
from scratchforge.segment.networks.lite_unet import LiteUnet
from scratchforge.segment.networks.nested_unet import NestedUnet
from scratchforge.segment.networks.pretrained import create_download_error, get_timm_options
from scratchforge.segment.networks.segnet import SegNet
from scratchforge.segment.networks.transcnn import TransCNN
from scratchforge.segment.networks.upsampling import fuse_decoder_upsampling

STRIDE_PX = 32  # The sides of every network's input must be multiples of this.


@dataclass(frozen=True)
class NetworkSpec:
    build: Callable[[str, int, bool], nn.Module]  # Takes the encoder name, the channel count and `pretrained`.
    encoder: str  # The default encoder.
    learning_rate: float
    # Attention and global pooling make the output depend on the input size, so such a network predicts on tiles of
    # the size of its training patches.
    requires_fixed_tiles: bool = False
    mirrors: int = 1  # The default number of flips in test-time augmentation.


def _build_smp_network(
    network_type: Callable[..., nn.Module], encoder: str, channels: int, pretrained: bool
) -> nn.Module:
    if encoder.startswith("mit_"):  # smp implements these encoders and caches their weights at a pinned revision.
        return network_type(encoder, encoder_weights="imagenet" if pretrained else None, in_channels=channels)
    timm_options = get_timm_options(encoder, pretrained)
    return network_type(f"tu-{encoder}", encoder_weights=pretrained or None, in_channels=channels, **timm_options)


def _build_segnet(encoder: str, channels: int, pretrained: bool) -> nn.Module:
    return SegNet(channels)  # SegNet has no separate encoder and no pretrained weights.


NETWORKS = {
    "unet-lite": NetworkSpec(LiteUnet, "mobilenetv3_large_100", 3e-3, mirrors=2),
    "unet": NetworkSpec(partial(_build_smp_network, smp.Unet), "resnet18", 1e-3),
    "unet++": NetworkSpec(NestedUnet, "efficientnet_b0", 2e-3, requires_fixed_tiles=True),
    "fpn": NetworkSpec(partial(_build_smp_network, smp.FPN), "resnet18", 1e-3, requires_fixed_tiles=True),
    "deeplabv3": NetworkSpec(partial(_build_smp_network, smp.DeepLabV3), "resnet18", 1e-3, requires_fixed_tiles=True),
    "segformer": NetworkSpec(partial(_build_smp_network, smp.Segformer), "mit_b0", 5e-4, requires_fixed_tiles=True),
    "segnet": NetworkSpec(_build_segnet, "", 1e-3),
    "transcnn": NetworkSpec(
        partial(TransCNN, blocks=(1, 3, 5, 7), widths=(256, 128, 64, 16)),
        "vit_base_patch16_224",
        2e-4,
        requires_fixed_tiles=True,
    ),
    "transcnn-small": NetworkSpec(
        partial(TransCNN, blocks=(0, 1, 3, 5), widths=(96, 48, 24, 16)),
        "vit_tiny_patch16_224",
        1e-3,
        requires_fixed_tiles=True,
    ),
}


def get_ensemble_members(network: nn.Module) -> list[nn.Module]:
    """Return the members of `network` if it is an ensemble, and otherwise `[network]`."""
    return list(network) if isinstance(network, nn.ModuleList) else [network]


@contextmanager
def _suppress_timm_warnings() -> Iterator[None]:
    """Suppress timm's warning that the pretrained classifier's weights are unused."""
    timm_logger = logging.getLogger("timm.models._builder")
    previous_level = timm_logger.level
    timm_logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        timm_logger.setLevel(previous_level)


def build_network(name: str, encoder: str | None, channels: int, pretrained: bool, members: int = 1) -> nn.Module:
    """Build a network, or an ensemble of independently initialised ones.

    Args:
        name: A key of `NETWORKS`.
        encoder: A timm name, or None for the network's default. Ensemble members cycle through a comma-separated list.
        channels: The number of input channels, 1 or 3.
        pretrained: Whether to load the encoder's ImageNet weights.
        members: The ensemble size.

    Returns:
        The network, or an `nn.ModuleList` if `members` is above 1.

    Raises:
        InputError: The encoder is unknown or incompatible with the network.
        RunError: The pretrained weights are not cached and cannot be downloaded.
    """
    if members > 1:
        member_encoders = islice(cycle((encoder or "").split(",")), members)
        return nn.ModuleList(
            build_network(name, member_encoder.strip(), channels, pretrained) for member_encoder in member_encoders
        )
    encoder = encoder or NETWORKS[name].encoder
    try:
        with _suppress_timm_warnings():
            network = NETWORKS[name].build(encoder, channels, pretrained)
    except RunError:
        raise
    except OSError as error:
        raise create_download_error(encoder, error) from error
    except (RuntimeError, KeyError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"encoder: {name} cannot be built on {encoder!r}: {error}") from error
    return fuse_decoder_upsampling(optimize_depthwise_convs(network))
