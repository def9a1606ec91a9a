"""`causal`: a node output at step t reads no step after t."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from blueprint.domains.sequence.blame import blame_neighbors
from blueprint.domains.sequence.functions import DELAY, REVERSE
from blueprint.ir import primitives as p
from blueprint.ir import steps
from blueprint.ir.graph import Primitive, Value, walk
from blueprint.ir.program import Claim, Program
from blueprint.ir.rewrite import transform
from blueprint.proofs.findings import Break

STEP_GROUPS = Primitive("steps", lambda value: f"step_groups({p.operands(value)})")

_OWN_OR_EARLIER = (
    *(p.ARGUMENT, p.INPUT, p.OUTPUT, p.SPREAD, p.GATHER, p.EXTEND, p.DROP_LOOPS, p.INDEX),
    *(steps.PREVIOUS, steps.CARRIED, steps.LOOP, DELAY),
)
_OVER_A_GROUP = (p.AGGREGATE, p.GROUP_SOFTMAX, p.RECUR, p.DEGREE)


def _is_pooled(value: Value) -> bool:
    return value.op in (p.POOL, p.FLATTEN)


def _break(program: Program, claim: Claim, value: Value) -> Break | None:
    if value.op.rowwise or value.op.makes or value.op in _OWN_OR_EARLIER:
        return None
    if value.op is p.RECUR and value.place == "node":
        return None
    group = value.args[0 if value.op is p.DEGREE else 1] if value.op in _OVER_A_GROUP else None
    if group and group.op.makes == "edge":
        # The first of all steps is the first of the past ones too.
        if group.op is p.PAST or (group.op is p.ALL and value.attrs.get("how") == "first"):
            return None
        reason = "lets a step hear from the steps after it"
        if value.op is p.DEGREE:
            reason = "makes `degree` count the steps after this one"
        advice = "give this layer `neighbors: past`"
        return Break(claim, blame_neighbors(program, group, value), reason, advice)
    if _is_pooled(value):
        reason = "pools the whole sequence, and an output per step reads the result"
        advice = "aggregate over `neighbors: past` instead, as in `g: max(h_j)` under `update`"
    elif value.op is REVERSE:
        reason = "brings later steps before earlier ones"
        advice = "leave it out, or use the result only in outputs per sample"
    else:
        reason = "may read later steps"
        advice = "only `past`, `previous`, delay, lstm and gru read other steps causally"
    return Break(claim, value, reason, advice)


def prove_causal(program: Program, claim: Claim) -> Iterator[Break]:
    outputs = [x for x in program.outputs.values() if x.op is p.OUTPUT and x.place != "sample"]
    read = walk(outputs, stop=_is_pooled)
    # What goes into a pool has no need to be causal, so the pool alone is at fault.
    read += dict.fromkeys(arg for value in read for arg in value.args if _is_pooled(arg))
    return filter(None, (_break(program, claim, value) for value in read))


def with_causal_norms(program: Program) -> Program:
    """Tells each `batch_norm` the step of each of its rows."""

    def with_steps(_: Value, value: Value) -> Value:
        site = value.site
        if value.op is not p.BATCH_NORM or site is None or value.place == "sample":
            return value
        sites = (site.site, site) if site.site else (site,)
        return replace(value, args=(*value.args, Value(STEP_GROUPS, sites)))

    return transform(program, with_steps)
