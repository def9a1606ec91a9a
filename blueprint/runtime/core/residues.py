"""Zeroing what rounding leaves of a sum that cancels."""

import functools
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.checks import can_remember, tracing
from blueprint.runtime.core.groups import Groups, widened
from blueprint.runtime.core.twins import transformed

# A sum has cancelled if it is shorter than so many machine epsilons of its terms' lengths.
SUM_EPSILONS = 1000


def lengths(x: Tensor) -> Tensor:
    """The length of each channel in each row. For a scalar it is the absolute value."""
    x = widened(x.detach())
    if x.dim() == 2:
        return x.abs()
    # Torch is slow to reduce so short an axis.
    return functools.reduce(torch.add, x.square().unbind(1)).sqrt()


def share_in(dtype: torch.dtype, epsilons: int) -> float:
    margin: float = epsilons
    if dtype.itemsize == 2:
        margin = 1 if epsilons == SUM_EPSILONS else 0.25  # half precision has no digits to spare
    return margin * torch.finfo(dtype).eps


def share_for(*sources: Tensor, epsilons: int = SUM_EPSILONS) -> Tensor:
    """For a kernel, which gets these in float32 although they may have only half the precision."""
    dtype = functools.reduce(torch.promote_types, [x.dtype for x in sources])
    return sources[0].new_full((1,), share_in(dtype, epsilons), dtype=dtype)


def has_cancelled(
    total: Tensor, terms: Tensor, share: Any = None, epsilons: int = SUM_EPSILONS
) -> Tensor:
    """Whether a sum is only rounding error, given in `terms` the sum of its terms' lengths."""
    if share is None:
        share = share_in(total.dtype, epsilons)
    limit = (share * terms.detach()).nan_to_num(posinf=0.0)
    if terms.dim() == total.dim():  # scalars, or a regular field's, each judged alone
        return total.detach().abs() < limit
    return (lengths(total) < limit).unsqueeze(1)


def without_residue(
    total: Tensor, terms: Tensor, share: Any = None, epsilons: int = SUM_EPSILONS
) -> Tensor:
    """Exactly 0 where the sum has cancelled. Its derivatives stay, as they are not 0 there."""
    cancelled = has_cancelled(total, terms, share, epsilons)
    if total.is_cpu and can_remember() and not cancelled.any():
        return total
    return total - total.detach().masked_fill(~cancelled, 0)


def without_cancelling(terms: Tensor, groups: Groups) -> Tensor:
    """The rows, with zeros in each group whose sum would be a residue."""
    cancelled = has_cancelled(groups.sum(terms.detach()), groups.sum(lengths(terms)))
    return terms - terms.detach().masked_fill(~groups.spread(cancelled), 0)


class CleanGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, copies: Tensor, groups: Groups) -> Tensor:
        ctx.groups = groups
        return copies.view_as(copies)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return without_cancelling(grad, ctx.groups), None


def with_clean_gradient(copies: Tensor, groups: Groups) -> Tensor:
    """Copies of each group's value. Their gradients are summed, and that sum may cancel too."""
    if tracing() or transformed():
        return copies
    return CleanGradient.apply(copies, groups)
