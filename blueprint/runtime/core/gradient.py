"""Steps of the derivatives that `grad` is compiled to."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from blueprint.runtime.core.groups import Groups
from blueprint.runtime.core.internals import exporting, with_pull_back
from blueprint.runtime.graph.edges import Edges


def sum_at_sender(x: Tensor, edges: Edges) -> Tensor:
    return edges.by_sender().sum(x)


def is_largest(x: Tensor, groups: Groups) -> Tensor:
    """1 on the rows that hold their group's maximum, and otherwise 0."""
    return (x == groups.spread(groups.max(x.detach()))).to(x.dtype)


def centred(x: Tensor, groups: Groups) -> Tensor:
    """Each row less its group's mean. Measured from one of them, equal rows give exactly 0."""
    gaps = x - groups.spread(groups.max(x.detach()))
    return gaps - groups.spread(groups.mean(gaps))


def back_through_norm(gradient: Tensor, x: Tensor, norm: Any) -> Tensor:
    """From the gradient by `norm(x)`, the gradient by x. Running statistics stay as they are."""
    gradient, axis = gradient * norm.weight, -1 if isinstance(norm, nn.LayerNorm) else 0
    if norm.bias is None:
        # x holds squared lengths, and only their mean over a training batch counts.
        slope = -0.5 * gradient.mean(0) * (x.mean(0) + norm.eps) ** -1.5
        return slope.expand_as(x) if norm.training and x.shape[0] > 0 else torch.zeros_like(x)
    if axis == 0 and not (norm.training and x.shape[0] > 0):
        return gradient * (norm.running_var + norm.eps).rsqrt()
    x = x - x.mean(axis, keepdim=True)
    scale = (x.square().mean(axis, keepdim=True) + norm.eps).rsqrt()
    along_x = x * scale.square() * (gradient * x).mean(axis, keepdim=True)
    return scale * (gradient - gradient.mean(axis, keepdim=True) - along_x)


def pull_back(
    step: Callable[..., Any], name: str, number: int, gradient: Tensor, *inputs: Any
) -> Tensor:
    """From the gradient by the result of `step(*inputs)`, the gradient by `inputs[number]`."""
    if exporting():
        raise RuntimeError(f"a grad through {name} can't be exported")

    def of_one(x: Tensor) -> Tensor:
        return step(*inputs[:number], x, *inputs[number + 1 :])[0]

    result, backward = with_pull_back(of_one, inputs[number])
    return backward(gradient.to(result.dtype))[0]
