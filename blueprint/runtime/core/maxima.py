"""The maximum over some axes, with ties sharing the gradient."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.checks import tracing
from blueprint.runtime.core.twins import is_batched, transformed

SHORT_AXIS = 8


def fold_axes(
    x: Tensor, axes: tuple[int, ...], pair: Callable[..., Tensor], whole: Callable[..., Tensor]
) -> Tensor:
    """Along a short axis, combining the slices in pairs is faster than torch's reduction."""
    for axis in axes:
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
    return SharedMax.apply(x, axes).squeeze(axes)
