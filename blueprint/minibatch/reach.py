"""How far from an output a model reads, worked out from its IR."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from blueprint.domains.graph import Graph
from blueprint.frontend.diagnostics import Diagnostic, SpecError
from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value
from blueprint.ir.patterns import end_of, relation_read
from blueprint.ir.program import Program
from blueprint.ir.traits import Reads
from blueprint.report import Report

_WHOLE_GRAPH = "run the model on whole graphs, batched with `batch`"


@dataclass(frozen=True)
class Reach:
    """Edge sets go by the name of their argument, such as `edge_index`."""

    hops: Mapping[str, int]  # a set's edges are read into nodes fewer than this many hops away
    scored: str | None  # the set that outputs per edge lie on
    singular: bool  # a node that has lost all its edges may get a value that is not finite


def listed_set(edges: Value) -> str:
    """The argument that these edges were made from."""
    while not isinstance(edges.op, ops.GivenEdges):
        edges = edges.args[0]
    return edges.op.parameter


def _neighbors_read(value: Value) -> Value | None:
    """The edge set, if the value reads all of its edges into a node."""
    relation = relation_read(value)
    return relation if relation and relation.is_edge_set else None


def _obstacle(value: Value) -> tuple[str, str] | None:
    """Why the value can't be computed on a neighbourhood, and what to do instead."""
    op = value.op
    if isinstance(op, ops.Output) and value.place == "sample":
        return "is per sample, and a mini-batch holds only part of one", _WHOLE_GRAPH
    if op.reads in (Reads.ROW, Reads.LINKED_ROW) or _neighbors_read(value):
        return None
    if value.is_edge_set and op.reads is Reads.NEIGHBORS:
        return None
    if value.is_edge_set:
        return (
            "looks for neighbours among all the nodes, and a mini-batch holds only some",
            "list the edges beforehand, and pass them as `edge_index`",
        )
    if isinstance(op, ops.Index):
        return "is a node's number, and a mini-batch numbers its nodes anew", "pass it as an input"
    return (
        "reads nodes at any distance, and a mini-batch holds only those near its seeds",
        f"compute it beforehand and pass it as an input, or {_WHOLE_GRAPH}",
    )


def _refusals(report: Report) -> Iterator[Diagnostic]:
    signature = report.signature
    if not isinstance(signature.domain, Graph):
        message = f"mini-batches of neighbours need a graph, and this is a {signature.domain}"
        advice = "load whole samples with torch.utils.data.DataLoader"
        yield Diagnostic("limit", message, signature.document.span(("domain",)), help=advice)
        return
    spoiled: set[Value] = set()
    for value in report.program.values:
        if not spoiled.isdisjoint(value.args):
            spoiled.add(value)
        elif obstacle := _obstacle(value):
            spoiled.add(value)
            origin = value.origin
            span = origin.span if origin else signature.document.key_span(("layers",))
            message = f"mini-batches can't serve {origin.what if origin else 'this model'}"
            yield Diagnostic("limit", message, span, *obstacle)
    on_edges = [x for x in signature.outputs if x.per not in ("node", "sample")]
    for field in (x for x in on_edges if x.per != on_edges[0].per):
        message = f"mini-batches can't serve outputs on both {on_edges[0].per} and {field.per}"
        advice = "list all the pairs to be scored in one edge set"
        yield Diagnostic("limit", message, field.span, "seeds come from one edge set", advice)


def _hops(program: Program) -> dict[str, int]:
    hops = {x.op.parameter: 0 for x in program.values if isinstance(x.op, ops.GivenEdges)}
    # The furthest from a seed that a value is needed; for an edge, at its receiver and its sender.
    furthest: dict[Value, tuple[int, int]] = {}
    for value in reversed(program.values):
        i, j = furthest.get(value, (0, 0))
        if edges := _neighbors_read(value):
            name = listed_set(edges)
            hops[name] = max(hops[name], i + 1)
            j = max(j, i + 1)
        elif end := end_of(value):
            i = j = i if end == "i" else j
        for arg in value.args:
            known_i, known_j = furthest.get(arg, (0, 0))
            furthest[arg] = max(known_i, i), max(known_j, j)
    return hops


def _is_singular(program: Program) -> bool:
    gathered: set[Value] = set()
    for value in program.values:
        if _neighbors_read(value) or not gathered.isdisjoint(value.args):
            gathered.add(value)
        if value.op in (pw.DIV, pw.FLOOR_DIV) and value.args[1] in gathered:
            return True
        if value.op in (pw.LOG, pw.SQRT, pw.POW) and value.args[0] in gathered:
            return True
    return False


def reach_of(report: Report) -> Reach:
    """Raises `SpecError` if an output depends on more than a neighbourhood."""
    if refusals := list(dict.fromkeys(_refusals(report))):
        raise SpecError(refusals)
    program = report.program
    sites = (x.site for x in program.outputs.values() if x.site and x.place == "edge")
    return Reach(_hops(program), next(map(listed_set, sites), None), _is_singular(program))
