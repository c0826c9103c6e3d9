import copy

import pytest
import segmentation_models_pytorch as smp
import torch

from scratchforge.segment.networks.upsampling import fuse_decoder_upsampling


@pytest.mark.parametrize("network_type", [smp.Unet, smp.UnetPlusPlus])
def test_outputs_and_gradients_match_smp(network_type):
    torch.manual_seed(0)
    reference_network = network_type("resnet18", encoder_weights=None, in_channels=1).double()
    fused_network = fuse_decoder_upsampling(copy.deepcopy(reference_network))
    assert {type(module) for module in fused_network.modules()} != {
        type(module) for module in reference_network.modules()
    }
    images = torch.randn(2, 1, 64, 96, dtype=torch.double)
    expected, actual = reference_network(images), fused_network(images)
    torch.testing.assert_close(actual, expected)
    expected_gradients = torch.autograd.grad(expected.square().mean(), list(reference_network.parameters()))
    actual_gradients = torch.autograd.grad(actual.square().mean(), list(fused_network.parameters()))
    torch.testing.assert_close(actual_gradients, expected_gradients)
