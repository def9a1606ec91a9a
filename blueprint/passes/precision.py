"""Half precision holds whole numbers only up to 256 or 2,048, too few for a place or a label.

In `sinusoid(2 * index, 8)`, the index and the product are worked out in float32.
"""

from __future__ import annotations

from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value
from blueprint.ir.ops.constants import number_of
from blueprint.ir.patterns import end_of
from blueprint.ir.program import Program
from blueprint.ir.rewrite import rebuilt, transform


def _reads_exactly(x: Value) -> bool:
    return isinstance(x.op, ops.AsCategory | ops.Sinusoid | ops.Rope) or x.op in pw.COMPARISONS


def _is_source(x: Value) -> bool:
    return x.op.whole or isinstance(x.op, ops.AsNumber)


def with_exact_counts(program: Program) -> Program:
    """What a function of places, or a comparison, reads of counts is worked out in float32."""
    wide: dict[Value, Value] = {}

    def widen(x: Value) -> None:
        is_arithmetic = isinstance(x.op, pw.Pointwise) and not _reads_exactly(x)
        if _is_source(x):
            wide[x] = x.changed(is_wide=True)
        elif is_arithmetic or isinstance(x.op, ops.Slice) or end_of(x):
            numbers = [arg for arg in x.args if arg.width and number_of(arg) is None]
            if all(arg in wide for arg in numbers):
                wide[x] = rebuilt(x, wide)

    def read_exactly(_: Value, x: Value) -> Value:
        widen(x)
        if isinstance(x.op, ops.Rope):
            return x.changed(args=(x.args[0], wide.get(x.args[1], x.args[1])))
        return rebuilt(x, wide) if _reads_exactly(x) else x

    if any(map(_is_source, program.values)) and any(map(_reads_exactly, program.values)):
        return transform(program, read_exactly)
    return program
