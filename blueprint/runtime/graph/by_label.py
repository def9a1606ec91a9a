"""Sums over neighbours with a matrix for each label of an edge. No message is stored."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.checks import can_remember
from blueprint.runtime.core.internals import as_list
from blueprint.runtime.core.layer_calls import is_unhooked
from blueprint.runtime.core.linear_by import LinearBy, linear_by
from blueprint.runtime.core.twins import is_batched, transformed, twin_gradients
from blueprint.runtime.graph.edges import Edges

EDGES_AT_ONCE = 4096  # their rows stay in a CPU's cache
# With fewer numbers for each label, the loop over the labels would cost more than it saves.
LEAST_FOR_A_LABEL = 2**15


def label_counts(label: Tensor, labels: int, edges: Edges) -> Tensor:
    counts = label.new_zeros(edges.size * labels)
    counts = counts.scatter_add(0, edges.index * labels + label, torch.ones_like(label))
    return counts.view(edges.size, labels)


class EdgesByLabel:
    """The edges in blocks, each with one label."""

    def __init__(self, edges: Edges, label: Tensor) -> None:
        self.label, self.order = label.clone(), label.argsort(stable=True)
        self.ends = edges.index[self.order], edges.sender[self.order]
        self.size = edges.size
        self.blocks: list[tuple[int, slice]] = []
        start = 0
        for number, stop in enumerate(as_list(label.bincount().cumsum(0))):
            starts = range(start, stop, EDGES_AT_ONCE)
            self.blocks += [(number, slice(n, min(n + EDGES_AT_ONCE, stop))) for n in starts]
            start = stop
        self.is_long = edges.is_long() or edges.by_sender().is_long()

    def each(self) -> Iterator[tuple[int, slice, Tensor, Tensor]]:
        for number, rows in self.blocks:
            yield number, rows, self.ends[0][rows], self.ends[1][rows]

    def zeros(self, x: Tensor, rows: int, width: int) -> Tensor:
        """To add in. A hub's sum would lose digits in float32."""
        return x.new_zeros(rows, width, dtype=torch.float64 if self.is_long else x.dtype)


class SumByLabel(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, edges: EdgesByLabel, twin: Any, *tensors: Any) -> Tensor:
        x, matrices, biases, weight = tensors
        ctx.edges, ctx.twin = edges, twin
        ctx.save_for_backward(*tensors)
        scales = None if weight is None else weight[edges.order]
        total = edges.zeros(x, edges.size, matrices.shape[1])
        for number, rows, i, j in edges.each():
            messages = x.index_select(0, j) @ matrices[number].T
            if biases is not None:
                messages += biases[number]
            if scales is not None:
                messages *= scales[rows]
            total.index_add_(0, i, messages.to(total.dtype))
        return total.to(x.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        tensors, wanted, edges = ctx.saved_tensors, ctx.needs_input_grad[2:], ctx.edges
        if torch.is_grad_enabled() or is_batched(grad):
            twin, site = ctx.twin
            return None, None, *twin_gradients(twin, site, tensors, [grad])
        x, matrices, biases, weight = tensors
        d_x = edges.zeros(x, *x.shape) if wanted[0] else None
        others = zip(tensors[1:], wanted[1:], strict=True)
        d_matrices, d_biases, d_weight = (torch.zeros_like(y) if w else None for y, w in others)
        scales, grad = None if weight is None else weight[edges.order], grad.contiguous()
        for number, rows, i, j in edges.each():
            g, sent = grad.index_select(0, i), x.index_select(0, j)
            if d_weight is not None:
                messages = sent @ matrices[number].T + (0 if biases is None else biases[number])
                d_weight[edges.order[rows]] = (g * messages).sum(1, keepdim=True)
            if scales is not None:
                g *= scales[rows]
            if d_x is not None:
                d_x.index_add_(0, j, (g @ matrices[number]).to(d_x.dtype))
            if d_matrices is not None:
                d_matrices[number].addmm_(g.T, sent)
            if d_biases is not None:
                d_biases[number] += g.sum(0)
        return None, None, None if d_x is None else d_x.to(x.dtype), d_matrices, d_biases, d_weight


def has_enough_edges(matrices: Tensor, edges: Edges) -> bool:
    return edges.rows * max(matrices.shape[1:]) > LEAST_FOR_A_LABEL * len(matrices)


def sum_by_label(
    x: Tensor, layer: Any, label: Tensor, edges: Edges, weight: Any = None, mean: bool = False
) -> Tensor:
    """The sum, or the mean, of `weight * layer(x_j, label)`."""
    is_eager = can_remember() and not (transformed() or torch.is_autocast_enabled(x.device.type))
    is_plain = type(layer) is LinearBy and is_unhooked(layer) and x.dtype.itemsize > 2
    if not (is_eager and is_plain and x.is_cpu and has_enough_edges(layer.weight, edges)):
        messages = layer(edges.at_j(x), label)
        messages = messages if weight is None else weight * messages
        return edges.mean(messages) if mean else edges.sum(messages)

    def twin(edges: Edges, x: Tensor, matrices: Tensor, biases: Any, weight: Any) -> list[Tensor]:
        messages = linear_by(edges.at_j(x), label, matrices, biases)
        return [edges.sum(messages if weight is None else weight * messages)]

    known = edges.memo.get("by_label")
    if known is None or not torch.equal(known.label, label):
        known = edges.memo["by_label"] = EdgesByLabel(edges, label)
    total = SumByLabel.apply(known, (twin, edges), x, layer.weight, layer.bias, weight)
    return total / edges.counts().clamp(min=1)[:, None] if mean else total
