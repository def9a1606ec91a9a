"""The part of a graph that some seeds' outputs depend on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from blueprint.ir.declarations import OWN
from blueprint.ir.graph import Value
from blueprint.minibatch.adjacency import Adjacency
from blueprint.minibatch.parts import Part
from blueprint.minibatch.reach import Reach
from blueprint.minibatch.stand_ins import StandIns
from blueprint.minibatch.ways import Way
from blueprint.minibatch.whole import WholeGraph, name_of


class MiniBatch(NamedTuple):
    """`model(**batch.inputs)[batch.rows]` is the output at `batch.seeds`."""

    inputs: dict[str, Any]
    rows: Tensor
    seeds: Tensor  # by their numbers in the whole graph, as are `nodes`
    nodes: Tensor | dict[str, Tensor]  # by set, if the spec declares `graph` sets

    def to(self, *where: Any, **options: Any) -> MiniBatch:
        """On another device. Takes what `Tensor.to` takes for a device."""

        def moved(x: Any) -> Any:
            if isinstance(x, dict):
                return {name: moved(entry) for name, entry in x.items()}
            return x.to(*where, **options) if isinstance(x, Tensor) else x

        return MiniBatch(*map(moved, self))


def _distinct(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts).unique() if parts else torch.empty(0, dtype=torch.long)


class Subgraphs:
    """Nodes and edges keep their order, so that even an aggregator that reads it is served."""

    def __init__(
        self, graph: WholeGraph, site: Value, reach: Reach, fanout: Sequence[int | None]
    ) -> None:
        self.graph, self.reach, self.fanout = graph, reach, fanout
        self.seed_set, self.seeds_are_edges = name_of(site), site.is_edge_set
        self.adjacency = {
            way: Adjacency(
                graph.edge_sets[way.edges][way.receiving_row], graph.sizes[graph.receivers(way)]
            )
            for way, hops in reach.hops.items()
            if hops or reach.singular
        }

    @property
    def possible_seeds(self) -> int:
        if self.seeds_are_edges:
            return self.graph.edge_sets[self.seed_set].shape[1]
        return self.graph.sizes[self.seed_set]

    def _explore(self, seeds: Tensor, generator: torch.Generator) -> Part:
        """The nodes and edges, ascending. Their `ends` are left to be filled in."""
        graph = self.graph
        drawn: dict[str, list[Tensor]] = {name: [] for name in graph.edge_sets}
        reached: dict[str, list[Tensor]] = {name: [] for name in graph.sizes}
        if self.seeds_are_edges:
            drawn[self.seed_set].append(seeds)
            for row, name in enumerate(graph.joined[self.seed_set]):
                reached[name].append(graph.edge_sets[self.seed_set][row, seeds])
        else:
            reached[self.seed_set].append(seeds)
        frontier = {name: _distinct(parts) for name, parts in reached.items()}
        nodes = dict(frontier)
        listeners: dict[Way, list[Tensor]] = {way: [] for way in self.adjacency}
        for hop, k in enumerate(self.fanout):
            reached = {name: [] for name in nodes}
            for way, adjacency in self.adjacency.items():
                receivers = frontier[graph.receivers(way)]
                if hop < self.reach.hops[way] and len(receivers):
                    edges = adjacency.draw_into(receivers, k, generator)
                    drawn[way.edges].append(edges)
                    listeners[way].append(receivers)
                    senders = graph.edge_sets[way.edges][way.sending_row]
                    reached[graph.senders(way)].append(senders.index_select(0, edges))
            for name, parts in reached.items():
                found = _distinct(parts)
                frontier[name] = found[~torch.isin(found, nodes[name], assume_unique=True)]
                nodes[name] = torch.cat([nodes[name], frontier[name]])
        nodes = {name: numbers.sort().values for name, numbers in nodes.items()}
        return Part(nodes, {name: _distinct(x) for name, x in drawn.items()}, {}, listeners)

    def _renumbered_ends(self, part: Part) -> dict[str, Tensor]:
        graph, local, ends = self.graph, {}, {}
        for name, nodes in part.nodes.items():
            # Left unfilled, this costs only the pages that the batch's nodes touch.
            local[name] = torch.empty(graph.sizes[name], dtype=torch.long)
            local[name][nodes] = torch.arange(len(nodes))
        for name, edges in part.edges.items():
            rows = zip(graph.joined[name], graph.edge_sets[name], strict=True)
            ends[name] = torch.stack(
                [local[end].index_select(0, row.index_select(0, edges)) for end, row in rows]
            )
        return ends

    def around(self, seeds: Tensor, generator: torch.Generator) -> MiniBatch:
        part = self._explore(seeds, generator)
        part.ends = self._renumbered_ends(part)
        among = part.edges if self.seeds_are_edges else part.nodes
        rows = torch.searchsorted(among[self.seed_set], seeds)
        if self.reach.singular:
            StandIns(self.graph, self.adjacency, part).add_all()
        nodes = part.nodes if self.graph.has_named_sets else part.nodes[OWN]
        return MiniBatch(self.graph.arguments_for(part), rows, seeds, nodes)
