"""The `transcnn` and `transcnn-small` networks."""

from collections.abc import Sequence
from itertools import pairwise

import timm
import torch
from torch import Tensor, nn

from scratchforge.segment.networks.layers import INPUT_MEAN, INPUT_STD, build_conv_block, upsample_2x
from scratchforge.segment.networks.pretrained import get_timm_options

_HEAD_WIDTH = 16


@torch.no_grad()
def _fold_input_normalization(convolution: nn.Conv2d, mean: Sequence[float], std: Sequence[float]) -> None:
    """Adapt a pretrained first layer to inputs normalised by INPUT_MEAN and INPUT_STD.

    A ViT has no batch normalisation that compensates for a change of input scale.

    Args:
        convolution: The patch embedding, which is modified in place.
        mean: The per-channel mean of the pretraining data, for intensities from 0 to 1.
        std: The per-channel standard deviation of the pretraining data.
    """
    pretrained_mean = 255 * torch.tensor(mean).view(-1, 1, 1)
    pretrained_std = 255 * torch.tensor(std).view(-1, 1, 1)
    scale = INPUT_STD / pretrained_std
    offset = (INPUT_MEAN - pretrained_mean) / pretrained_std
    if convolution.in_channels != len(mean):  # timm has summed the weights over the colour channels.
        scale, offset = scale.mean(), offset.mean()
    if convolution.bias is not None:
        convolution.bias += (convolution.weight * offset).sum(dim=(1, 2, 3))
    convolution.weight *= scale


class TransCNN(nn.Module):
    """SCRS section 2.2: a ViT whose tokens at four depths feed a convolutional decoder.

    Args:
        encoder: The timm name of a ViT with 16 px patches.
        channels: The number of input channels.
        pretrained: Whether to load the encoder's pretrained weights.
        blocks: The indices of the transformer blocks whose tokens are decoded.
        widths: The decoder's channel counts, from the coarsest level to the finest.
    """

    def __init__(
        self, encoder: str, channels: int, pretrained: bool, blocks: tuple[int, ...], widths: tuple[int, ...]
    ) -> None:
        super().__init__()
        # The attribute names are keys of stored weights.
        self.encoder = timm.create_model(
            encoder,
            pretrained,
            features_only=True,
            in_chans=channels,
            out_indices=blocks,
            dynamic_img_size=True,
            **get_timm_options(encoder, pretrained),
        )
        if pretrained:
            config = self.encoder.model.pretrained_cfg
            first_layer = self.encoder.model.get_submodule(config["first_conv"])
            _fold_input_normalization(first_layer, config["mean"], config["std"])
        token_channels = self.encoder.feature_info.channels()[0]
        # Tokens of shallower blocks are concatenated at finer levels, after upsampling by a pixel shuffle.
        self.unfold = nn.ModuleList(
            nn.Sequential(nn.Conv2d(token_channels, width * 4**level, 1), nn.PixelShuffle(2**level))
            for level, width in enumerate(widths)
        )
        self.decode = nn.ModuleList(
            nn.Sequential(build_conv_block(previous_width + width, width), build_conv_block(width, width))
            for previous_width, width in pairwise((0, *widths))
        )
        self.head = nn.Sequential(
            build_conv_block(widths[-1] + channels, _HEAD_WIDTH), nn.Conv2d(_HEAD_WIDTH, 1, 3, padding=1)
        )

    def forward(self, images: Tensor) -> Tensor:
        coarser_features: list[Tensor] = []  # The list is empty at the first level.
        for tokens, unfold, decode in zip(self.encoder(images)[::-1], self.unfold, self.decode, strict=True):
            features = decode(torch.cat([*coarser_features, unfold(tokens)], dim=1))
            coarser_features = [upsample_2x(features)]
        return self.head(torch.cat([*coarser_features, images], dim=1))
