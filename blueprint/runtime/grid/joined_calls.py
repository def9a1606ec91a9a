"""A convolution together with the step before or after it, for less work on a CPU."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from blueprint.runtime.core.checks import can_remember
from blueprint.runtime.core.layer_calls import is_unhooked
from blueprint.runtime.core.norms import BatchNorm
from blueprint.runtime.grid.bands import WIDEST_BAND
from blueprint.runtime.grid.blocks import Blocks
from blueprint.runtime.grid.cells import Cells

# For each weight. With fewer, to derive other weights costs more than it saves.
LEAST_OUTPUTS = 4


def is_centred_convolution(conv: Any, cells: Cells) -> bool:
    """Whether the layer is a plain convolution that keeps the size, with zeros around."""
    if type(conv) not in (nn.Conv2d, nn.Conv3d) or not is_unhooked(conv):
        return False
    size, dilation, axes = conv.kernel_size[0], conv.dilation[0], len(cells.extent)
    wanted = [(n,) * axes for n in (size, size // 2 * dilation, 1, dilation)]
    is_centred = [conv.kernel_size, conv.padding, conv.stride, conv.dilation] == wanted
    is_whole = conv.groups == 1 and conv.weight.shape[2:] == conv.kernel_size
    return is_centred and is_whole and size % 2 == 1 and conv.padding_mode == "zeros"


def may_join(conv: Any, cells: Cells, x: Tensor) -> bool:
    """Whether the layer is such a convolution, without gaps, and has enough work to do."""
    if not (can_remember() and x.is_cpu and x.itemsize > 2) or torch.is_autocast_enabled("cpu"):
        return False
    if not is_centred_convolution(conv, cells) or conv.dilation[0] > 1:
        return False
    return cells.rows * conv.out_channels >= LEAST_OUTPUTS * conv.weight.numel()


def normed_conv(x: Tensor, cells: Cells, conv: Any, norm: Any) -> Tensor:
    """In inference, a batch norm only scales the convolution's weights and shifts its bias."""
    is_plain = type(norm) is BatchNorm and is_unhooked(norm)
    is_fixed = is_plain and not (norm.training or torch.is_grad_enabled())
    if not (is_fixed and norm.affine and norm.track_running_stats and may_join(conv, cells, x)):
        return norm(cells.through(conv, x))
    gain = norm.weight * (norm.running_var + norm.eps).rsqrt()
    offset = -norm.running_mean if conv.bias is None else conv.bias - norm.running_mean
    weight = (conv.weight.movedim(0, -1) * gain).movedim(-1, 0)
    return cells.convolve(x, weight, torch.addcmul(norm.bias, offset, gain))


def unpooled_conv(conv: Any, blocks: Blocks, parts: Sequence[Tensor], place: int) -> Tensor:
    """A convolution of the parts side by side. The one at `place` is on the blocks, and is copied
    to their cells. Taps that would read copies of one value are added up instead."""
    cells, x, others = blocks.fine, parts[place], [*parts[:place], *parts[place + 1 :]]
    is_even = blocks.covered == cells.extent and not blocks.is_shifted
    if not (may_join(conv, cells, x) and is_even and conv.kernel_size[0] + blocks.k <= WIDEST_BAND):
        fine = [*parts[:place], blocks.spread(x), *parts[place + 1 :]]
        return cells.through(conv, torch.cat(fine, -1) if others else fine[0])
    weights = list(conv.weight.split([part.shape[1] for part in parts], 1))
    axes, k = range(2, conv.weight.dim()), blocks.k
    summed = F.pad(weights.pop(place).transpose(0, 1).flip(tuple(axes)), [k - 1] * 2 * len(axes))
    for axis in axes:
        summed = summed.unfold(axis, k, 1).sum(-1)
    transposed = F.conv_transpose2d if len(axes) == 2 else F.conv_transpose3d
    image = transposed(blocks.coarse.unpack(x).movedim(-1, 1), summed, conv.bias, k, conv.padding)
    total = cells.pack(image.movedim(1, -1))
    if not others:
        return total
    rest = torch.cat(others, -1) if len(others) > 1 else others[0]
    return total + cells.convolve(rest, torch.cat(weights, 1))
