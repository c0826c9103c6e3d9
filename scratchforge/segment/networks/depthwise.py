"""A faster CPU backward pass for depthwise convolutions.

oneDNN uses its slow reference kernel for the input gradient of a strided one, and for the bf16 weight gradient of one
larger than 3×3. Five such layers take half of a MobileNetV3's training step.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.grad import conv2d_weight


class _DepthwiseConvFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, stride: int) -> Tensor:
        ctx.save_for_backward(features, weight)
        ctx.stride = stride
        return F.conv2d(features, weight, stride=stride, padding=weight.shape[-1] // 2, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, output_gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        features, weight = ctx.saved_tensors
        stride = ctx.stride
        padding = weight.shape[-1] // 2
        groups = len(weight)
        dilated_gradient = output_gradient
        if stride > 1:  # With zeros inserted, the input gradient is a convolution of stride 1.
            dilated_gradient = torch.zeros_like(features, dtype=output_gradient.dtype)
            dilated_gradient[:, :, ::stride, ::stride] = output_gradient
        flipped_weight = weight.flip(2, 3).to(output_gradient.dtype)
        input_gradient = F.conv2d(dilated_gradient, flipped_weight, padding=padding, groups=groups)
        dtype = torch.float32 if padding > 1 else output_gradient.dtype
        weight_gradient = conv2d_weight(
            features.to(dtype), weight.shape, output_gradient.to(dtype), stride=stride, padding=padding, groups=groups
        )
        return input_gradient, weight_gradient, None


class _DepthwiseConv2d(nn.Conv2d):
    def forward(self, features: Tensor) -> Tensor:
        if self.training and features.is_cpu:
            return _DepthwiseConvFunction.apply(features, self.weight, self.stride[0])
        return super().forward(features)


def _is_slow_depthwise_conv(layer: nn.Module) -> bool:
    """Return whether `layer` has a slow backward pass, and a form that `_DepthwiseConvFunction` supports."""
    if type(layer) is not nn.Conv2d or not layer.in_channels == layer.out_channels == layer.groups > 1:
        return False
    kernel_size, stride = layer.kernel_size[0], layer.stride[0]
    is_supported = (
        kernel_size % 2 == 1
        and layer.kernel_size == (kernel_size, kernel_size)
        and layer.stride == (stride, stride)
        and layer.padding == (kernel_size // 2, kernel_size // 2)
        and layer.padding_mode == "zeros"
        and layer.dilation == (1, 1)
        and layer.bias is None
    )
    return is_supported and (stride > 1 or kernel_size > 3)


def optimize_depthwise_convs(network: nn.Module) -> nn.Module:
    """Replace the class of each slow depthwise convolution in place, and return `network`. Weights are unchanged."""
    for layer in network.modules():
        if _is_slow_depthwise_conv(layer):
            layer.__class__ = _DepthwiseConv2d
    return network
