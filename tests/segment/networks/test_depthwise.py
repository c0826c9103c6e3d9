import copy

import pytest
import torch
from torch import nn

from scratchforge.segment.networks.depthwise import optimize_depthwise_convs


@pytest.mark.parametrize(("kernel_size", "stride"), [(3, 2), (5, 1), (5, 2), (7, 3)])
@pytest.mark.parametrize("shape", [(12, 16), (13, 9)])
def test_gradients_match_torch(kernel_size, stride, shape):
    torch.manual_seed(0)
    reference_layer = nn.Conv2d(6, 6, kernel_size, stride, kernel_size // 2, groups=6, bias=False)
    optimized_layer = optimize_depthwise_convs(copy.deepcopy(reference_layer))
    assert type(optimized_layer) is not nn.Conv2d
    features = torch.randn(2, 6, *shape, requires_grad=True)
    expected, actual = (
        torch.autograd.grad(layer(features).square().sum(), (features, layer.weight))
        for layer in (reference_layer, optimized_layer)
    )
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-3)
