"""Values that no input can make negative. Their roots need no check, which waits for a device."""

from __future__ import annotations

from collections.abc import Mapping

from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value


def is_nonnegative(x: Value, given: Mapping[Value, Value] = {}, depth: int = 8) -> bool:
    """`given` has the arguments of the function that x is in."""
    x = given.get(x, x)
    if isinstance(x.op, ops.Literal):
        return x.op.number >= 0
    if isinstance(x.op, ops.Degree) or (isinstance(x.op, pw.Pointwise) and x.op.nonnegative):
        return True
    keeps_sign = x.op.copies or x.op.changes_dtype or x.op is pw.MUL or x.op is pw.ADD
    operands = [y for y in x.args if y.width]
    return bool(depth and keeps_sign and operands) and all(
        is_nonnegative(y, given, depth - 1) for y in operands
    )
