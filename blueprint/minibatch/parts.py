"""Some nodes and edges of a graph."""

from __future__ import annotations

from dataclasses import dataclass

from torch import Tensor

from blueprint.minibatch.ways import Way


@dataclass
class Part:
    """Node sets go by their names, and edge sets by their arguments'."""

    nodes: dict[str, Tensor]  # by their numbers in the whole graph, as are `edges`
    edges: dict[str, Tensor]
    ends: dict[str, Tensor]  # [2, edges], as the part numbers its nodes
    listeners: dict[Way, list[Tensor]]  # the nodes that edges were drawn into, as in `nodes`
