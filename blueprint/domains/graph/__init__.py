"""Graphs: nodes with an edge list, batched as in PyTorch Geometric."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from blueprint.domains.base import SPACE_KINDS
from blueprint.domains.graph.scales import COARSENINGS, REASONS, explain_dropped_nodes
from blueprint.domains.layout import (
    BATCH_ARGUMENTS,
    Layout,
    argument,
    batched_nodes,
    counted_samples,
    first_node_input,
    has_given_sets,
)
from blueprint.domains.points import Points
from blueprint.ir import ops
from blueprint.ir.declarations import OWN, Argument, Field
from blueprint.ir.graph import NodeSet, Value
from blueprint.ir.program import Program
from blueprint.proofs.findings import Finding


class Graph(Points):
    name = "graph"
    kinds = (*SPACE_KINDS, "edges", "cluster")
    default_neighbors = "edges"
    coarsenings = COARSENINGS
    structure = (
        Argument(
            "edge_index",
            in_data=("edge_index", "adj_t"),
            only_if_used=True,
            store=(OWN, "edges", OWN),
        ),
        *BATCH_ARGUMENTS,
        Argument(
            "num_nodes",
            optional=True,
            in_data=("num_nodes",),
            only_if_used=True,
            annotation="int",
            store=(OWN,),
        ),
    )

    def enter(self, inputs: Sequence[Field]) -> Layout:
        samples = counted_samples(inputs, self.sets, "graph") if has_given_sets(self.sets) else None
        nodes = batched_nodes(inputs, NodeSet(), samples or argument("num_samples"))
        first = first_node_input(inputs)
        layout = Layout(nodes, first.name if first else "num_nodes", samples=samples)
        edges = ops.GivenEdges("edge_index")(argument("edge_index"), layout.nodes)
        layout.edge_sets["edges"] = edges
        return layout

    def prove_own(self, program: Program) -> Iterable[Finding]:
        return explain_dropped_nodes(super().prove_own(program))

    def why(self, value: Value) -> str:
        return REASONS.get(type(value.op)) or super().why(value)


DOMAIN = Graph
