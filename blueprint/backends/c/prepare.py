"""Edge work, respelled in the primitives that a loop can hold."""

from __future__ import annotations

from collections.abc import Sequence

from blueprint.ir import build
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Primitive, Value, users
from blueprint.ir.program import Program
from blueprint.ir.rewrite import transform

TRANSPOSE = Primitive("transpose", "{0}.t()")
MIX_ROWS = Primitive("linear", "{0} @ {1}")  # (a few channels, matrix [inputs, outputs])

_FEW_INPUTS = 8


def _respell(_: Value, x: Value) -> Value:
    if x.place != "edge":
        return x
    if x.op is p.DROPOUT:
        return build.masked(x)  # drawn outside the loop, so that the twin sees the same mask
    if x.op is p.LINEAR and x["groups"] == 1 and 1 < x.args[0].width <= min(_FEW_INPUTS, x.width):
        matrix = Value(TRANSPOSE, (x.args[1],), width=x.width)
        return build.like(x.args[0], MIX_ROWS, matrix, width=x.width, rep=x.rep)
    return x


def weighed_values(values: Sequence[Value]) -> dict[Value, Value]:
    """The values that are a softmax, head by head, times something else. Each with its softmax."""
    found: dict[Value, Value] = {}
    for x in values:
        weighed = [arg for arg in x.args if arg in found]
        if x.op is p.GROUP_SOFTMAX and x.place == "edge":
            found[x] = x
        elif len(weighed) == 1 and (
            x.op in (pw.MUL, p.REPEAT) or (x.op is pw.DIV and weighed[0] is x.args[0])
        ):
            found[x] = found[weighed[0]]
    return found


def _in_three_passes(softmax: Value) -> Value:
    scores, edges = softmax.args
    top = build.pointwise(pw.DETACH, build.aggregate(scores, edges, "max"))
    weights = build.pointwise(pw.EXP, build.sub(scores, build.gather(top, edges, "i")))
    return build.div(weights, build.gather(build.aggregate(weights, edges, "sum"), edges, "i"))


def prepared(program: Program) -> Program:
    """Afterwards a softmax on edges only weighs sums and means, which takes a single pass."""
    program = transform(program, _respell)
    weighed, readers = weighed_values(program.values), users(program.values)

    def only_weighs(x: Value, reader: Value) -> bool:
        if reader.op is p.AGGREGATE:
            return reader["how"] in ("sum", "mean")
        return weighed.get(reader) is weighed[x]

    needed_whole = {
        softmax
        for x, softmax in weighed.items()
        if not all(only_weighs(x, reader) for reader in readers[x])
    }
    return transform(program, lambda old, x: _in_three_passes(x) if old in needed_whole else x)
