"""A weighted sum over neighbours as a sparse product, which stores no message."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from blueprint.runtime.checks import tracing
from blueprint.runtime.edges import Edges
from blueprint.runtime.groups import Groups, per_row, widened
from blueprint.runtime.twins import transformed

# Below this many numbers in all messages, sorting the edges costs more than it saves.
SPARSE_FROM = 2**17


def where_read(x: Tensor, edges: Edges, end: str) -> Tensor:
    """x, with 0 at the nodes that are this end of no edge."""
    ends = edges.index if end == "i" else edges.sender
    unread = edges.remember(("unread", end), lambda: Groups(ends, edges.size).counts() == 0)
    return x.masked_fill(per_row(unread, x), 0)


def edge_bags(edges: Edges, backward: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The edges in order of their target: their numbers, their sources, and each target's start."""

    def sort() -> tuple[Tensor, Tensor, Tensor]:
        source, target = (edges.index, edges.sender) if backward else (edges.sender, edges.index)
        order = target.argsort(stable=True)
        counts = torch.bincount(target, minlength=edges.size)
        return order, source.index_select(0, order), counts.cumsum(0) - counts

    return edges.remember(("bags", backward), sort)


class SparseProduct(torch.autograd.Function):
    """Its gradient is the same product along reversed edges, so every derivative exists."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor | None, edges: Edges, backward: bool) -> Tensor:
        ctx.edges, ctx.reversed = edges, backward
        ctx.save_for_backward(x if ctx.needs_input_grad[1] else None, weight)
        order, source, starts = edge_bags(edges, backward)
        weight = None if weight is None else weight.detach().index_select(0, order)
        return F.embedding_bag(
            source, x.detach().contiguous(), starts, mode="sum", per_sample_weights=weight
        )

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), edges = ctx.saved_tensors, ctx.edges
        of_x = of_weight = None
        if ctx.needs_input_grad[0]:
            of_x = SparseProduct.apply(grad, weight, edges, not ctx.reversed)
        if ctx.needs_input_grad[1]:
            at_i, at_j = (x, grad) if ctx.reversed else (grad, x)
            # A gradient that is differentiated again would pay for each block on every node.
            step = edges.rows if torch.is_grad_enabled() else max(1, 2**20 // x.shape[1])
            blocks = zip(edges.index.split(step), edges.sender.split(step), strict=True)
            of_weight = torch.cat(
                [(at_i.index_select(0, i) * at_j.index_select(0, j)).sum(-1) for i, j in blocks]
            )
        return of_x, of_weight, None, None


def neighbor_sum(
    x: Tensor, edges: Edges, weight: Tensor | None = None, mean: bool = False
) -> Tensor:
    """The sum, or the mean, of `weight * x_j`. The weight is [edges, 1]."""
    if tracing() or transformed() or edges.rows * x.shape[1:].numel() < SPARSE_FROM:
        messages = edges.at_j(x)
        if weight is not None:
            messages = per_row(weight[:, 0], x) * messages
        return edges.mean(messages) if mean else edges.sum(messages)
    rows = widened(x).flatten(1)
    weight = None if weight is None else weight[:, 0].to(rows.dtype)
    total = SparseProduct.apply(rows, weight, edges, False)
    if mean:
        total = total / edges.degree(total).clamp(min=1)
    return total.reshape(x.shape).to(x.dtype)
