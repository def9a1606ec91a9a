"""Second derivatives for torch's fast kernels that have only a first."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.internals import in_forward_mode, in_torch_func, is_gradient_batch


def transformed() -> bool:
    """Whether `torch.func` or forward-mode differentiation is at work."""
    return in_forward_mode() or in_torch_func()


def is_batched(grad: Tensor) -> bool:
    """Whether this is a batch of gradients, as in a Jacobian, which only plain torch can take."""
    return transformed() or is_gradient_batch(grad)


class TwiceDifferentiable(torch.autograd.Function):
    """Passes on a fast result. A gradient that is itself differentiated comes from `plain`."""

    @staticmethod
    def forward(ctx: Any, fast: Tensor, plain: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        ctx.plain = plain
        ctx.save_for_backward(*inputs)
        return fast.detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        if not torch.is_grad_enabled():
            return grad, None, *(None for _ in ctx.needs_input_grad[2:])
        result, pull_back = torch.func.vjp(ctx.plain, *ctx.saved_tensors)[:2]
        return None, None, *pull_back(grad.to(result.dtype))
