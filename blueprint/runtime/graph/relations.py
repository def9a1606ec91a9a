"""Edges between two node sets, and those that are made from other edges."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from blueprint.runtime.core.checks import below, integers, require, require_tensor, tracing
from blueprint.runtime.core.data import edge_list
from blueprint.runtime.core.memory import remembered
from blueprint.runtime.core.nodes import EqualSamples, Nodes
from blueprint.runtime.core.waiting import places_of, rows_and_columns
from blueprint.runtime.graph.edges import Edges


def checked_between(pairs: Tensor, name: str, senders: int, receivers: int) -> Edges:
    def make(x: Tensor) -> Edges:
        j, i = below(x[0], f"row 0 of {name}", senders), below(x[1], f"row 1 of {name}", receivers)
        return Edges(j, i, receivers, senders)

    return remembered(name, make, pairs, (senders, receivers))


def given_between(edge_index: Any, name: str, senders: Nodes, receivers: Nodes) -> Edges:
    """The caller's edges. Row 0 numbers the senders, and row 1 the receivers."""
    listed = edge_list(edge_index, name, (receivers.rows, senders.rows))
    edges = checked_between(
        integers(listed, name, (2, "edges")), name, senders.rows, receivers.rows
    )
    if not (hasattr(senders, "shape") and hasattr(receivers, "shape")):  # else there is one sample
        ends = senders.index[edges.sender], receivers.index[edges.index]
        require(ends[0] == ends[1], f"{name} joins nodes of different samples")
    return edges


def pairs_between(senders: Nodes, receivers: Nodes) -> Edges:
    """To each receiver, from every sender of its sample."""
    members = senders.pad(torch.arange(1, senders.rows + 1, device=senders.index.device))
    candidates = receivers.spread(members) - 1
    is_equal = isinstance(senders, EqualSamples) and not tracing()
    count = candidates.numel() if is_equal and senders.rows else None
    receiver, place = rows_and_columns(candidates >= 0, count)
    return Edges(candidates[receiver, place], receiver, receivers.rows, senders.rows)


def band_pairs(nodes: Nodes, behind: int, ahead: int) -> Edges:
    """To each node, from those of its sample that are at most so many places before or after."""
    device, most = nodes.index.device, nodes.longest()
    members = nodes.pad(torch.arange(nodes.rows, device=device))
    first = -min(behind, most)
    offsets = torch.arange(first, max(first, min(ahead, most) + 1), device=device)
    places = nodes.rank()[:, None] + offsets
    is_real = (places >= 0) & (places < nodes.spread(nodes.counts())[:, None])
    receiver, column = rows_and_columns(is_real)
    return Edges(members[nodes.index[receiver], places[receiver, column]], receiver, nodes.rows)


def reversed_edges(edges: Edges) -> Edges:
    return edges.remember(
        "reversed", lambda: Edges(edges.index, edges.sender, edges.senders, edges.size)
    )


class SomeEdges(Edges):
    """The edges where `is_kept` holds, in their old order. `kept` has their old numbers."""

    def __init__(self, edges: Edges, is_kept: Tensor) -> None:
        self.kept = places_of(is_kept)
        super().__init__(edges.sender[self.kept], edges.index[self.kept], edges.size, edges.senders)


def without_loops(edges: Edges) -> SomeEdges:
    return edges.remember("others", lambda: SomeEdges(edges, edges.sender != edges.index))


def edge_mask(masks: Any, name: str, edges: Edges, like: Tensor) -> Tensor:
    if name not in masks:
        return like.new_ones(edges.rows, 1)
    return require_tensor(masks[name], f"the mask of {name}", (edges.rows,)).to(like)[:, None]


def if_smaller_end(matrix: Tensor, edges: Edges, end: str) -> Tensor | None:
    """A matrix that commutes with a sum over the edges is applied at the end with fewer nodes."""
    # A compiled model serves sets of any sizes, so it may not compare them.
    is_early = not torch.compiler.is_compiling() and edges.senders < edges.size
    return matrix if is_early == (end == "j") else None


def linear_if_given(x: Tensor, matrix: Tensor | None) -> Tensor:
    return x if matrix is None else F.linear(x, matrix)
