"""What the runtime needs of torch's private interface. No other file of the runtime reaches in.

A function of torch's only gets a name here, since a wrapper would slow each call on a tiny graph.
"""

from typing import Any

import torch
from torch import Tensor, nn

assert_later = torch._assert_async
in_jit_trace = torch._C._is_tracing
in_torch_func = torch._C._are_functorch_transforms_active
is_gradient_batch = torch._C._functorch.is_legacy_batchedtensor
count_dispatch_modes = torch._C._len_torch_dispatch_stack
has_storage = torch._C._has_storage
is_lazy_zero = Tensor._is_zerotensor


def bare_apply(function: Any) -> Any:
    """An `autograd.Function`'s `apply`, less the Python that only `torch.func` needs."""
    return super(torch.autograd.Function, function).apply


def in_forward_mode() -> bool:
    return torch.autograd.forward_ad._current_level >= 0


def assume_constant_result(function: Any) -> Any:
    """`torch.compiler.assume_constant_result`, whose import would take a second."""
    function._dynamo_marked_constant = True
    return function


def exporting() -> bool:
    """Whether `torch.export` is at work. Older torch says `is_exporting` in a compile too."""
    return torch.compiler.is_exporting() and traced_for_export()


@assume_constant_result
def traced_for_export() -> bool:
    """Dynamo runs this, and doesn't trace it. In a strict export, older torch tells only Dynamo."""
    return (
        torch.compiler.is_exporting()
        or torch._dynamo.symbolic_convert.InstructionTranslator.current_tx().export
    )


def as_list(x: Tensor) -> Any:
    """`x.tolist()`, which older torch refuses under `torch.func`."""
    if not in_torch_func():
        return x.tolist()
    return [as_list(row) for row in x] if x.dim() else x.item()


def outside_inference(function: Any, *arguments: Any) -> Any:
    is_differentiable = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.set_grad_enabled(is_differentiable):
        return function(*arguments)


def with_pull_back(function: Any, x: Tensor) -> tuple[Tensor, Any]:
    """`torch.func.vjp`, which in older torch gives zeros in inference mode."""
    result, backward = outside_inference(torch.func.vjp, function, x)
    return result, lambda gradient: outside_inference(backward, gradient)


def traced_scan(advance: Any, start: list[Tensor], rows: list[Tensor]) -> list[Tensor]:
    """The results of `states, results = advance(states, row)`, as a loop that an export keeps."""
    if torch.__version__ < "2.8":
        raise NotImplementedError(
            "to export a recurrence for any length takes torch 2.8 or later: fix the length"
        )
    return torch._higher_order_ops.scan(advance, start, rows)[1]


def has_own_hooks(layer: nn.Module) -> bool:
    return bool(
        layer._forward_hooks
        or layer._forward_pre_hooks
        or layer._backward_hooks
        or layer._backward_pre_hooks
    )


def have_shared_hooks() -> bool:
    """Whether a hook is on all modules."""
    shared = nn.modules.module
    return bool(
        shared._global_forward_hooks
        or shared._global_forward_pre_hooks
        or shared._global_backward_hooks
        or shared._global_backward_pre_hooks
    )
