"""The model's arguments, from a dict or from one of PyTorch Geometric's containers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from blueprint.backends.torch.data import listed_edges, reader, reads_positions, takes_hetero_data
from blueprint.frontend.diagnostics import suggest
from blueprint.ir import ops
from blueprint.ir.program import Program
from blueprint.runtime.core import data
from blueprint.runtime.core.hetero import from_store


def _from_mapping(program: Program, graph: Mapping[str, Any]) -> dict[str, Any]:
    names = [x.name for x in program.arguments]
    # A model takes these only if it reads them, which a caller can't be expected to know.
    batches = [x.name for x in program.arguments if x.optional and "batch" in x.in_data]
    counts = [name.removesuffix("batch") + "num_nodes" for name in batches]
    if unknown := [name for name in graph if name not in (*names, *counts, "edge_index")]:
        advice = suggest(str(unknown[0]), names, f"it takes {', '.join(names)}")
        raise ValueError(f"the model has no argument {unknown[0]!r}: {advice}")
    return {name: graph.get(name) for name in names}


def _by_name(program: Program, graph: Any) -> dict[str, Any]:
    is_split = takes_hetero_data(program)
    is_container = hasattr(graph, "edge_items") if is_split else data.is_data(graph)
    if not is_container:
        if isinstance(graph, Mapping):
            return _from_mapping(program, graph)
        wanted, kind = "HeteroData" if is_split else "Data", type(graph).__name__
        raise ValueError(
            f"graph must be a dict of the model's arguments or a {wanted}, not a {kind}"
        )
    if reads_positions(program):
        data.refuse_periodic(graph)
    used = {x.op.parameter for x in program.values if isinstance(x.op, ops.Argument)}
    arguments = [x for x in program.arguments if x.name in used]
    if is_split:
        return {x.name: from_store(graph, x.store, None, *x.in_data) for x in arguments}
    return {x.name: getattr(data, reader(x))(graph, None, *x.in_data) for x in arguments}


def given_arguments(program: Program, graph: Any) -> dict[str, Any]:
    """By name. A sparse matrix's values have become the weights that they stand for."""
    given = _by_name(program, graph)
    for edges in listed_edges(program):
        name, fields = edges.name, [given[field] for field in edges.fields]
        if edges.weights:
            given[name], given[edges.weights] = data.weighted_edge_list(
                given[name], name, given[edges.weights], *fields, is_between=edges.is_between
            )
        else:
            data.require_sorted(given[name], name, *fields)
    return given
