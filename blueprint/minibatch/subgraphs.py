"""The part of a graph that some seeds' outputs depend on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from blueprint.minibatch.adjacency import Adjacency
from blueprint.minibatch.reach import Reach
from blueprint.minibatch.whole import WholeGraph


class MiniBatch(NamedTuple):
    """`model(**batch.inputs)[batch.rows]` is the output at `batch.seeds`."""

    inputs: dict[str, Any]
    rows: Tensor
    seeds: Tensor  # by their numbers in the whole graph, as are `nodes`
    nodes: Tensor

    def to(self, *where: Any, **options: Any) -> MiniBatch:
        """On another device. Takes what `Tensor.to` takes for a device."""

        def moved(x: Any) -> Any:
            return x.to(*where, **options) if isinstance(x, Tensor) else x

        return MiniBatch({name: moved(x) for name, x in self.inputs.items()}, *map(moved, self[1:]))


class Subgraphs:
    """Nodes and edges keep their order, so that even an aggregator that reads it is served."""

    def __init__(self, graph: WholeGraph, reach: Reach, fanout: Sequence[int | None]) -> None:
        self.graph, self.reach, self.fanout = graph, reach, fanout
        self.adjacency = {
            name: Adjacency(graph.edge_sets[name][1], graph.size)
            for name, hops in reach.hops.items()
            if hops
        }

    def _explore(
        self, seeds: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The nodes and each set's edges, by their numbers, ascending."""
        edge_sets, scored = self.graph.edge_sets, self.reach.scored
        drawn = {name: [seeds if name == scored else seeds[:0]] for name in edge_sets}
        nodes = frontier = (edge_sets[scored][:, seeds] if scored else seeds).unique()
        for hop, k in enumerate(self.fanout):
            senders = []
            for name, adjacency in self.adjacency.items():
                if hop < self.reach.hops[name]:
                    drawn[name].append(adjacency.draw_into(frontier, k, generator))
                    senders.append(edge_sets[name][0, drawn[name][-1]])
            reached = torch.cat(senders).unique()
            frontier = reached[~torch.isin(reached, nodes, assume_unique=True)]
            nodes = torch.cat([nodes, frontier])
        edges = {name: torch.cat(parts).unique() for name, parts in drawn.items()}
        return nodes.sort().values, edges

    def _add_stand_ins(
        self, nodes: Tensor, numbers: dict[str, Tensor], ends: dict[str, Tensor]
    ) -> None:
        """Gives one edge to each node at the rim, which has lost all of its own.

        No seed reads such a node's aggregates, but if a division by its degree made them NaN, so
        would be the weights' gradients. The edge has a real one's fields, and comes back from
        a node that this one sends to.
        """
        sender, receiver = torch.cat(list(ends.values()), 1)
        partner = torch.zeros_like(nodes).scatter_reduce(0, sender, receiver, "amax")
        for name, adjacency in self.adjacency.items():
            has_lost_all = (adjacency.degrees[nodes] > 0).index_fill(0, ends[name][1], False)
            rim = has_lost_all.nonzero()[:, 0]
            numbers[name] = torch.cat([numbers[name], adjacency.first_into(nodes[rim])])
            ends[name] = torch.cat([ends[name], torch.stack([partner[rim], rim])], 1)

    def around(self, seeds: Tensor, generator: torch.Generator) -> MiniBatch:
        graph, scored = self.graph, self.reach.scored
        nodes, numbers = self._explore(seeds, generator)
        # Left unfilled, this costs only the pages that the batch's nodes touch.
        local = torch.empty(graph.size, dtype=torch.long)
        local[nodes] = torch.arange(len(nodes))
        ends = {name: local[graph.edge_sets[name][:, edges]] for name, edges in numbers.items()}
        rows = torch.searchsorted(numbers[scored], seeds) if scored else local[seeds]
        if self.reach.singular:
            self._add_stand_ins(nodes, numbers, ends)
        inputs = graph.fixed | ends | {name: x[nodes] for name, x in graph.per_node.items()}
        for edge_set, fields in graph.per_edge.items():
            inputs |= {name: x[numbers[edge_set]] for name, x in fields.items()}
        if graph.is_counted:
            inputs["num_nodes"] = len(nodes)
        return MiniBatch(inputs, rows, seeds, nodes)
