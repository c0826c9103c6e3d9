"""Layers and constants that the networks share."""

from torch import Tensor, nn
from torch.nn import functional as F

# Every network takes (8-bit intensity − INPUT_MEAN) / INPUT_STD.
INPUT_MEAN = 128
INPUT_STD = 48


def build_conv_block(in_channels: int, out_channels: int, kernel_size: int = 3) -> nn.Sequential:
    """Return a size-preserving convolution with batch normalisation and ReLU."""
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


def upsample_2x(features: Tensor) -> Tensor:
    """Double the height and width by nearest-neighbour interpolation."""
    return F.interpolate(features, scale_factor=2.0)
