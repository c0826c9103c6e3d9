"""The `unet++` network."""

import segmentation_models_pytorch as smp
import torch
from torch import Tensor, nn

from scratchforge.segment.networks.pretrained import get_timm_options

_FULL_LEVEL = 4


class NestedUnet(nn.Module):
    """smp's U-Net++ with deep supervision: each nested U-Net has a head, so levels 1 to 3 predict independently."""

    def __init__(self, encoder: str, channels: int, pretrained: bool) -> None:
        super().__init__()
        # The attribute names are keys of stored weights.
        self.whole = smp.UnetPlusPlus(
            f"tu-{encoder}",
            encoder_weights=pretrained or None,
            in_channels=channels,
            **get_timm_options(encoder, pretrained),
        )
        head_channels = self.whole.encoder.out_channels[1]
        self.heads = nn.ModuleList(
            nn.Sequential(nn.Conv2d(head_channels, 4, 3, padding=1), nn.PixelShuffle(2)) for _ in range(_FULL_LEVEL - 1)
        )
        self.level = _FULL_LEVEL

    def prune(self, level: int) -> None:
        """Predict with the nested U-Net of `level`, from 1 to 3, and delete the encoder stages below it."""
        self.level = level
        encoder = self.whole.encoder.model
        last_stage = encoder.feature_info.get_dicts()[level]
        if "stage" in last_stage:
            encoder.blocks = encoder.blocks[: last_stage["stage"]]

    def forward(self, images: Tensor) -> Tensor | list[Tensor]:
        """Return the logits of `images`. In training mode, return the logits of levels 4, 1, 2 and 3 as a list."""
        # rows[r] holds the nodes at 1/2^(r+1) of the input size, starting with the encoder's features.
        rows = [[features] for features in self.whole.encoder(images)[1:]]
        blocks = self.whole.decoder.blocks
        for level in range(1, self.level + 1):
            for row in reversed(range(level)):
                block = blocks[f"x_{_FULL_LEVEL - level}_{_FULL_LEVEL - 1 - row}"]
                skip = torch.cat(rows[row][::-1], dim=1)
                rows[row].append(block(rows[row + 1][-1], skip))
        top_row = rows[0]
        if self.level < _FULL_LEVEL:
            return self.heads[self.level - 1](top_row[-1])
        logits = self.whole.segmentation_head(blocks[f"x_0_{_FULL_LEVEL}"](top_row[-1]))
        if not self.training:
            return logits
        auxiliary_logits = [head(node) for head, node in zip(self.heads, top_row[1:_FULL_LEVEL], strict=True)]
        return [logits, *auxiliary_logits]
