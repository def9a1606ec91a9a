"""Functions of one row that torch has no single call for."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from blueprint.runtime.core.checks import below, require, tracing


def root(x: Tensor) -> Tensor:
    """The square root, with every derivative 0 at 0."""
    return x.masked_fill(x == 0, 1).sqrt().masked_fill(x == 0, 0)


def unchecked_inv_sqrt(x: Tensor) -> Tensor:
    return x.masked_fill(x == 0, 1).rsqrt().masked_fill(x == 0, 0)


def inv_sqrt(x: Tensor) -> Tensor:
    require(~(x < 0), "inv_sqrt got a negative argument: is an edge weight negative?")
    return unchecked_inv_sqrt(x)


def inv_length(x: Tensor) -> Tensor:
    """1 / x, but 0 at 0. On a loop, a derivative of 1e8 would cancel only up to large rounding."""
    return x.masked_fill(x == 0, 1).clamp(min=1e-8).reciprocal().masked_fill(x == 0, 0)


def exp_or_zero(x: Tensor) -> Tensor:
    """0 where `exp` underflows. A CPU is slow to compute a subnormal number, and to read one."""
    if not x.is_cpu or tracing():
        return x.exp()
    least = -708 if x.dtype == torch.float64 else -87
    return F.threshold(x.clamp(min=least).exp(), 1.01 * math.exp(least), 0)


def scale_heads(x: Tensor, weights: Tensor) -> Tensor:
    heads = weights.shape[-1]
    blocks = x.reshape(*x.shape[:-1], heads, x.shape[-1] // heads)
    return (blocks * weights.unsqueeze(-1)).reshape(x.shape)


def grouped_linear(x: Tensor, weight: Tensor, groups: int) -> Tensor:
    blocks = weight.unflatten(0, (groups, -1))
    if weight.shape[0] <= 16:
        # With so few outputs, a block-diagonal matrix is faster, and needs no copy of x.
        places = torch.eye(groups, dtype=weight.dtype, device=weight.device)[:, None, :, None]
        return F.linear(x, (places * blocks[:, :, None]).flatten(2).flatten(0, 1))
    x = x.unflatten(-1, (groups, weight.shape[1]))
    if blocks.shape[1] == 1:
        return (x * weight).sum(-1)
    return torch.einsum("...gi,goi->...go", x, blocks).flatten(-2)


def sinusoid(t: Tensor, n: int) -> Tensor:
    channel = torch.arange(n, device=t.device)
    exact = torch.promote_types(t.dtype, torch.float32)
    angle = t.unsqueeze(-1) * 10000.0 ** ((channel % 2 - channel).to(exact) / n)
    return torch.where(channel % 2 == 0, angle.sin(), angle.cos()).sum(-2)


def drop_whole(x: Tensor, p: float, training: bool) -> Tensor:
    """Dropout that keeps or drops all components of a channel together."""
    return x * F.dropout(torch.ones_like(x[..., :1, :]), p, training) if training else x


def dropout_mask(rows: int, n: int, p: float, like: Tensor, training: bool) -> Tensor:
    """What dropout multiplies by. In eval it takes no memory."""
    return F.dropout(like.new_ones(rows, n), p) if training else like.new_ones(n).expand(rows, n)


def noise(rows: int, n: int, like: Tensor, training: bool) -> Tensor:
    zeros = like.new_zeros(rows, n)
    return torch.randn_like(zeros) if training else zeros


def table_rows(x: Tensor, name: str, size: int) -> Tensor:
    """Whole numbers, held as floats, as rows of an embedding table."""
    require(x == x.round(), f"{name} must be a whole number")
    return below(x.squeeze(-1).long(), name, size)


def rope(x: Tensor, t: Tensor, heads: int, base: float) -> Tensor:
    first, second = x.unflatten(-1, (heads, 2, -1)).unbind(-2)
    exact, half = torch.promote_types(t.dtype, torch.float32), x.shape[-1] // (2 * heads)
    angle = t.unsqueeze(-1) * base ** (torch.arange(half, dtype=exact, device=x.device) / -half)
    cos, sin = angle.cos().to(x.dtype), angle.sin().to(x.dtype)
    return torch.stack([first * cos - second * sin, second * cos + first * sin], -2).flatten(-3)


def select_channel(x: Tensor, label: Tensor, rows: Tensor | None = None) -> Tensor:
    """For each label, that channel of its own row of x, or of the one that `rows` names."""
    if rows is None:
        return torch.take_along_dim(x, label[(slice(None),) + (None,) * (x.dim() - 1)], -1)
    return x.movedim(-1, 1)[rows, label].unsqueeze(-1)


def cell_step(cell: Any, x: Tensor, *widths: int) -> Tensor:
    """One step of an `nn.GRUCell` or `nn.LSTMCell`, with its input and states side by side."""
    x, *states = x.split(widths, -1)
    return cell(x, states[0]) if len(states) == 1 else torch.cat(cell(x, tuple(states)), -1)
