"""Random neighbours, for training."""

import torch
from torch import Tensor

from blueprint.runtime.core.groups import Groups
from blueprint.runtime.graph.edges import Edges


class SampledEdges(Edges):
    """For each node, at most k of the edges into it, drawn evenly. They keep their order."""

    def __init__(self, edges: Edges, k: int) -> None:
        shuffled = torch.rand(edges.rows, device=edges.index.device).argsort()
        is_early = Groups(edges.index[shuffled], edges.size).rank() < k
        self.drawn = torch.zeros_like(is_early).scatter(0, shuffled, is_early).nonzero()[:, 0]
        super().__init__(edges.sender[self.drawn], edges.index[self.drawn], edges.size)


def sample_edges(edges: Edges, k: int, training: bool) -> Edges:
    return SampledEdges(edges, k) if training else edges


def on_sampled(x: Tensor, edges: Edges) -> Tensor:
    """A field of the edges that these were drawn from. In eval mode they are the same ones."""
    return x.index_select(0, edges.drawn) if isinstance(edges, SampledEdges) else x
