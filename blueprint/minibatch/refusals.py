"""What in a spec depends on more than a neighbourhood."""

from __future__ import annotations

from collections.abc import Iterator

from blueprint.domains.graph import Graph
from blueprint.frontend.diagnostics import Diagnostic, SpecError
from blueprint.ir import ops
from blueprint.ir.declarations import PAIRS
from blueprint.ir.graph import NodeSet, Value
from blueprint.ir.origins import definition_calls
from blueprint.ir.patterns import relation_read, sets_read
from blueprint.ir.traits import Reads
from blueprint.minibatch.ways import way_read
from blueprint.report import Report

_WHOLE_GRAPH = "run the model on whole graphs, batched with `batch`"

Obstacle = tuple[str, str]  # why a value can't be computed on a neighbourhood, and what to do


def is_sampled(nodes: NodeSet) -> bool:
    """Whether a batch holds only some of these nodes. It holds all of a set that is no graph."""
    return nodes.place == "node" and not nodes.kinds.isdisjoint(("own", "graph"))


def _output_obstacle(op: ops.Output, value: Value) -> Obstacle | None:
    if op.field.per == PAIRS:
        return (
            "is a table of all pairs, and a mini-batch holds only some nodes",
            "list the pairs in an input of type `edges`, and declare the output per that",
        )
    if value.place == "sample":
        return "is per sample, and a mini-batch holds only part of one", _WHOLE_GRAPH
    if value.site and value.place == "node" and not is_sampled(value.site.node_set):
        return f"is per {value.site_name}, and seeds lie only in a `graph` set", _WHOLE_GRAPH
    return None


def _hears_only_whole_sets(value: Value) -> bool:
    if isinstance(value.op, ops.CrossPairs):
        return not is_sampled(value.relation.source.node_set)
    if relation := relation_read(value):
        return not is_sampled(relation.relation.source.node_set)
    sets = sets_read(value)
    return bool(sets) and not any(map(is_sampled, sets))


def _obstacle(value: Value) -> Obstacle | None:
    op = value.op
    if isinstance(op, ops.Output):
        return _output_obstacle(op, value)
    if op.reads in (Reads.ROW, Reads.LINKED_ROW) or way_read(value):
        return None
    if value.is_edge_set and op.reads is Reads.NEIGHBORS:
        return None
    if _hears_only_whole_sets(value):
        return None
    if value.is_edge_set:
        return (
            "looks for neighbours among all the nodes, and a mini-batch holds only some",
            "list the edges beforehand, and pass them as `edge_index` or an input of type `edges`",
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
            calls = definition_calls(origin.calls) if origin else ()
            message = f"mini-batches can't serve {origin.what if origin else 'this model'}"
            yield Diagnostic("limit", message, span, *obstacle, calls=calls)


def require_local(report: Report) -> None:
    """Raises `SpecError` if an output depends on more than a neighbourhood."""
    if refusals := list(dict.fromkeys(_refusals(report))):
        raise SpecError(refusals)
