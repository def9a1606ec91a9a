"""A model's arguments for the whole graph, checked once and sorted by what their rows are."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from blueprint.backends.torch.data import listed_edges, reader, reads_positions
from blueprint.domains.layout import BatchedNodes
from blueprint.frontend.diagnostics import suggest
from blueprint.ir import ops
from blueprint.ir.graph import Value
from blueprint.ir.program import Program
from blueprint.minibatch.reach import listed_set
from blueprint.runtime.core import data
from blueprint.runtime.core.checks import below, integers, require_tensor, whole_number


def _by_name(program: Program, graph: Any) -> dict[str, Any]:
    if data.is_data(graph):
        if reads_positions(program):
            data.refuse_periodic(graph)
        return {
            x.name: getattr(data, reader(x))(graph, None, *x.in_data) for x in program.arguments
        }
    if not isinstance(graph, Mapping):
        kind = type(graph).__name__
        raise ValueError(f"graph must be a dict of the model's arguments or a Data, not a {kind}")
    names = [x.name for x in program.arguments]
    for name in graph.keys() - {*names, "edge_index", "num_nodes"}:
        advice = suggest(str(name), names, f"it takes {', '.join(names)}")
        raise ValueError(f"the model has no argument {name!r}: {advice}")
    return {name: graph.get(name) for name in names}


def _with_edge_lists(program: Program, given: dict[str, Any]) -> dict[str, Any]:
    """The arguments, with edge lists in the place of sparse matrices."""
    for edges in listed_edges(program):
        name, fields = edges.name, [given[field] for field in edges.fields]
        if edges.weights:
            given[name], given[edges.weights] = data.weighted_edge_list(
                given[name], name, given[edges.weights], *fields
            )
        else:
            data.require_sorted(given[name], name, *fields)
            given[name] = data.edge_list(given[name], name)
    return given


def _with_rows(x: Any, name: str, rows: int, what: str) -> Tensor:
    if require_tensor(x, name).shape[:1] != (rows,):
        found = list(x.shape)
        raise ValueError(f"{name} must have a row for each of the {rows} {what}, but is {found}")
    return x


def _edge_list(x: Any, name: str, size: int) -> Tensor:
    return below(integers(x, name, (2, "edges")), name, size).cpu()


class WholeGraph:
    """Holds the caller's tensors, and copies none that it can use as they are."""

    def __init__(self, program: Program, graph: Any) -> None:
        given = _with_edge_lists(program, _by_name(program, graph))
        counted_by = (x.op.parameter for x in program.values if isinstance(x.op, BatchedNodes))
        counter = next(counted_by, "num_nodes")
        self.is_counted = counter == "num_nodes"
        if self.is_counted:
            self.size = whole_number(given[counter], counter)
        elif require_tensor(given[counter], counter).dim() == 0:
            raise ValueError(f"{counter} must have a row for each node, but has no axes")
        else:
            self.size = len(given[counter])
        self.edge_sets = {
            x.op.parameter: _edge_list(given[x.op.parameter], x.op.parameter, self.size)
            for x in program.values
            if isinstance(x.op, ops.GivenEdges)
        }
        self.per_node: dict[str, Tensor] = {} if self.is_counted else {counter: given[counter]}
        self.per_edge: dict[str, dict[str, Tensor]] = {name: {} for name in self.edge_sets}
        # An input that no output reads still has its place in `forward`.
        self.fixed: dict[str, Any] = {x.name: None for x in program.arguments[:1]}
        for x in program.values:
            if isinstance(x.op, ops.Input):
                self._add(x.op.parameter, x, given)

    def _add(self, name: str, x: Value, given: Mapping[str, Any]) -> None:
        if x.place == "node":
            self.per_node[name] = _with_rows(given[name], name, self.size, "nodes")
        elif x.place == "edge":
            edges = listed_set(x.args[1])
            rows = self.edge_sets[edges].shape[1]
            self.per_edge[edges][name] = _with_rows(given[name], name, rows, f"edges of {edges}")
        else:
            self.fixed[name] = require_tensor(given[name], name)
            if given["batch"] is not None:
                self.per_node["batch"] = _with_rows(given["batch"], "batch", self.size, "nodes")
                self.fixed["num_samples"] = len(given[name])
