"""Sums over neighbours with a matrix for each label of an edge, on a GPU."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from blueprint.runtime.core.layer_calls import is_unhooked
from blueprint.runtime.core.linear_by import LabelTiles, LinearBy
from blueprint.runtime.fused.kernel import FusedKernel
from blueprint.runtime.fused.loops import Loops
from blueprint.runtime.graph.by_label import sum_by_label
from blueprint.runtime.graph.edges import Edges
from blueprint.runtime.triton.launcher import edges_by


def tiled_edges(edges: Edges, tiles: LabelTiles, ends: str) -> Edges:
    """The edges in tiles of one label. No node's sorted edges include a tile's spare places."""
    j, i = (x.index_select(0, tiles.sources) for x in (edges.sender, edges.index))
    tiled = Edges(j, i, edges.size, edges.senders)
    for end in ends:
        *tables, number = edges_by(edges, end)
        tiled.memo["sorted", end] = [*tables, tiles.places.index_select(0, number)]
    return tiled


class LabelKernel(FusedKernel):
    """It takes the senders' rows, a matrix for each tile of edges, and each edge's weight."""

    def __init__(self, inputs: int, outputs: int, loops: Loops, on_cpu: bool) -> None:
        takes = [("sender", inputs), ("constant", inputs * outputs), ("edge", 1)]
        super().__init__(takes, [("node", outputs)], loops)
        self.on_cpu = on_cpu

    def sizes(self, site: Edges) -> dict[str, int]:
        return {"node": site.size, "sender": site.senders, "edge": site.rows}

    def accepts(self, site: Edges, inputs: Sequence[Tensor]) -> bool:
        return super().accepts(site, [inputs[0], inputs[1][:1], inputs[2]])

    def is_ready(self, twin: Any, inputs: Sequence[Tensor], wanted: int) -> bool:
        return super().is_ready(twin, [inputs[0], inputs[1][:1], inputs[2]], wanted)

    def twin(self, edges: Edges, x: Tensor, matrices: Tensor, weight: Tensor) -> tuple[Tensor]:
        products = edges.at_j(x).unflatten(0, (len(matrices), -1)) @ matrices.mT
        return (edges.sum(weight * products.flatten(0, 1)),)

    def summed(
        self,
        x: Tensor,
        layer: Any,
        label: Tensor,
        edges: Edges,
        weight: Any = None,
        mean: bool = False,
    ) -> Tensor:
        is_here = (self.on_cpu or not x.is_cpu) and self.suits(edges, [x, label]) and edges.rows > 0
        if not (is_here and type(layer) is LinearBy and is_unhooked(layer)):
            return sum_by_label(x, layer, label, edges, weight, mean)
        matrices: Tensor = layer.weight
        tiles = LabelTiles(label, len(matrices))
        if x.shape[1] < self.takes[0][1]:
            biases = torch.zeros_like(matrices[..., 0]) if layer.bias is None else layer.bias
            x, matrices = F.pad(x, (0, 1), value=1), torch.cat([matrices, biases[..., None]], 2)
        # Unlike that of indexing, the gradient of an embedding is summed without atomics.
        matrices = F.embedding(tiles.owners, matrices.flatten(1)).view(-1, *matrices.shape[1:])
        weight = x.new_ones(edges.rows, 1) if weight is None else weight
        weight = weight.new_zeros(len(tiles.sources), 1).index_copy(0, tiles.places, weight)
        tiled = tiled_edges(edges, tiles, "ij" if torch.is_grad_enabled() else "i")
        (total,) = self(self.twin, tiled, x, matrices, weight)
        return total / edges.counts().clamp(min=1)[:, None] if mean else total
