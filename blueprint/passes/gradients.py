"""`grad` is one operation while claims are proved, and forward code from here on.

grad(sum(x * x), x)   becomes   g * x + g * x, where g is 1 on every node
"""

from __future__ import annotations

from blueprint.ir import build, ops
from blueprint.ir.graph import Value
from blueprint.ir.names import Names
from blueprint.ir.patterns import is_bias_layer
from blueprint.ir.program import Program
from blueprint.ir.reverse import differentiated, gradient
from blueprint.ir.rewrite import transform


def with_gradients_written_out(program: Program) -> Program:
    crossed, old_names = differentiated(program.values), Names(program.labels, program.values)
    olds: dict[Value, Value] = {}

    def name(value: Value) -> str:
        return old_names(olds.get(value, value))

    def write_out(old: Value, value: Value) -> Value:
        if isinstance(value.op, ops.Dropout) and old in crossed:
            # The energy and its derivative must drop the same channels.
            value = build.masked(value)
        elif is_bias_layer(value) and old in crossed:
            # The derivative takes the layer for a plain shift, which only its weights are.
            value = value.changed(as_written=False)
        elif value.op.differentiates:
            value = gradient(value.args[0], value.args[1], name)
        olds.setdefault(value, old)
        return value

    return transform(program, write_out)
