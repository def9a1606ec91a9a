"""Random neighbours, for training."""

import torch
from torch import Tensor

from blueprint.runtime.core.groups import Groups
from blueprint.runtime.graph.edges import Edges
from blueprint.runtime.graph.relations import SomeEdges


class SampledEdges(SomeEdges):
    """For each node, at most k of the edges into it, drawn evenly."""

    def __init__(self, edges: Edges, k: int) -> None:
        shuffled = torch.rand(edges.rows, device=edges.index.device).argsort()
        is_early = Groups(edges.index[shuffled], edges.size).rank() < k
        super().__init__(edges, torch.zeros_like(is_early).scatter(0, shuffled, is_early))


def sample_edges(edges: Edges, k: int, training: bool) -> Edges:
    return SampledEdges(edges, k) if training else edges


def on_sampled(x: Tensor, edges: Edges) -> Tensor:
    """A field of the edges that these were drawn from. In eval mode they are the same ones."""
    return x.index_select(0, edges.kept) if isinstance(edges, SampledEdges) else x
