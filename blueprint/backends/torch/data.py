"""The opening of `forward`, which turns PyTorch Geometric's containers into plain tensors.

if not isinstance(x, Tensor) and hasattr(x, "edge_index"):  # a PyTorch Geometric Data
    edge_index = from_data(x, edge_index, "edge_index", "adj_t")
    w = from_data(x, w, "w")
    x = from_data(x, None, "x")
edge_index, w = weighted_edge_list(edge_index, "edge_index", w)
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from blueprint.backends.torch.code import Code, bound, helper, listed, rt
from blueprint.ir import ops
from blueprint.ir.declarations import OWN, Argument
from blueprint.ir.program import Program


@dataclass(frozen=True)
class ListedEdges:
    """An edge set that the caller lists and the inputs on it, by their arguments' names."""

    name: str
    weights: str | None  # the input that the values of a sparse matrix may supply
    fields: tuple[str, ...]  # the other inputs
    is_between: bool  # two different sets


def _used_arguments(program: Program) -> list[Argument]:
    used = {x.op.parameter for x in program.values if isinstance(x.op, ops.Argument)}
    return [x for x in program.arguments if x.name in used]


def takes_data(program: Program) -> bool:
    """Whether a `Data` may stand in the place of the first argument, and supply all of them."""
    arguments = program.arguments
    return any("batch" in x.in_data for x in arguments if x.optional) and not arguments[0].optional


def takes_hetero_data(program: Program) -> bool:
    return any("batch" in x.in_data and x.store != (OWN,) for x in program.arguments if x.optional)


def reads_positions(program: Program) -> bool:
    return any(
        "pos" in x.in_data or (x.field and x.field.kind == "position")
        for x in _used_arguments(program)
    )


def reader(argument: Argument) -> str:
    """The function of `runtime.core.data` that fetches this argument, and allows for batching."""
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
        others = tuple(x.name for x in inputs if x.name != weights)
        is_between = edges.field is not None and len(set(edges.field.ends)) > 1
        found.append(ListedEdges(edges.name, weights, others, is_between))
    return found


def _unpacking(program: Program, names: Mapping[str, Code]) -> Iterator[Code]:
    first = program.arguments[0]
    data = names[first.name]
    is_split = takes_hetero_data(program)
    is_tensor = Code("isinstance")(data, rt.Tensor)
    is_data = Code("hasattr")(data, "edge_items" if is_split else "edge_index")
    yield Code("if not ", *bound(is_tensor), " and ", *bound(is_data), ":")
    takes_cell = any(x.name == "cell" and x.field is None for x in program.arguments)
    if reads_positions(program) and not takes_cell:
        yield Code("    ", *bound(rt.refuse_periodic(data)))
    others = [x for x in _used_arguments(program) if x.in_data and x is not first]
    for x in [*others, first]:
        given = None if x is first else names[x.name]
        if is_split:
            fetched = rt.from_store(data, x.store, given, *x.in_data)
        else:
            fetched = helper(reader(x))(data, given, *x.in_data)
        yield Code("    ", *bound(names[x.name]), " = ", *bound(fetched))


def preamble(program: Program, local_names: Mapping[str, str]) -> Iterator[Code]:
    """The lines that unpack a `Data`, and match a sparse matrix's entries to the edges' inputs."""
    names = {name: Code(local) for name, local in local_names.items()}
    if takes_data(program):
        yield from _unpacking(program, names)
    for edges in listed_edges(program):
        local, fields = names[edges.name], [names[field] for field in edges.fields]
        if edges.weights:
            options = {"is_between": True} if edges.is_between else {}
            call = rt.weighted_edge_list(
                local, edges.name, names[edges.weights], *fields, **options
            )
            yield Code(*listed([local, names[edges.weights]]), " = ", *bound(call))
        elif fields:
            yield rt.require_sorted(local, edges.name, *fields)
