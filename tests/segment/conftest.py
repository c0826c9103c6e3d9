import pytest
import torch

from scratchforge.segment import Segmenter, TrainSettings


@pytest.fixture(scope="session")
def make_threshold_segmenter():
    """Return a factory of segmenters with a closed form: the probability is sigmoid((intensity - 176) / 12)."""

    def make_segmenter(bit_depth=8, **settings):
        layer = torch.nn.Conv2d(1, 1, 1)
        layer.load_state_dict({"weight": torch.full((1, 1, 1, 1), 4.0), "bias": torch.tensor([-4.0])})
        return Segmenter(layer, TrainSettings(patch_px=64, **settings), 1, 0.5, [], bit_depth=bit_depth)

    return make_segmenter
