"""Edge sets: who sends to whom."""

from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.checks import below, integers, require, tracing
from blueprint.runtime.core.data import edge_list
from blueprint.runtime.core.groups import Groups
from blueprint.runtime.core.memory import remembered
from blueprint.runtime.core.nodes import EqualSamples, Nodes
from blueprint.runtime.core.runs import LONG_SUM, RUN_LENGTH


class Edges(Groups):
    """Edge e runs from j = `sender[e]`, one of `senders` nodes, to i = `index[e]`, of `size`."""

    def __init__(self, j: Tensor, i: Tensor, size: int, senders: int | None = None) -> None:
        self.sender, self.index, self.size, self.rows = j, i, size, i.shape[0]
        self.senders = size if senders is None else senders
        self.memo: dict[Any, Any] = {}

    def at_i(self, x: Tensor) -> Tensor:
        return self.spread(x)

    def at_j(self, x: Tensor) -> Tensor:
        return self.by_sender().spread(x)

    def by_sender(self) -> Groups:
        return self.remember("by_sender", lambda: Groups(self.sender, self.senders))

    def with_loops(self) -> "Edges":
        """These edges, followed by a loop for each node that has none."""
        if "loops" not in self.memo:
            j, i = self.sender, self.index
            added = (i.new_zeros(self.size).scatter_add(0, i, (j == i).long()) == 0).nonzero()[:, 0]
            self.memo["loops"] = Edges(torch.cat([j, added]), torch.cat([i, added]), self.size)
        return self.memo["loops"]

    def bags(self, reverse: bool) -> tuple[Tensor, ...]:
        """The edges as a bag for each receiver, followed by the hubs' edges in short runs."""
        if (key := ("bags", reverse)) not in self.memo:
            source, target = (self.index, self.sender) if reverse else (self.sender, self.index)
            counts = target.bincount(minlength=self.senders if reverse else self.size)
            size, is_hub = len(counts), counts > LONG_SUM
            order = target.add(is_hub.gather(0, target), alpha=size).argsort(stable=True)
            hubs, runs = is_hub.nonzero()[:, 0], counts[is_hub] // RUN_LENGTH
            owners = torch.repeat_interleave(runs)  # for each run, its place in `hubs`
            sizes = torch.cat([counts * ~is_hub, torch.full_like(owners, RUN_LENGTH)])
            sizes[size - 1 + runs.cumsum(0)] += counts[hubs] % RUN_LENGTH  # a hub's last run
            self.memo[key] = order, source.gather(0, order), sizes.cumsum(0) - sizes, hubs, owners
        return self.memo[key]

    def extend(self, x: Tensor, fill: Tensor) -> Tensor:
        """A field of the edges that these were made from, with `fill` on the added loops."""
        return torch.cat([x, fill.to(x.dtype).expand(self.rows - x.shape[0], *x.shape[1:])])


def checked_edges(edge_index: Any, name: str, size: int, batch: Tensor | None = None) -> Edges:
    """The caller's edges among `size` nodes, with all that earlier calls derived from them."""
    pairs = integers(edge_list(edge_index, name), name, (2, "edges"))
    edges = remembered(name, lambda x: Edges(below(x, name, size)[0], x[1], size), pairs, size)
    if batch is not None:
        is_within = batch.index_select(0, edges.sender) == batch.index_select(0, edges.index)
        require(is_within, f"{name} joins nodes that batch puts in different samples")
    return edges


def given_edges(edge_index: Any, name: str, nodes: Nodes) -> Edges:
    batch = nodes.index if type(nodes) is Nodes else None  # else there is only one sample
    return checked_edges(edge_index, name, nodes.rows, batch)


def pairs_in_equal_samples(nodes: EqualSamples, keep: str) -> Edges:
    n, device = nodes.length, nodes.device
    if keep == "past":
        i, j = torch.tril_indices(n, n, device=device)
    else:
        places = torch.arange(n, device=device)[:, None]
        i, j = torch.broadcast_tensors(places, places[1:].T - 1 if keep == "others" else places.T)
        j = j + (j >= i) if keep == "others" else j
    starts = n * torch.arange(nodes.size, device=device)[:, None, None]
    return Edges((starts + j).flatten(), (starts + i).flatten(), nodes.rows)


def all_pairs(nodes: Nodes, keep: str = "all") -> Edges:
    """Pairs of nodes within a sample: `all`, `others` (j is not i) or `past` (j up to i)."""
    if isinstance(nodes, EqualSamples) and not tracing():
        return pairs_in_equal_samples(nodes, keep)
    device = nodes.index.device
    members = nodes.pad(torch.arange(1, nodes.rows + 1, device=device))
    senders = nodes.spread(members) - 1
    wanted = senders >= 0
    own = torch.arange(nodes.rows, device=device)[:, None]
    if keep != "all":
        wanted = wanted & (senders != own if keep == "others" else senders <= own)
    receiver, place = wanted.nonzero().unbind(1)
    return Edges(senders[receiver, place], receiver, nodes.rows)
