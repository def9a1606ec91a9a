"""What torch has a better way to compute along a sequence."""

from __future__ import annotations

from dataclasses import replace

from blueprint.ir import build
from blueprint.ir import primitives as p
from blueprint.ir.graph import Primitive, Value
from blueprint.ir.patterns import sent
from blueprint.ir.rewrite import Rule, Shared

RUNNING = Primitive("running", "running_{how}({0}, {1})", ordered=True, sums=True)

# Between `PAD` and `UNPAD` a tensor is [batch, step, channels], which no other rule may touch.
PAD = Primitive("padded", "{1}.pad({0})")
RUN = Primitive("padded", "{1}({0})[0]", ordered=True, calls=True)
UNPAD = Primitive("unpad", "{1}.unpad({0})")
LAST = Primitive("last", "last_step({0}, {1})", ordered=True)


def _run_along(value: Value, shared: Shared) -> Value | None:
    if value.op not in (p.AGGREGATE, p.DEGREE) or value.args[-1].op is not p.PAST:
        return None
    nodes = value.args[-1].args[0]
    if value.op is p.DEGREE:
        return build.add(Value(p.INDEX, (nodes,), nodes, 1, attrs=value.attrs), 1)
    x, how = sent(value.args[0]), value["how"]
    if x is None or how in ("std", "first"):
        return None
    return x if how == "last" else replace(value, op=RUNNING, args=(x, nodes))


def _stay_padded(value: Value, shared: Shared) -> Value | None:
    if value.op is p.RECUR and value.place == "node":
        x, nodes, module = value.args
        # What a cell leaves past a sequence's end is finite, and no real step of the next reads it.
        padded = x.args[0] if x.op is UNPAD else Value(PAD, (x, nodes))
        return replace(value, op=UNPAD, args=(Value(RUN, (padded, module)), nodes), attrs={})
    if value.op is p.POOL and value["how"] == "last" and value.args[0].op is UNPAD:
        return replace(value, op=LAST, args=value.args[0].args, attrs={})
    return None


RULES = (
    Rule("recognise", "f_j aggregated over past is a running sum, mean, max or min", _run_along),
    Rule("recognise", "lstm and gru keep their batch padded", _stay_padded),
)
