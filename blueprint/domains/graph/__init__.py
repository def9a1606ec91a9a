"""Graphs: nodes with an edge list, batched as in PyTorch Geometric."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from blueprint.domains.base import SPACE_KINDS
from blueprint.domains.graph.operations import BatchedNodes, CountedNodes
from blueprint.domains.graph.scales import COARSENINGS, REASONS, explain_dropped_nodes
from blueprint.domains.layout import (
    BATCH_ARGUMENTS,
    Layout,
    argument,
    channel_axes,
    first_node_input,
)
from blueprint.domains.points import Points
from blueprint.ir import ops
from blueprint.ir.declarations import Argument, Field
from blueprint.ir.graph import Value
from blueprint.ir.program import Program
from blueprint.proofs.findings import Finding


class Graph(Points):
    name = "graph"
    kinds = (*SPACE_KINDS, "edges", "cluster")
    default_neighbors = "edges"
    coarsenings = COARSENINGS
    structure = (
        Argument("edge_index", in_data=("edge_index", "adj_t"), only_if_used=True),
        *BATCH_ARGUMENTS,
        Argument(
            "num_nodes", optional=True, in_data=("num_nodes",), only_if_used=True, annotation="int"
        ),
    )

    def enter(self, inputs: Sequence[Field]) -> Layout:
        first = first_node_input(inputs)
        name = first.name if first else "num_nodes"
        args = (argument(name), argument("batch"), argument("num_samples"))
        op = BatchedNodes(name, 1 + channel_axes(first)) if first else CountedNodes()
        layout = Layout(op(*args), name)
        edges = ops.GivenEdges("edge_index")(argument("edge_index"), layout.nodes)
        layout.edge_sets["edges"] = edges
        return layout

    def prove_own(self, program: Program) -> Iterable[Finding]:
        return explain_dropped_nodes(super().prove_own(program))

    def why(self, value: Value) -> str:
        return REASONS.get(type(value.op)) or super().why(value)


DOMAIN = Graph
