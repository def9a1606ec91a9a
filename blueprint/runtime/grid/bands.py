"""Very wide kernels, as sums of narrow ones.

With the channels last, the CPU's gradient of a kernel of 15 columns or more can be 50 times slower.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from blueprint.runtime.core.layer_calls import is_unhooked

WIDEST_BAND = 14


def needs_bands(image: Tensor, sizes: Sequence[int], groups: int) -> bool:
    is_large = groups == 1 and min(sizes) > WIDEST_BAND and image.shape[1] > 3
    return is_large and image.is_cpu and torch.is_grad_enabled()


def convolved(
    image: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: int,
    padding: Sequence[int],
    dilation: int,
    groups: int,
) -> Tensor:
    conv = F.conv2d if image.dim() == 4 else F.conv3d
    if not needs_bands(image, weight.shape[2:], groups):
        return conv(image, weight, bias, stride, padding, dilation, groups)
    image, results, start = F.pad(image, (padding[-1], padding[-1])), [], 0
    for band in weight.chunk(math.ceil(weight.shape[-1] / WIDEST_BAND), -1):
        length = image.shape[-1] - (weight.shape[-1] - band.shape[-1]) * dilation
        columns, own_bias = image.narrow(-1, start * dilation, length), None if start else bias
        results.append(conv(columns, band, own_bias, stride, [*padding[:-1], 0], dilation))
        start += band.shape[-1]
    return sum(results[1:], results[0])


def called_on(layer: Any, image: Tensor) -> Tensor:
    """A layer that can't be taken apart gets its channels first instead."""
    is_convolution = type(layer) in (nn.Conv2d, nn.Conv3d)
    if not (is_convolution and needs_bands(image, layer.kernel_size, layer.groups)):
        return layer(image)
    has_zeros = layer.padding_mode == "zeros" and isinstance(layer.padding, tuple)
    if not (is_unhooked(layer) and has_zeros and {*layer.stride, *layer.dilation} == {1}):
        return layer(image.contiguous())
    return convolved(image, layer.weight, layer.bias, 1, layer.padding, 1, 1)
