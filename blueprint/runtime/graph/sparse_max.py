"""The maximum over neighbours, a block of edges at a time."""

from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.twins import is_batched
from blueprint.runtime.graph.edges import Edges
from blueprint.runtime.graph.sparse import edge_blocks, is_worth_sorting


class NeighborMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, edges: Edges) -> Tensor:
        largest = x.new_full((edges.size, x.shape[1]), -torch.inf)
        for i, j in edge_blocks(x, edges.index, edges.sender):
            sent = x.index_select(0, j)
            largest.scatter_reduce_(0, i[:, None].expand_as(sent), sent, "amax")
        ctx.edges = edges
        ctx.save_for_backward(x, largest)
        return largest.masked_fill(edges.counts()[:, None] == 0, 0)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (x, largest), edges = (saved.detach() for saved in ctx.saved_tensors), ctx.edges
        # A gradient that is batched or differentiated again would pay for each block on every node.
        is_whole = torch.is_grad_enabled() or is_batched(grad)
        runs = edges.by_sender().runs()
        ends = edges.index, edges.sender, runs.index if runs else edges.sender
        blocks = [ends] if is_whole else list(edge_blocks(x, *ends))

        def wins(i: Tensor, j: Tensor) -> Tensor:
            return x.index_select(0, j).eq_(largest.index_select(0, i))

        ties = torch.zeros_like(largest)
        total = grad.new_zeros(runs.slots if runs else edges.senders, x.shape[1])
        for i, j, _ in blocks:
            ties.index_add_(0, i, wins(i, j))
        share = grad / ties.clamp_(min=1)
        for i, j, slot in blocks:
            total.index_add_(0, slot, share.index_select(0, i) * wins(i, j))
        return runs.join(total) if runs else total, None


def neighbor_max(x: Tensor, edges: Edges) -> Tensor:
    """The maximum of `x_j`. Ties share the gradient."""
    if x.dtype.itemsize > 2 and is_worth_sorting(x, edges, 1):
        return NeighborMax.apply(x, edges)
    return edges.max(edges.at_j(x))
