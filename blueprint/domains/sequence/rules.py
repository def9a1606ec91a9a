"""Rewrites along a sequence: less work in a cell's loop, and what torch computes better."""

from __future__ import annotations

from functools import reduce
from itertools import groupby

from blueprint.domains.sequence import operations as s
from blueprint.ir import build, loops, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value
from blueprint.ir.patterns import aggregator, is_learned_sum, sent
from blueprint.ir.rewrite import Context, Rule


def _is_recurrent(x: Value, context: Context) -> bool:
    scope = context.scopes[x]
    return scope is not None and isinstance(scope.op, loops.Step)


def _parts(x: Value) -> list[Value]:
    return [part for arg in x.args for part in _parts(arg)] if isinstance(x.op, ops.Concat) else [x]


def _project_outside(value: Value, context: Context) -> Value | None:
    if not isinstance(value.op, ops.Linear) or value.op.groups > 1:
        return None
    joined, matrix = value.args
    if len({_is_recurrent(part, context) for part in _parts(joined)}) < 2:
        return None
    terms: dict[bool, list[Value]] = {True: [], False: []}
    start = 0
    for recurs, group in groupby(_parts(joined), key=lambda part: _is_recurrent(part, context)):
        x = build.concat(list(group))
        terms[recurs].append(value.op(x, build.channels(matrix, start, start + x.width)))
        start += x.width
    return reduce(build.add, [*terms[True], reduce(build.add, terms[False])])


def _add_bias_outside(value: Value, context: Context) -> Value | None:
    if value.op is not pw.ADD or value.args[0].op is not pw.ADD or value.args[1].site:
        return None
    (recurring, known), bias = value.args[0].args, value.args[1]
    if not _is_recurrent(recurring, context) or _is_recurrent(known, context):
        return None
    if known.site and is_learned_sum(known):
        return build.add(recurring, build.add(known, bias))
    return None


def _run_along(value: Value, context: Context) -> Value | None:
    if not (value.args and isinstance(value.args[-1].op, ops.PastPairs)):
        return None
    nodes = value.args[-1].relation.target
    if isinstance(value.op, ops.Degree):
        return build.add(ops.Index()(nodes).changed(is_wide=value.is_wide), 1)
    how = aggregator(value)
    if how in (None, "std", "median", "first") or (x := sent(value.args[0])) is None:
        return None
    return x if how == "last" else s.Running(str(how))(x, nodes)


def _stay_padded(value: Value, context: Context) -> Value | None:
    if isinstance(value.op, ops.Recur) and value.place == "node":
        x, nodes, module = value.args
        # What a cell leaves past a sequence's end is finite, and no real step of the next reads it.
        padded = x.args[0] if isinstance(x.op, s.Unpad) else s.Pad()(x, nodes)
        return s.Unpad(value.width)(s.RunCell()(padded, module), nodes)
    if aggregator(value) == "last" and isinstance(value.args[0].op, s.Unpad):
        return s.LastStep(value.width)(value.args[0].args[0], value.args[1])
    return None


_SPLIT = "W [x_i, h_j] = W1 x_i + W2 h_j, with W1 x before the loop"
# A step at a time, nothing is gained by staying padded.
STEP_RULES = (
    Rule("split", _SPLIT, _project_outside),
    Rule("split", "(W2 h_j + W1 x_i) + b = W2 h_j + (W1 x_i + b)", _add_bias_outside),
    Rule("recognise", "f_j aggregated over past is a running sum, mean, max or min", _run_along),
)
RULES = (*STEP_RULES, Rule("recognise", "lstm and gru keep their batch padded", _stay_padded))
