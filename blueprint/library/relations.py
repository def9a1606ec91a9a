"""Neighbourhoods that every domain has: all pairs, and those that are made from another."""

from __future__ import annotations

from blueprint.frontend.diagnostics import Refusal
from blueprint.frontend.syntax.tree import Expr
from blueprint.ir import build, ops
from blueprint.ir.graph import Value
from blueprint.ir.ops.base import numeric
from blueprint.library.images import has_images, lineage
from blueprint.library.sampling import OnSampled, Sampled
from blueprint.library.table import Call, EdgeSet, Nodes, Table

RELATIONS = Table()


@RELATIONS.add("neighbors", "all")
def all_nodes(call: Call, senders: Nodes | None = None, receivers: Nodes | None = None) -> Value:
    """Every node of the sample. With two sets, every sender for each receiver."""
    senders = senders or call.nodes
    if receivers is None or receivers is senders:
        return ops.AllPairs()(senders)
    return ops.CrossPairs()(senders, receivers)


def require_one_set(edges: Value, what: str) -> None:
    source, target = edges.relation.source, edges.relation.target
    if source is not target:
        raise Refusal(
            f"{what} needs edges within one set, and these run from "
            f"{source.node_set.name} to {target.node_set.name}",
            "to give a receiver its own value, add it in `update`",
        )


def require_no_loops(edges: Value) -> Value:
    """Among images, nothing but its place in the list tells an added loop from another edge."""
    if any(isinstance(x.op, ops.WithLoops) for x in lineage(edges)):
        raise Refusal("in a crystal, loops are added once", "write `+ self` last")
    return edges


@RELATIONS.add("neighbors")
def others(call: Call, edges: EdgeSet | None = None) -> Value:
    """Every node of the sample but i. `others(X)` is X without its loops."""
    if edges is None:
        return ops.AllPairs(with_self=False)(call.nodes)
    if edges.relation.source is not edges.relation.target:
        return edges
    if has_images(edges):
        return edges.args[0] if isinstance(edges.op, ops.WithLoops) else require_no_loops(edges)
    return ops.WithoutLoops()(edges)


@RELATIONS.add("neighbors")
def reverse(call: Call, edges: EdgeSet) -> Value:
    """The same edges, turned round."""
    return edges.args[0] if isinstance(edges.op, ops.Reversed) else ops.Reversed()(edges)


@RELATIONS.add("neighbors")
def where(call: Call, edges: EdgeSet, condition: Expr) -> Value:
    """The edges on which a formula is not 0."""
    x = numeric(call.under(edges, condition))
    if x.width != 1 or x.rep.has_components:
        advice = "write a comparison, such as norm(pos_j - pos_i) < 2; a product means `and`"
        message = f"a condition is one number for each edge, and this is {x.tensor}"
        raise Refusal(message, advice, span=condition.span)
    return ops.EdgesWhere()(edges, build.to_site(x, edges))


def inherited(x: Value, edges: Value) -> Value | None:
    """A field of `edges.args[0]` on `edges`, if each of these is one of those."""
    if isinstance(edges.op, Sampled):
        return OnSampled()(x, edges)
    if isinstance(edges.op, ops.SomeEdges):
        return ops.OnKept()(x, edges)
    return ops.OnReversed()(x, edges) if isinstance(edges.op, ops.Reversed) else None
