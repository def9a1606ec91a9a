"""Second derivatives for fast kernels that have only a first."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.checks import without_autocast
from blueprint.runtime.core.internals import in_forward_mode, in_torch_func, is_gradient_batch


def transformed() -> bool:
    """Whether `torch.func` or forward-mode differentiation is at work."""
    return in_forward_mode() or in_torch_func()


def records_gradients() -> bool:
    """Inside inference mode, `enable_grad` has no effect."""
    if not torch.is_grad_enabled():
        return False
    return torch.compiler.is_compiling() or not torch.is_inference_mode_enabled()


def is_batched(grad: Tensor) -> bool:
    """Whether this is a batch of gradients, as in a Jacobian, which only plain torch can take."""
    return transformed() or is_gradient_batch(grad)


def twin_gradients(twin: Any, site: Any, saved: Sequence[Any], seeds: Sequence[Any]) -> Any:
    """Gradients by autograd, which can be batched and differentiated again."""
    again = torch.is_grad_enabled()
    with torch.enable_grad(), without_autocast(saved[0]):
        # One may have been computed from another, so each is told apart by a view.
        inputs = [x if x is None else x.view_as(x) for x in saved]
        pairs = zip(twin(site, *inputs), seeds, strict=True)
    live = [(y, seed) for y, seed in pairs if y.requires_grad and seed is not None]
    if not live:
        return [None] * len(inputs)
    outputs, seeds = zip(*live, strict=True)
    varying = [x for x in inputs if x is not None and x.requires_grad]
    found = list(torch.autograd.grad(outputs, varying, seeds, again, again, allow_unused=True))
    return [found.pop(0) if x is not None and x.requires_grad else None for x in inputs]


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
