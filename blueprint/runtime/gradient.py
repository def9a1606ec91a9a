"""Steps of the derivatives that `grad` is compiled to."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from blueprint.runtime.edges import Edges
from blueprint.runtime.groups import Groups


def sum_at_sender(x: Tensor, edges: Edges) -> Tensor:
    return Groups(edges.sender, edges.size).sum(x)


def pull_back(step: Callable[..., Any], number: int, gradient: Tensor, *inputs: Any) -> Tensor:
    """From the gradient by the result of `step(*inputs)`, the gradient by `inputs[number]`."""

    def of_one(x: Tensor) -> Tensor:
        return step(*inputs[:number], x, *inputs[number + 1 :])[0]

    result, backward = torch.func.vjp(of_one, inputs[number])[:2]
    return backward(gradient.to(result.dtype))[0]


def normalised_again(x: Tensor, norm: Any) -> Tensor:
    """What a batch norm gave, without moving its running statistics a second time."""
    if not norm.training or x.shape[0] == 0:
        return norm(x)
    if isinstance(norm, nn.modules.batchnorm._BatchNorm):
        return F.batch_norm(x, None, None, norm.weight, norm.bias, True, eps=norm.eps)
    return (norm.weight * (x.mean(0) + 1e-5).rsqrt()).expand_as(x)
