"""smp's U-Net decoder blocks, with the same weights and outputs but fewer multiplications.

The originals upsample by 2 and then convolve, so they multiply each value four times. Nearest-neighbour upsampling is
zero insertion followed by a 2×2 box filter, and that filter commutes with the convolution.
"""

from segmentation_models_pytorch.decoders.unet.decoder import UnetDecoderBlock
from segmentation_models_pytorch.decoders.unetplusplus.decoder import DecoderBlock
from torch import Tensor, nn
from torch.nn import functional as F


def _decode_features(block: UnetDecoderBlock | DecoderBlock, features: Tensor, skip: Tensor | None) -> Tensor:
    convolution, normalization, activation = block.conv1
    feature_weight, skip_weight = convolution.weight.tensor_split([features.shape[1]], dim=1)
    transposed_weight = feature_weight.flip(2, 3).transpose(0, 1)
    upsampled_features = F.conv_transpose2d(features, transposed_weight, stride=2)
    channel_count = upsampled_features.shape[1]
    box_filter = upsampled_features.new_ones(channel_count, 1, 2, 2)
    output = F.conv2d(upsampled_features, box_filter, groups=channel_count)
    if skip is not None:
        output += F.conv2d(skip, skip_weight, padding=1)
    return block.conv2(activation(normalization(output)))


class _FusedUnetBlock(UnetDecoderBlock):
    def forward(self, features: Tensor, *_target_size: int, skip_connection: Tensor | None = None) -> Tensor:
        return _decode_features(self, features, skip_connection)


class _FusedNestedUnetBlock(DecoderBlock):
    def forward(self, features: Tensor, skip: Tensor | None = None) -> Tensor:
        return _decode_features(self, features, skip)


_FUSED_BLOCK_TYPES: dict[type, type[nn.Module]] = {
    UnetDecoderBlock: _FusedUnetBlock,
    DecoderBlock: _FusedNestedUnetBlock,
}


def fuse_decoder_upsampling(network: nn.Module) -> nn.Module:
    """Replace the class of each U-Net decoder block in place, and return `network`. Weights are unchanged."""
    for block in network.modules():
        if type(block) in _FUSED_BLOCK_TYPES and block.conv1 is not None:
            block.__class__ = _FUSED_BLOCK_TYPES[type(block)]
    return network
