"""`causal`: a node output at step t reads no step after t."""

from __future__ import annotations

from collections.abc import Iterator

from blueprint.domains.sequence import operations as s
from blueprint.domains.sequence.blame import blame_neighbors
from blueprint.ir import ops
from blueprint.ir.declarations import Claim
from blueprint.ir.graph import Value, walk
from blueprint.ir.patterns import aggregator, relation_read, sets_read
from blueprint.ir.program import Program
from blueprint.ir.rewrite import transform
from blueprint.ir.traits import Reads
from blueprint.proofs.findings import Break, Fault

_OWN_OR_EARLIER = (Reads.ROW, Reads.LINKED_ROW, Reads.EARLIER)


def has_steps(nodes: Value) -> bool:
    """Whether the claim speaks of this set: it is the domain's own, or a union with that."""
    return "own" in nodes.node_set.kinds and nodes.node_set.place == "node"


def _is_pooled(value: Value) -> bool:
    """Whether the value brings the steps together on a set that has none."""
    edges = relation_read(value)
    if edges is None:
        return False
    return has_steps(edges.relation.source) and not has_steps(edges.relation.target)


def _is_causal(edges: Value) -> bool:
    """Whether no later step sends to a step, or has a say in who does."""
    op, source = edges.op, edges.relation.source
    if isinstance(op, ops.SomeEdges | ops.WithLoops):
        return _is_causal(edges.args[0])
    if isinstance(op, ops.Reversed) and has_steps(edges.relation.target):
        return not has_steps(source) and isinstance(edges.args[0].op, ops.CrossPairs)
    return isinstance(op, ops.PastPairs) or not has_steps(source)


def _union_fault(value: Value) -> Fault | None:
    for nodes in (x for x in sets_read(value) if x.parts and "own" in x.kinds):
        if isinstance(value.op, ops.BatchNorm):
            return Fault("takes statistics over a union, with its later steps", "use layer_norm")
        if value.op.reads is Reads.EARLIER and nodes.parts[-1].kind != "own":
            reason = f"puts all the steps before the `{nodes.parts[-1].name}` of `{nodes.name}`"
            return Fault(reason, "write `node` last in the union")
    return None


def _break(program: Program, claim: Claim, value: Value) -> Break | None:
    if not any("own" in x.kinds for x in sets_read(value)):
        return None
    if fault := _union_fault(value):
        return Break(claim, value, *fault)
    is_table = isinstance(value.op, ops.Output) and value.place == "edge"
    # An edge set is judged where it is aggregated over, or returned.
    if not is_table and (value.op.reads in _OWN_OR_EARLIER or value.is_edge_set):
        return None
    edges = value.site if is_table else relation_read(value)
    if edges and edges.is_edge_set and not _is_pooled(value):
        # The first of all steps is the first of the past ones too.
        is_first = edges.op == ops.AllPairs() and aggregator(value) == "first"
        if _is_causal(edges) or (is_first and not edges.relation.source.node_set.parts):
            return None
        reason = "lets a step hear from the steps after it"
        if edges.op == ops.AllPairs():
            reason += ", as a layer does unless it has other `neighbors`"
        if isinstance(value.op, ops.Degree):
            reason = "makes `degree` count the steps after this one"
        advice = "give this layer `neighbors: past`, or some of those with where(past, ...)"
        return Break(
            claim, value if is_table else blame_neighbors(program, edges, value), reason, advice
        )
    if _is_pooled(value):
        reason = "pools the whole sequence, and an output per step reads the result"
        advice = "aggregate over `neighbors: past` instead, as in `g: max(h_j)` under `update`"
    elif isinstance(value.op, s.Reverse):
        reason = "brings later steps before earlier ones"
        advice = "leave it out, or use the result only in outputs per sample"
    else:
        reason = "may read later steps"
        advice = "only `past`, `previous`, delay, lstm and gru read other steps causally"
    return Break(claim, value, reason, advice)


def per_step(program: Program) -> dict[str, Value]:
    """The outputs that have rows for each step."""

    def receivers(site: Value) -> Value:
        return site.relation.target if site.is_edge_set else site

    return {
        name: x for name, x in program.outputs.items() if x.site and has_steps(receivers(x.site))
    }


def prove_causal(program: Program, claim: Claim) -> Iterator[Break]:
    # What goes into a pool has no need to be causal, so the pool alone is at fault.
    read = walk(per_step(program).values(), reads=lambda x: () if _is_pooled(x) else x.args)
    return filter(None, (_break(program, claim, value) for value in read))


def with_causal_norms(program: Program) -> Program:
    """Tells each `batch_norm` the step of each of its rows."""

    def with_steps(_: Value, value: Value) -> Value:
        site = value.site
        if not isinstance(value.op, ops.BatchNorm) or site is None or value.place == "sample":
            return value
        if not site.is_edge_set:
            is_on_steps = site.node_set.kind == "own"
            return value.op(*value.args, s.StepGroups()(site)) if is_on_steps else value
        ends = {"i": site.relation.target, "j": site.relation.source}
        own = {end: x for end, x in ends.items() if x.node_set.kind == "own"}
        if not own:
            return value
        return value.op(*value.args, s.StepGroups("".join(own))(next(iter(own.values())), site))

    return transform(program, with_steps)
