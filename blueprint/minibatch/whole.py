"""A model's arguments for the whole graph, checked once and sorted by what their rows are."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from blueprint.backends.torch.data import takes_hetero_data
from blueprint.domains.layout import BatchedNodes, PaddedNodes, argument_for
from blueprint.ir import ops
from blueprint.ir.declarations import OWN
from blueprint.ir.graph import Value
from blueprint.ir.program import Program
from blueprint.minibatch.containers import given_arguments
from blueprint.minibatch.parts import Part
from blueprint.minibatch.ways import Way
from blueprint.runtime.core.checks import below, integers, require_tensor, whole_number
from blueprint.runtime.core.data import edge_list


def name_of(site: Value) -> str:
    """A node set's own name, or that of the argument that lists these edges."""
    return site.op.parameter if isinstance(site.op, ops.GivenEdges) else site.node_set.name


def _with_rows(x: Any, name: str, rows: int, what: str) -> Tensor:
    if require_tensor(x, name).shape[:1] != (rows,):
        found = list(x.shape)
        raise ValueError(f"{name} must have a row for each of the {rows} {what}, but is {found}")
    return x


def _rows(x: Any, name: str, what: str) -> int:
    if require_tensor(x, name).dim() == 0:
        raise ValueError(f"{name} must have a row for each {what}, but has no axes")
    return len(x)


class WholeGraph:
    """Holds the caller's tensors, and copies none that it can use as they are."""

    def __init__(self, program: Program, graph: Any) -> None:
        given = given_arguments(program, graph)
        self.has_named_sets = takes_hetero_data(program)
        self.sizes: dict[str, int] = {}  # of the sets that a batch holds a part of
        self.counts: dict[str, str] = {}  # for a set with no input, the argument that counts it
        self.edge_sets: dict[str, Tensor] = {}
        self.joined: dict[str, tuple[str, str]] = {}  # each edge set's senders and receivers
        self.per_node: dict[str, dict[str, Tensor]] = {}
        self.per_edge: dict[str, dict[str, Tensor]] = {}
        # An input that no output reads still has its place in `forward`.
        self.fixed: dict[str, Any] = {x.name: None for x in program.arguments[:1]}
        self.num_samples = 1  # unless an input differs by sample, a batch treats them as one
        self.samples: dict[str, Tensor] = {}
        for x in program.values:
            if isinstance(x.op, BatchedNodes):
                self._add_nodes(x.op, given)
            elif isinstance(x.op, PaddedNodes):
                self._add_per_sample(x.op.parameter, given)
                mask = argument_for(x.op.nodes.name, "mask")
                self.fixed[mask] = given[mask]
            elif isinstance(x.op, ops.GivenEdges):
                self._add_edges(x, given)
            elif isinstance(x.op, ops.Input):
                self._add_input(x.op.parameter, x.args[1], given)
        if any(x is not None for x in self.fixed.values()):
            self._add_samples(given)

    def _add_nodes(self, op: BatchedNodes, given: Mapping[str, Any]) -> None:
        nodes, name = op.nodes.name, op.parameter
        batch = argument_for(nodes, "batch")
        self.per_node[nodes] = {}
        if op.axes:
            self.sizes[nodes] = _rows(given[name], name, "node")
            self.per_node[nodes][name] = given[name]
            return
        self.counts[nodes] = name
        if given[name] is not None:
            self.sizes[nodes] = whole_number(given[name], name)
        elif given[batch] is not None:
            self.sizes[nodes] = _rows(given[batch], batch, "node")
        else:
            raise ValueError(f"{name} must be given, as the model has no input on those nodes")

    def _add_edges(self, edges: Value, given: Mapping[str, Any]) -> None:
        name = name_of(edges)
        ends = self.joined[name] = name_of(edges.relation.source), name_of(edges.relation.target)
        senders, receivers = (self.sizes[nodes] for nodes in ends)
        shape = None if ends[0] == ends[1] else (receivers, senders)
        listed = integers(edge_list(given[name], name, shape), name, (2, "edges"))
        for row, size in enumerate((senders, receivers)):
            below(listed[row], f"row {row} of {name}" if shape else name, size)
        self.edge_sets[name], self.per_edge[name] = listed.cpu(), {}

    def _add_input(self, name: str, site: Value, given: Mapping[str, Any]) -> None:
        if site.is_edge_set:
            edges = name_of(site)
            rows = self.edge_sets[edges].shape[1]
            self.per_edge[edges][name] = _with_rows(given[name], name, rows, f"edges of {edges}")
        elif isinstance(site.op, BatchedNodes):
            self.per_node[name_of(site)][name] = self._on_nodes(name, name_of(site), given)
        else:
            self._add_per_sample(name, given)

    def _on_nodes(self, name: str, nodes: str, given: Mapping[str, Any]) -> Tensor:
        what = "nodes" if nodes == OWN else f"nodes of {nodes}"
        return _with_rows(given[name], name, self.sizes[nodes], what)

    def _add_per_sample(self, name: str, given: Mapping[str, Any]) -> None:
        self.num_samples = _rows(given[name], name, "sample")
        self.fixed[name] = given[name]

    def _add_samples(self, given: Mapping[str, Any]) -> None:
        for nodes in self.sizes:
            name = argument_for(nodes, "batch")
            if given[name] is not None:
                batch = self.per_node[nodes][name] = self._on_nodes(name, nodes, given)
                numbers = integers(batch, name, ("nodes",))
                self.samples[nodes] = below(numbers, name, self.num_samples).cpu()
                self.fixed["num_samples"] = self.num_samples

    def senders(self, way: Way) -> str:
        return self.joined[way.edges][way.sending_row]

    def receivers(self, way: Way) -> str:
        return self.joined[way.edges][way.receiving_row]

    def samples_of(self, nodes: str, numbers: Tensor) -> Tensor:
        return self.samples[nodes][numbers] if nodes in self.samples else torch.zeros_like(numbers)

    def arguments_for(self, part: Part) -> dict[str, Any]:
        arguments = self.fixed | part.ends
        for nodes, fields in self.per_node.items():
            arguments |= {name: x[part.nodes[nodes]] for name, x in fields.items()}
        for edges, fields in self.per_edge.items():
            arguments |= {name: x[part.edges[edges]] for name, x in fields.items()}
        return arguments | {name: len(part.nodes[nodes]) for nodes, name in self.counts.items()}
