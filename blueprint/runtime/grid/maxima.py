"""The maximum over a few short axes, with ties sharing the gradient."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.checks import tracing
from blueprint.runtime.core.twins import is_batched, transformed


def fold_axes(x: Tensor, axes: tuple[int, ...], combine: Callable[..., Tensor]) -> Tensor:
    for axis in axes:
        x = functools.reduce(combine, x.split(1, axis))
    return x


class SharedMax(torch.autograd.Function):
    """A faster `amax`. `max_pool2d` won't do: it gives one tied cell all the gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, axes: tuple[int, ...]) -> Tensor:
        largest = fold_axes(x, axes, torch.maximum)
        ctx.axes = axes
        ctx.save_for_backward(x, largest)
        return largest

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        x, largest = (saved.detach() for saved in ctx.saved_tensors)
        wins = torch.eq(x, largest, out=torch.empty_like(x))
        share = grad / fold_axes(wins, ctx.axes, torch.add)
        # Neither a second derivative nor a batch of gradients allows the product in place.
        is_plain = not (torch.is_grad_enabled() or is_batched(grad))
        return wins.mul_(share) if is_plain else wins * share, None


def shared_max(x: Tensor, *axes: int) -> Tensor:
    if tracing() or transformed() or x.shape[axes[0]] == 1:
        return x.amax(axes)
    return SharedMax.apply(x, axes).squeeze(axes)
