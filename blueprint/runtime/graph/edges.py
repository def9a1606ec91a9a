"""Edge sets: who sends to whom."""

from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.checks import (
    below,
    can_remember,
    index_rows,
    require,
)
from blueprint.runtime.core.groups import Groups
from blueprint.runtime.core.memory import RECENT
from blueprint.runtime.core.nodes import Nodes


class Edges(Groups):
    """Edge e runs from node j = `sender[e]` to node i = `index[e]`, among `size` nodes."""

    def __init__(self, sender: Tensor, receiver: Tensor, size: int) -> None:
        super().__init__(receiver, size)
        self.sender = sender

    def at_i(self, x: Tensor) -> Tensor:
        return self.spread(x)

    def at_j(self, x: Tensor) -> Tensor:
        return self.by_sender().spread(x)

    def by_sender(self) -> Groups:
        return self.remember("by_sender", lambda: Groups(self.sender, self.size))

    def with_loops(self) -> "Edges":
        """These edges, followed by a loop for each node that has none."""

        def add_loops() -> Edges:
            is_loop = (self.sender == self.index).long()
            loops = is_loop.new_zeros(self.size).scatter_add(0, self.index, is_loop)
            added = (loops == 0).nonzero()[:, 0]
            return Edges(torch.cat([self.sender, added]), torch.cat([self.index, added]), self.size)

        return self.remember("with_loops", add_loops)

    def extend(self, x: Tensor, fill: Tensor) -> Tensor:
        """A field of the edges that these were made from, with `fill` on the added loops."""
        return torch.cat([x, fill.to(x.dtype).expand(self.rows - x.shape[0], *x.shape[1:])])


def remembered_edges(edge_index: Tensor, name: str, size: int) -> Edges:
    """The edges of an earlier call if they are the same, with all that was derived from them."""
    if not can_remember():
        sender, receiver = below(edge_index, name, size).contiguous()
        return Edges(sender, receiver, size)
    key = (size, edge_index.shape, edge_index.device, torch.is_inference_mode_enabled())
    recent = RECENT.get("graphs", [])
    # An edit through numpy leaves no trace on a tensor, so only a private copy can tell.
    for known, copy, edges in recent:
        if known == key and torch.equal(copy, edge_index):
            return edges
    copy = below(edge_index, name, size).clone(memory_format=torch.contiguous_format)
    edges = Edges(copy[0], copy[1], size)
    RECENT["graphs"] = [(key, copy, edges), *recent[:3]]
    return edges


def given_edges(edge_index: Any, name: str, nodes: Nodes) -> Edges:
    edges = remembered_edges(index_rows(edge_index, name, 2, "edges"), name, nodes.rows)
    if type(nodes) is Nodes:
        same_sample = edges.at_i(nodes.index) == edges.at_j(nodes.index)
        require(same_sample, f"{name} joins nodes that batch puts in different samples")
    return edges


def all_pairs(nodes: Nodes, keep: str = "all") -> Edges:
    """Pairs of nodes within a sample: `all`, `others` (j is not i) or `past` (j up to i)."""
    device = nodes.index.device
    members = nodes.pad(torch.arange(1, nodes.rows + 1, device=device))
    senders = nodes.spread(members) - 1
    wanted = senders >= 0
    own = torch.arange(nodes.rows, device=device)[:, None]
    if keep != "all":
        wanted = wanted & (senders != own if keep == "others" else senders <= own)
    receiver, place = wanted.nonzero().unbind(1)
    return Edges(senders[receiver, place], receiver, nodes.rows)
