"""`causal`: a node output at step t reads no step after t."""

from __future__ import annotations

from collections.abc import Iterator

from blueprint.domains.sequence import operations as s
from blueprint.domains.sequence.blame import blame_neighbors
from blueprint.ir import ops
from blueprint.ir.declarations import Claim
from blueprint.ir.graph import Value, walk
from blueprint.ir.patterns import aggregator, relation_read
from blueprint.ir.program import Program
from blueprint.ir.rewrite import transform
from blueprint.ir.traits import Reads
from blueprint.proofs.findings import Break

_OWN_OR_EARLIER = (Reads.ROW, Reads.LINKED_ROW, Reads.EARLIER)


def _is_pooled(value: Value) -> bool:
    relation = relation_read(value)
    return relation is not None and relation.relation.is_membership


def _break(program: Program, claim: Claim, value: Value) -> Break | None:
    # An edge set is judged where it is aggregated over.
    if value.op.reads in _OWN_OR_EARLIER or value.is_edge_set:
        return None
    edges = relation_read(value)
    if edges and edges.is_edge_set:
        # The first of all steps is the first of the past ones too.
        is_first = edges.op == ops.AllPairs() and aggregator(value) == "first"
        if is_first or isinstance(edges.op, ops.PastPairs):
            return None
        reason = "lets a step hear from the steps after it"
        if isinstance(value.op, ops.Degree):
            reason = "makes `degree` count the steps after this one"
        advice = "give this layer `neighbors: past`"
        return Break(claim, blame_neighbors(program, edges, value), reason, advice)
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


def prove_causal(program: Program, claim: Claim) -> Iterator[Break]:
    outputs = (x for x in program.outputs.values() if isinstance(x.op, ops.Output))
    # What goes into a pool has no need to be causal, so the pool alone is at fault.
    read = walk(
        (x for x in outputs if x.place != "sample"), reads=lambda x: () if _is_pooled(x) else x.args
    )
    return filter(None, (_break(program, claim, value) for value in read))


def with_causal_norms(program: Program) -> Program:
    """Tells each `batch_norm` the step of each of its rows."""

    def with_steps(_: Value, value: Value) -> Value:
        site = value.site
        if not isinstance(value.op, ops.BatchNorm) or site is None or value.place == "sample":
            return value
        sites = (site.relation.target, site) if site.is_edge_set else (site,)
        return value.op(*value.args, s.StepGroups()(*sites))

    return transform(program, with_steps)
