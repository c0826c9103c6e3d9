"""The `unet-lite` network."""

from itertools import pairwise

import timm
from torch import Tensor, nn
from torch.nn import functional as F

from scratchforge.segment.networks.layers import build_conv_block, upsample_2x
from scratchforge.segment.networks.pretrained import get_timm_options

_WIDTHS = (16, 24, 48, 96)  # The decoder's channel counts, from 1/2 of the input size down to 1/16.
_NOISE_FLOOR = 0.1  # An 8-bit intensity of about 5. It limits noise amplification on a uniform surface.
_CELL_PX = 16
_MEAN_WINDOW_CELLS = 7
_VARIANCE_WINDOW_CELLS = 13
_LOGIT_GAIN = 3  # With the offset of 1, the initial logits are negative. The gain speeds up convergence.


def _compute_local_mean(images: Tensor, window_cells: int) -> Tensor:
    cell_means = F.avg_pool2d(images, _CELL_PX)
    window_means = F.avg_pool2d(cell_means, window_cells, 1, window_cells // 2, count_include_pad=False)
    return F.interpolate(window_means, scale_factor=float(_CELL_PX), mode="bilinear")


def _normalize_local_contrast(images: Tensor) -> Tensor:
    """Subtract the mean of the surrounding 112 px, and divide by the standard deviation of the surrounding 208 px."""
    centred_images = images - _compute_local_mean(images, _MEAN_WINDOW_CELLS)
    variance = _compute_local_mean(centred_images.square().mean(1, keepdim=True), _VARIANCE_WINDOW_CELLS)
    return centred_images * (variance + _NOISE_FLOOR**2).rsqrt()


class LiteUnet(nn.Module):
    """A thin U-Net with no level below 1/16 and no convolution at full resolution.

    Skip connections are added rather than concatenated, and the head upsamples by 2 with a pixel shuffle. The
    input is local contrast rather than intensity, which generalises better from few photographs to other specimens.
    """

    def __init__(self, encoder: str, channels: int, pretrained: bool) -> None:
        super().__init__()
        self.encoder = timm.create_model(
            encoder,
            pretrained,
            features_only=True,
            in_chans=channels,
            out_indices=range(len(_WIDTHS)),
            **get_timm_options(encoder, pretrained),
        )
        stages = self.encoder.feature_info.get_dicts()
        stage_channels = [stage["num_chs"] for stage in stages]
        if "stage" in stages[-1]:  # timm would otherwise execute the unused last blocks of mobile networks.
            self.encoder.blocks = self.encoder.blocks[: stages[-1]["stage"]]
        self.skips = nn.ModuleList(
            build_conv_block(channel_count, width, 1)
            for channel_count, width in zip(stage_channels, _WIDTHS, strict=True)
        )
        self.narrow = nn.ModuleList(
            build_conv_block(deep_width, shallow_width, 1) for shallow_width, deep_width in pairwise(_WIDTHS)
        )
        self.blend = nn.ModuleList(build_conv_block(width, width) for width in _WIDTHS[:-1])
        self.head = nn.Sequential(nn.Conv2d(_WIDTHS[0], 4, 3, padding=1), nn.PixelShuffle(2))

    def forward(self, images: Tensor) -> Tensor:
        encoder_features = self.encoder(_normalize_local_contrast(images))
        skips = [skip(features) for skip, features in zip(self.skips, encoder_features, strict=True)]
        features = skips.pop()
        for projection_block, fusion_block in zip(self.narrow[::-1], self.blend[::-1], strict=True):
            features = fusion_block(skips.pop() + upsample_2x(projection_block(features)))
        return _LOGIT_GAIN * (self.head(features) - 1)
