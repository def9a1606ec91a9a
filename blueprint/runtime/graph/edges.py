"""Edge sets: who sends to whom."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from blueprint.runtime.core.checks import below, capturing, integers, require, tracing
from blueprint.runtime.core.data import edge_list
from blueprint.runtime.core.groups import Groups
from blueprint.runtime.core.internals import exporting
from blueprint.runtime.core.memory import remembered
from blueprint.runtime.core.nodes import EqualSamples, Nodes
from blueprint.runtime.core.runs import LONG_SUM, RUN_LENGTH
from blueprint.runtime.core.waiting import places_of, rows_and_columns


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
            lacks = i.new_zeros(self.size).scatter_add(0, i, (j == i).long()) == 0
            if is_captured := not torch.compiler.is_compiling() and capturing():
                require(lacks, "in a CUDA graph every node gains a loop, so no edge may be one")
            added = places_of(lacks, self.size if is_captured else None)
            looped = Edges(torch.cat([j, added]), torch.cat([i, added]), self.size)
            self.memo.setdefault("loops", looped)  # the wait may have brought an earlier call's
        return self.memo["loops"]

    def bags(self, reverse: bool) -> tuple[Tensor, ...]:
        """The edges as a bag for each receiver, followed by the hubs' edges in short runs."""
        if (key := ("bags", reverse)) in self.memo:
            return self.memo[key]
        source, target = (self.index, self.sender) if reverse else (self.sender, self.index)
        counts = Edges(source, target, size := self.senders if reverse else self.size).counts()
        if not size or (counts.is_cpu and int(counts.max()) <= LONG_SUM):
            order, starts, none = target.argsort(stable=True), counts.cumsum(0) - counts, counts[:0]
            return self.memo.setdefault(key, (order, source.gather(0, order), starts, none, none))
        ends = ((in_runs := counts * (counts > LONG_SUM)) // RUN_LENGTH).cumsum(0)
        order = target.add(in_runs.gather(0, target) > 0, alpha=size).argsort(stable=True)
        # A device isn't asked for the number of runs, and gets spare ones that are empty.
        total = int(ends[-1]) if ends.is_cpu else self.rows // RUN_LENGTH
        runs = torch.arange(total, device=ends.device)
        owners = torch.searchsorted(ends[:-1], runs, right=True)
        firsts = torch.searchsorted(owners, owners)  # for each run, its owner's first
        starts = F.pad(torch.cat([counts - in_runs, in_runs]).cumsum(0), (1, 0))
        cuts = (starts[size + owners] + (runs - firsts) * RUN_LENGTH).clamp(max=self.rows)
        starts = torch.cat([starts[:size], cuts])
        return self.memo.setdefault(key, (order, source.gather(0, order), starts, owners, firsts))

    def extend(self, x: Tensor, fill: Tensor) -> Tensor:
        """A field of the edges that these were made from, with `fill` on the added loops."""
        return torch.cat([x, fill.to(x.dtype).expand(self.rows - x.shape[0], *x.shape[1:])])


def checked_edges(edge_index: Any, name: str, size: int, batch: Tensor | None = None) -> Edges:
    """The caller's edges among `size` nodes, with all that earlier calls derived from them."""
    pairs = integers(edge_list(edge_index, name), name, (2, "edges"))
    edges = remembered(
        name, lambda x: Edges((y := below(x, name, size))[0], y[1], size), pairs, size
    )
    if batch is not None:
        is_within = batch.index_select(0, edges.sender) == batch.index_select(0, edges.index)
        require(is_within, f"{name} joins nodes that batch puts in different samples")
    return edges


def given_edges(edge_index: Any, name: str, nodes: Nodes) -> Edges:
    batch = None if hasattr(nodes, "shape") else nodes.index  # with one, there is one sample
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
    # An export must serve samples of any size, which these shapes would rule out.
    is_general = exporting() or torch.jit.is_tracing()
    if isinstance(nodes, EqualSamples) and not (is_general or (keep == "past" and tracing())):
        return pairs_in_equal_samples(nodes, keep)
    device = nodes.index.device
    members = nodes.pad(torch.arange(1, nodes.rows + 1, device=device))
    senders = nodes.spread(members) - 1
    wanted = senders >= 0
    own = torch.arange(nodes.rows, device=device)[:, None]
    if keep != "all":
        wanted = wanted & (senders != own if keep == "others" else senders <= own)
    count = nodes.memo.get("pairs")  # a device has sent it with the checks
    if count is not None and keep != "all":
        count = count - nodes.rows if keep == "others" else (count + nodes.rows) // 2
    receiver, place = rows_and_columns(wanted, count)
    return Edges(senders[receiver, place], receiver, nodes.rows)
