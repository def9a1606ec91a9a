"""An edge for each node at the rim of a batch, which has lost all of its own.

No seed reads such a node's aggregates, but if a division by its degree made them NaN, so would be
the weights' gradients. The edge has a real one's fields. Under `reverse` its sender hears it too,
so that must be a *free* node: one whose aggregates no seed reads in that direction.
"""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor

from blueprint.minibatch.adjacency import Adjacency
from blueprint.minibatch.parts import Part
from blueprint.minibatch.ways import Way
from blueprint.minibatch.whole import WholeGraph

_NONE = -1


class StandIns:
    def __init__(self, graph: WholeGraph, adjacency: Mapping[Way, Adjacency], part: Part) -> None:
        self.graph, self.adjacency, self.part = graph, adjacency, part
        self.drawn = dict(part.nodes)  # without spares, and so ascending

    def _is_free(self, way: Way) -> Tensor:
        """For each receiver, whether no seed reads its edges."""
        receivers = self.graph.receivers(way)
        is_free = torch.ones_like(self.part.nodes[receivers], dtype=torch.bool)
        for listeners in self.part.listeners.get(way, ()):
            is_free[torch.searchsorted(self.drawn[receivers], listeners)] = False
        return is_free

    def _rim(self, way: Way) -> Tensor:
        senders, receivers = self.graph.senders(way), self.graph.receivers(way)
        ends = self.part.ends[way.edges]
        heard = ends[way.receiving_row]
        if senders == receivers:
            heard = heard[ends[0] != ends[1]]  # `others` drops a loop
        had_edges = self.adjacency[way].degrees[self.part.nodes[receivers]] > 0
        return (had_edges & self._is_free(way)).index_fill(0, heard, False).nonzero()[:, 0]

    def _linked(self, way: Way, is_free: Tensor) -> Tensor:
        """For each receiver, another node that it shares an edge with, and that may send to it."""
        graph = self.graph
        linked = torch.full_like(self.part.nodes[graph.receivers(way)], _NONE)
        for name, ends in self.part.ends.items():
            for link in (Way(name), Way(name).opposite):
                sets = graph.senders(link), graph.receivers(link)
                if sets != (graph.senders(way), graph.receivers(way)):
                    continue
                sender, receiver = ends[link.sending_row], ends[link.receiving_row]
                is_fit = is_free[sender]
                if sets[0] == sets[1]:
                    is_fit &= sender != receiver
                linked.scatter_reduce_(0, receiver, sender.where(is_fit, _NONE), "amax")
        return linked

    def _partners(self, way: Way, rim: Tensor) -> Tensor:
        """A free sender for each of these nodes: a near one, or else any in the same sample."""
        graph, nodes = self.graph, self.part.nodes
        senders, receivers = graph.senders(way), graph.receivers(way)
        is_free = self._is_free(way.opposite)
        free = is_free.nonzero()[:, 0]
        last_free = torch.full((graph.num_samples,), _NONE).scatter_reduce(
            0, graph.samples_of(senders, nodes[senders][free]), free, "amax"
        )
        far = last_free[graph.samples_of(receivers, nodes[receivers][rim])]
        if senders == receivers:
            far[far == rim] = _NONE
        near = self._linked(way, is_free)[rim]
        return near.where(near != _NONE, far)

    def _add(self, way: Way, rim: Tensor) -> None:
        part, senders = self.part, self.graph.senders(way)
        real = self.adjacency[way].first_into(part.nodes[self.graph.receivers(way)][rim])
        partners = self._partners(way, rim)
        # A sample that has no free sender gets a spare one, which is a copy of a real sender.
        is_alone = partners == _NONE
        real_senders = self.graph.edge_sets[way.edges][way.sending_row, real[is_alone]]
        samples, places = self.graph.samples_of(senders, real_senders).unique(return_inverse=True)
        spares = torch.zeros_like(samples).scatter_reduce(0, places, real_senders, "amax")
        partners[is_alone] = len(part.nodes[senders]) + places
        part.nodes[senders] = torch.cat([part.nodes[senders], spares])
        ends = torch.stack([rim, partners] if way.is_reversed else [partners, rim])
        part.edges[way.edges] = torch.cat([part.edges[way.edges], real])
        part.ends[way.edges] = torch.cat([part.ends[way.edges], ends], 1)

    def add_all(self) -> None:
        """A spare needs edges too. It is always free, so a set needs two at most in a sample."""
        served = 0
        while (count := sum(map(len, self.part.nodes.values()))) > served:
            served = count
            for way in self.adjacency:
                if len(rim := self._rim(way)):
                    self._add(way, rim)
