"""The maximum over some axes, with ties sharing the gradient."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.checks import tracing
from blueprint.runtime.core.twins import is_batched, transformed

SHORT_AXIS = 8


def is_slow_to_reduce(x: Tensor, axis: int) -> bool:
    """On a CPU, torch uses vectors only if the axes that follow hold 32 numbers."""
    is_large = x.is_cpu and x.shape[axis] > SHORT_AXIS and x.numel() >= 2**16
    return is_large and 1 < math.prod(x.shape[axis:][1:]) < 32


def fold_axes(
    x: Tensor, axes: tuple[int, ...], pair: Callable[..., Tensor], whole: Callable[..., Tensor]
) -> Tensor:
    """Along a short axis, combining the slices in pairs is faster than torch's reduction."""
    for axis in axes:
        while is_slow_to_reduce(x, axis):
            half, odd = divmod(x.shape[axis], 2)
            first, second, last = x.split([half, half, odd], axis)
            x = pair(first, second)
            start = x.narrow(axis, 0, odd)
            start.copy_(pair(start, last))
        is_short = x.shape[axis] <= SHORT_AXIS
        x = functools.reduce(pair, x.split(1, axis)) if is_short else whole(x, axis, keepdim=True)
    return x


class SharedMax(torch.autograd.Function):
    """A faster `amax`. `max_pool2d` won't do: it gives one tied cell all the gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, axes: tuple[int, ...]) -> Tensor:
        largest = fold_axes(x, axes, torch.maximum, torch.amax)
        ctx.axes = axes
        ctx.save_for_backward(x, largest)
        return largest

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        x, largest = (saved.detach() for saved in ctx.saved_tensors)
        wins = torch.eq(x, largest, out=torch.empty_like(x))
        share = grad / fold_axes(wins, ctx.axes, torch.add, torch.sum)
        # Neither a second derivative nor a batch of gradients allows the product in place.
        is_plain = not (torch.is_grad_enabled() or is_batched(grad))
        return wins.mul_(share) if is_plain else wins * share, None


def shared_max(x: Tensor, *axes: int) -> Tensor:
    is_miscounted = x.dtype.itemsize == 2 and x.shape[axes[0]] > SHORT_AXIS  # in half precision
    if tracing() or transformed() or x.shape[axes[0]] == 1 or is_miscounted:
        return x.amax(axes)
    if not x.requires_grad:
        return fold_axes(x, axes, torch.maximum, torch.amax).squeeze(axes)
    return SharedMax.apply(x, axes).squeeze(axes)
