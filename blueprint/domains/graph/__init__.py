"""Graphs: nodes with an edge list, batched as in PyTorch Geometric."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from blueprint.domains.base import SPACE_KINDS
from blueprint.domains.graph.scales import COARSENINGS, REASONS, explain_dropped_nodes
from blueprint.domains.layout import (
    BATCH_ARGUMENTS,
    Layout,
    argument,
    channel_axes,
    first_node_input,
)
from blueprint.domains.points import Points
from blueprint.ir import primitives as p
from blueprint.ir.graph import Primitive, Value
from blueprint.ir.program import Argument, Field, Program
from blueprint.proofs.findings import Finding

BATCHED_NODES = Primitive("nodes", "batched_nodes({0}, {name!r}, {axes}, {1}, {2})", makes="node")
COUNTED_NODES = Primitive("nodes", "counted_nodes({0}, {1}, {2}, like)", makes="node")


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
        attrs = {"name": name, "axes": 1 + channel_axes(first) if first else None}
        nodes = Value(BATCHED_NODES if first else COUNTED_NODES, args, attrs=attrs)
        layout = Layout(nodes, name)
        layout.edge_sets["edges"] = Value(
            p.GIVEN_EDGES, (argument("edge_index"), nodes), nodes, attrs={"name": "edge_index"}
        )
        return layout

    def prove(self, program: Program) -> Iterable[Finding]:
        return explain_dropped_nodes(super().prove(program))

    def why(self, value: Value) -> str:
        return REASONS.get(value.op) or super().why(value)


DOMAIN = Graph
