"""Sums over neighbours whose weights need no gradient, such as those of a GCN.

`BagSum` stores no message. `sparse.py` has the general form, with heads and the weights' gradient.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from blueprint.runtime.core.checks import can_remember
from blueprint.runtime.core.internals import in_forward_mode, is_gradient_batch
from blueprint.runtime.core.runs import HAVE_FLOAT64, LONG_SUM, doubled
from blueprint.runtime.graph.edges import Edges

SPARSE_FROM = 2**17  # with fewer numbers in all messages, sorting costs more than it saves


class BagSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, edges: Edges, weight: Tensor | None, reverse: bool) -> Tensor:
        ctx.edges, ctx.reverse = edges, reverse
        ctx.save_for_backward(weight)
        order, source, starts, owners, firsts = edges.bags(reverse)
        rows = x.detach().to(torch.promote_types(x.dtype, torch.float32)).contiguous()
        scales = None if weight is None else weight[:, 0].index_select(0, order).to(rows)
        sums = F.embedding_bag(source, rows, starts, mode="sum", per_sample_weights=scales)
        sums, runs = sums.split([len(sums) - len(owners), len(owners)])
        totals = doubled(torch.zeros_like(runs)).index_add(0, firsts, doubled(runs))
        return sums.index_add_(0, owners, totals.to(rows)).to(x.dtype).detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return fixed_sum(grad, ctx.edges, ctx.saved_tensors[0], not ctx.reverse), None, None, None


def fixed_sum(x: Tensor, edges: Edges, weight: Tensor | None, reverse: bool = False) -> Tensor:
    """The sum of `weight * x_j`, for x of [nodes, channels] and a weight of [edges, 1]."""
    is_plain = can_remember() and not (in_forward_mode() or is_gradient_batch(x))
    is_fixed = weight is None or not weight.requires_grad
    least = SPARSE_FROM if x.is_cpu or x.device.type in HAVE_FLOAT64 else LONG_SUM
    if is_plain and is_fixed and edges.rows * x.shape[1] >= least:
        return BagSum.apply(x, edges, weight, reverse)
    source, target = (edges.index, edges.sender) if reverse else (edges.sender, edges.index)
    messages = doubled(x).index_select(0, source) * (1 if weight is None else weight)
    zeros = messages.new_zeros(edges.senders if reverse else edges.size, x.shape[1])
    return zeros.scatter_add(0, target[..., None].expand_as(messages), messages).to(x.dtype)
