"""Weighted sums over neighbours, and dot products along edges, that store no message."""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from blueprint.runtime.core.checks import tracing
from blueprint.runtime.core.functions import scale_heads
from blueprint.runtime.core.groups import per_row, widened
from blueprint.runtime.core.runs import doubled
from blueprint.runtime.core.twins import is_batched, transformed
from blueprint.runtime.graph.edges import Edges
from blueprint.runtime.graph.fixed_sum import SPARSE_FROM, fixed_sum


def where_read(x: Tensor, edges: Edges, end: str) -> Tensor:
    """x, with 0 at the nodes that are this end of no edge."""
    groups = edges if end == "i" else edges.by_sender()
    return x.masked_fill(per_row(groups.counts() == 0, x), 0)


def edge_blocks(x: Tensor, *on_edges: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Splits the edges into blocks so small that their rows of x stay in a CPU's cache."""
    step = max(1, 2 ** (19 if x.is_cpu else 26) // x.shape[1])
    return zip(*(y.split(step) for y in on_edges), strict=True)


def stored_sum(x: Tensor, weight: Tensor | None, edges: Edges, reverse: bool) -> Tensor:
    """The sum in plain torch, which stores a message for each edge."""
    messages = edges.at_i(x) if reverse else edges.at_j(x)
    if weight is not None:
        messages = scale_heads(messages, weight.unsqueeze(1) if x.dim() > 2 else weight)
    return (edges.by_sender() if reverse else edges).sum(messages)


def stored_dot(a: Tensor, b: Tensor, edges: Edges, heads: int) -> Tensor:
    return (edges.at_i(a) * edges.at_j(b)).reshape(edges.rows, heads, a.shape[1] // heads).sum(2)


def products_for(grad: Tensor) -> tuple[Any, Any]:
    return (
        (stored_sum, stored_dot) if is_batched(grad) else (SparseProduct.apply, EdgeProduct.apply)
    )


class SparseProduct(torch.autograd.Function):
    """A weighted sum over neighbours, with a weight for each edge and head.

    Its gradients, and those of `EdgeProduct`, are computed by these same two functions, so
    derivatives of every order exist.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, edges: Edges, reverse: bool) -> Tensor:
        ctx.edges, ctx.reverse = edges, reverse
        ctx.save_for_backward(x if ctx.needs_input_grad[1] else None, weight)
        order, source, starts, owners, firsts = edges.bags(reverse)
        scales = weight.detach().index_select(0, order).T.contiguous()
        heads = [
            F.embedding_bag(source, head.contiguous(), starts, mode="sum", per_sample_weights=own)
            for head, own in zip(x.detach().chunk(len(scales), 1), scales, strict=True)
        ]
        sums = torch.cat(heads, 1) if len(heads) > 1 else heads[0]
        sums, runs = sums.split([len(sums) - len(owners), len(owners)])
        totals = doubled(torch.zeros_like(runs)).index_add(0, firsts, doubled(runs))
        return sums.index_add_(0, owners, totals.to(x)).detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), edges = ctx.saved_tensors, ctx.edges
        summed, dotted = products_for(grad)
        grad_x = grad_weight = None
        if ctx.needs_input_grad[0]:
            grad_x = summed(grad, weight, edges, not ctx.reverse)
        if ctx.needs_input_grad[1]:
            at_i, at_j = (x, grad) if ctx.reverse else (grad, x)
            grad_weight = dotted(at_i, at_j, edges, weight.shape[1])
        return grad_x, grad_weight, None, None


class EdgeProduct(torch.autograd.Function):
    """`dot(a_i, b_j, heads)`, a block of edges at a time."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, edges: Edges, heads: int) -> Tensor:
        ctx.edges = edges
        ctx.save_for_backward(a, b)
        dots = a.new_empty(edges.rows, heads)
        for i, j, own in edge_blocks(a, edges.index, edges.sender, dots):
            products = a.index_select(0, i).mul_(b.index_select(0, j))
            own.copy_(products.unflatten(1, (heads, -1)).sum(2))
        return dots

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (a, b), wanted = ctx.saved_tensors, ctx.needs_input_grad
        summed, _ = products_for(grad)
        grad_a = summed(b, grad, ctx.edges, False) if wanted[0] else None
        grad_b = summed(a, grad, ctx.edges, True) if wanted[1] else None
        return grad_a, grad_b, None, None


def is_worth_sorting(x: Tensor, edges: Edges, heads: int) -> bool:
    if tracing() or transformed():
        return False
    return edges.rows * x.shape[1:].numel() >= SPARSE_FROM * heads


def neighbor_sum(
    x: Tensor, edges: Edges, weight: Tensor | None = None, mean: bool = False
) -> Tensor:
    """The sum, or the mean, of `weight * x_j`. The weight is [edges, heads]."""
    heads = 1 if weight is None else weight.shape[1]
    exact = widened(x)
    weight = None if weight is None else weight.to(exact.dtype)
    if not is_worth_sorting(x, edges, heads):
        total = stored_sum(exact, weight, edges, False)
    elif weight is None or (heads == 1 and not weight.requires_grad):
        total = fixed_sum(exact.flatten(1), edges, weight).unflatten(1, x.shape[1:])
    else:
        total = SparseProduct.apply(exact.flatten(1), weight, edges, False).unflatten(
            1, x.shape[1:]
        )
    if mean:
        total = total / per_row(edges.counts().clamp(min=1), total)
    return total.to(x.dtype)


def edge_dot(a: Tensor, b: Tensor, edges: Edges, heads: int) -> Tensor:
    """`dot(a_i, b_j, heads)`."""
    if not is_worth_sorting(a, edges, heads):
        return stored_dot(a, b, edges, heads)
    dtype = torch.promote_types(a.dtype, b.dtype)
    return EdgeProduct.apply(widened(a.to(dtype)), widened(b.to(dtype)), edges, heads).to(dtype)
