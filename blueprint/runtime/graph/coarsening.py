"""Coarser graphs: clusters of nodes, or the nodes with the best scores."""

import torch
from torch import Tensor

from blueprint.runtime.core.checks import require
from blueprint.runtime.core.groups import Groups, widened
from blueprint.runtime.core.nodes import Nodes
from blueprint.runtime.core.waiting import places_of
from blueprint.runtime.graph.edges import Edges


def number_pairs(major: Tensor, minor: Tensor) -> tuple[Tensor, Tensor]:
    """Numbers the distinct pairs, ascending. Gives each row's number, and a row for each number."""
    order = minor.argsort(stable=True)
    order = order[major[order].argsort(stable=True)]
    major, minor = major[order], minor[order]
    place = torch.arange(order.shape[0], device=order.device)
    before = (place - 1).clamp(min=0)
    is_new = (place == 0) | (major != major[before]) | (minor != minor[before])
    numbers = torch.zeros_like(order).scatter(0, order, is_new.cumsum(0) - 1)
    return numbers, order[places_of(is_new)]


class Clusters(Groups):
    """The nodes of one sample that share a label form one of the `coarse` nodes."""

    def __init__(self, nodes: Nodes, labels: Tensor) -> None:
        cluster, self.member = number_pairs(nodes.index, labels)
        super().__init__(cluster, self.member.shape[0])
        self.coarse = Nodes(nodes.index[self.member], nodes.size)

    def coarse_edges(self, edges: Edges) -> Edges:
        """One edge from a cluster to another wherever a member sends to a member."""
        sender, receiver = edges.at_j(self.index), edges.at_i(self.index)
        _, distinct = number_pairs(receiver, sender)
        between = distinct[places_of(sender[distinct] != receiver[distinct])]
        return Edges(sender[between], receiver[between], self.size)

    def common_label(self, labels: Tensor, name: str) -> Tensor:
        common = labels[self.member]
        message = f"{name} must give one label to all the members of a cluster that pools earlier"
        require(self.spread(common) == labels, message)
        return common


def among_top(score: Tensor, nodes: Nodes, ratio: tuple[int, int]) -> Tensor:
    """Whether a node is in the best share of its sample, rounded up, or ties with the last one."""
    score = widened(score.detach()[:, 0])
    require(~score.isnan(), "top got a score that is NaN")
    order = score.argsort(descending=True)
    order = order[nodes.index[order].argsort(stable=True)]
    counts = nodes.counts()
    wanted = (counts * ratio[0] + ratio[1] - 1) // ratio[1]
    cut = score[order[nodes.spread(counts.cumsum(0) - counts + wanted - 1)]]
    # Nodes that a symmetry exchanges have scores that are equal only up to rounding.
    rounding = torch.finfo(score.dtype).eps ** 0.75
    return (score >= cut) | torch.isclose(score, cut, rtol=rounding, atol=0)


class KeptNodes:
    """The nodes where `is_kept` holds, in their old order, are the `coarse` nodes."""

    def __init__(self, nodes: Nodes, is_kept: Tensor) -> None:
        self.is_kept = is_kept
        self.places = places_of(is_kept)
        self.coarse = Nodes(nodes.index[self.places], nodes.size)

    def keep(self, x: Tensor) -> Tensor:
        return x.index_select(0, self.places)

    def restore(self, x: Tensor) -> Tensor:
        """The kept nodes' values in their old places, and 0 on the dropped nodes."""
        return x.new_zeros(self.is_kept.shape[0], *x.shape[1:]).index_put((self.places,), x)

    def coarse_edges(self, edges: Edges) -> Edges:
        """The edges that lost neither end."""
        left = places_of(edges.at_i(self.is_kept) & edges.at_j(self.is_kept))
        number = self.is_kept.cumsum(0) - 1
        return Edges(number[edges.sender[left]], number[edges.index[left]], self.coarse.rows)
