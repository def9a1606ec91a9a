"""The opening of `forward`, which turns PyTorch Geometric's containers into plain tensors.

if is_data(x):
    edge_index = from_data(x, edge_index, "edge_index", "adj_t")
    x = from_data(x, None, "x")
edge_index = edge_list(edge_index, "edge_index")
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from blueprint.ir import primitives as p
from blueprint.ir.program import Argument, Program


@dataclass(frozen=True)
class ListedEdges:
    """An edge set that the caller lists and the inputs on it, by their arguments' names."""

    name: str
    weights: str | None  # the input that the values of a sparse matrix may supply
    fields: tuple[str, ...]  # the other inputs


def _used_arguments(program: Program) -> list[Argument]:
    used = {x["name"] for x in program.values if x.op is p.ARGUMENT}
    return [x for x in program.arguments if x.name in used]


def takes_data(program: Program) -> bool:
    """Whether a `Data` may stand in the place of the first argument, and supply all of them."""
    arguments = program.arguments
    return any(x.optional and x.in_data for x in arguments) and not arguments[0].optional


def reads_positions(program: Program) -> bool:
    return any(
        "pos" in x.in_data or (x.field and x.field.kind == "position")
        for x in _used_arguments(program)
    )


def reader(argument: Argument) -> str:
    """The function of `runtime.data` that fetches this argument, and allows for batching."""
    if argument.field is None or argument.field.kind == "cluster":  # shifted labels group alike
        return "from_data"
    if argument.field.kind == "edges":
        return "from_data" if "index" in argument.name else "edges_from_data"
    is_shifted = "index" in argument.name or "batch" in argument.name or argument.name == "face"
    return "unshifted_from_data" if is_shifted else "from_data"


def listed_edges(program: Program) -> list[ListedEdges]:
    used, found = _used_arguments(program), []
    for edges in used:
        if edges.name == "edge_index" and edges.field is None:
            site = "edges"
        elif edges.field and edges.field.kind == "edges":
            site = edges.name
        else:
            continue
        inputs = [x for x in used if x.field and x.field.per == site]
        scalars = [x for x in inputs if x.field and x.field.kind == "scalar"]
        if len(scalars) > 1:
            scalars = [x for x in scalars if x.name == "edge_weight"]
        weights = scalars[0].name if scalars else None
        found.append(
            ListedEdges(edges.name, weights, tuple(x.name for x in inputs if x.name != weights))
        )
    return found


def unpacking(program: Program, local_names: Mapping[str, str]) -> list[str]:
    """The statements that run if the first argument is a `Data`."""
    first = program.arguments[0]
    data, statements = local_names[first.name], []
    if reads_positions(program):
        statements.append(f"refuse_periodic({data})")
    others = [x for x in _used_arguments(program) if x.in_data and x is not first]
    for x in [*others, first]:
        given = "None" if x is first else local_names[x.name]
        names = ", ".join(f'"{name}"' for name in x.in_data)
        statements.append(f"{local_names[x.name]} = {reader(x)}({data}, {given}, {names})")
    return statements


def edge_listing(program: Program, local_names: Mapping[str, str]) -> list[str]:
    """The statements that turn sparse matrices into edge lists."""
    statements = []
    for edges in listed_edges(program):
        local, name = local_names[edges.name], f'"{edges.name}"'
        fields = [local_names[field] for field in edges.fields]
        if edges.weights:
            weights = local_names[edges.weights]
            call = f"weighted_edge_list({', '.join([local, name, weights, *fields])})"
            statements.append(f"{local}, {weights} = {call}")
        else:
            statements.append(f"{local} = edge_list({', '.join([local, name, *fields])})")
    return statements
