"""The `segnet` network."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F

from scratchforge.segment.networks.layers import build_conv_block, upsample_2x

_VGG16_WIDTHS = (64, 128, 256, 512, 512)
_VGG16_DEPTHS = (2, 2, 3, 3, 3)


def _build_conv_stack(channel_counts: list[int]) -> nn.Sequential:
    return nn.Sequential(*(build_conv_block(*channel_pair) for channel_pair in pairwise(channel_counts)))


class SegNet(nn.Module):
    """A VGG-16 encoder and a mirrored decoder, which unpools to the positions of the encoder's maxima."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        stages = list(zip((channels, *_VGG16_WIDTHS[:-1]), _VGG16_WIDTHS, _VGG16_DEPTHS, strict=True))
        output_width = _VGG16_WIDTHS[0]
        # The attribute names are keys of stored weights.
        self.down = nn.ModuleList(
            _build_conv_stack([in_channels] + [width] * depth) for in_channels, width, depth in stages
        )
        self.up = nn.ModuleList(
            _build_conv_stack([width] * depth + [max(in_channels, output_width)])
            for in_channels, width, depth in reversed(stages)
        )
        self.head = nn.Conv2d(output_width, 1, 3, padding=1)

    def forward(self, images: Tensor) -> Tensor:
        features = images
        maximum_masks = []  # Masks replace the pooling indices, which cannot be exported to ONNX.
        for stage in self.down:
            activations = stage(features)
            features = F.max_pool2d(activations, 2)
            maximum_masks.append((activations == upsample_2x(features)) & (activations > 0))
        for stage in self.up:
            features = stage(upsample_2x(features) * maximum_masks.pop())
        return self.head(features)
