"""Second derivatives for torch's fast kernels that have only a first."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def transformed() -> bool:
    """Whether `torch.func` or forward-mode differentiation is at work."""
    in_forward_mode = torch.autograd.forward_ad._current_level >= 0
    return in_forward_mode or torch._C._are_functorch_transforms_active()


def is_batched(grad: Tensor) -> bool:
    """Whether this is a batch of gradients, as in a Jacobian, which only plain torch can take."""
    return transformed() or torch._C._functorch.is_legacy_batchedtensor(grad)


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
