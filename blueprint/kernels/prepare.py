"""Work, rewritten in the operations that a loop can hold."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from blueprint.ir import build, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value, users
from blueprint.ir.program import Program
from blueprint.ir.rewrite import transform
from blueprint.kernels.limits import Limits
from blueprint.kernels.operations import MixRows


def weighed_values(values: Iterable[Value]) -> dict[Value, Value]:
    """The values that are a softmax, head by head, times something else. Each with its softmax."""
    found: dict[Value, Value] = {}
    for x in values:
        weighed = [arg for arg in x.args if arg in found]
        if isinstance(x.op, ops.GroupSoftmax):
            found[x] = x
        elif len(weighed) == 1:
            is_numerator = x.op is pw.DIV and weighed[0] is x.args[0]
            if is_numerator or x.op is pw.MUL or isinstance(x.op, ops.RepeatChannels):
                found[x] = found[weighed[0]]
    return found


def needed_whole(values: Iterable[Value], readers: Mapping[Value, list[Value]]) -> set[Value]:
    """The softmaxes that do more than weigh sums and means, for which a single pass is enough."""
    weighed = weighed_values(values)

    def only_weighs(x: Value, reader: Value) -> bool:
        if isinstance(reader.op, ops.Reduce):
            return reader.op.how in ("sum", "mean") and reader.args[1] is weighed[x].args[1]
        return weighed.get(reader) is weighed[x]

    return {
        softmax
        for x, softmax in weighed.items()
        if not all(only_weighs(x, reader) for reader in readers[x])
    }


def _in_three_passes(softmax: Value) -> Value:
    scores, edges = softmax.args
    top = build.pointwise(pw.DETACH, build.reduce(scores, edges, "max"))
    weights = build.pointwise(pw.EXP, build.sub(scores, build.gather(top, edges, "i")))
    return build.div(weights, build.gather(build.reduce(weights, edges, "sum"), edges, "i"))


def prepared(program: Program, limits: Limits) -> Program:
    """Afterwards a softmax on edges only weighs sums and means."""

    def loop_form(_: Value, x: Value) -> Value:
        if isinstance(x.op, ops.WithoutResidue) and x.place == "node":
            return x.changed(args=(*x.args, ops.ResidueShare(x.op.epsilons)()))
        if x.place != "edge":
            return x
        if isinstance(x.op, ops.Dropout):
            return build.masked(x)  # drawn outside the loop, so that the twin sees the same mask
        if x.op == ops.Linear(x.width) and 1 < x.args[0].width <= min(limits.few_inputs, x.width):
            return MixRows()(x.args[0], ops.Transpose(x.width)(x.args[1]))
        return x

    program = transform(program, loop_form)
    whole = {x for x in needed_whole(program.values, users(program.values)) if x.place == "edge"}
    return transform(program, lambda old, x: _in_three_passes(x) if old in whole else x)
