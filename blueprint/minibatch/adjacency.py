"""An edge list, indexed so that edges into a few nodes are drawn without reading the rest."""

from __future__ import annotations

import torch
from torch import Tensor


def _distinct_draws(limits: Tensor, k: int, generator: torch.Generator) -> Tensor:
    """For each limit, k different numbers below it, by Floyd's algorithm: a hub costs no more."""
    draws = torch.randint(2**62, (len(limits), k), generator=generator)
    for step in range(k):
        highest = limits - k + step
        drawn = draws[:, step] % (highest + 1)
        is_taken = (draws[:, :step] == drawn[:, None]).any(1)
        draws[:, step] = torch.where(is_taken, highest, drawn)
    return draws


class Adjacency:
    """Edges go by their number in the caller's list."""

    def __init__(self, receivers: Tensor, size: int) -> None:
        self.by_receiver = receivers.argsort(stable=True)
        self.degrees = receivers.bincount(minlength=size)
        self.starts = self.degrees.cumsum(0) - self.degrees

    def first_into(self, nodes: Tensor) -> Tensor:
        """Each of the nodes must have an edge."""
        return self.by_receiver[self.starts[nodes]]

    def all_into(self, nodes: Tensor) -> Tensor:
        degrees = self.degrees[nodes]
        shifts = (self.starts[nodes] - (degrees.cumsum(0) - degrees)).repeat_interleave(degrees)
        return self.by_receiver[torch.arange(len(shifts)) + shifts]

    def draw_into(self, nodes: Tensor, k: int | None, generator: torch.Generator) -> Tensor:
        """At most k edges into each node, drawn evenly. None sets no limit."""
        if k is None or not (is_crowded := self.degrees[nodes] > k).any():
            return self.all_into(nodes)
        crowded = nodes[is_crowded]
        places = self.starts[crowded, None] + _distinct_draws(self.degrees[crowded], k, generator)
        return torch.cat([self.all_into(nodes[~is_crowded]), self.by_receiver[places.flatten()]])
