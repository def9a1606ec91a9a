"""Arithmetic that does nothing, as params of 0 and 1 leave behind.

1 * x + 0   becomes   x
"""

from __future__ import annotations

from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Op, Value
from blueprint.ir.ops.constants import number_of
from blueprint.ir.rewrite import Context, Rule

_NEUTRAL: dict[Op, int] = {pw.ADD: 0, pw.SUB: 0, pw.MUL: 1, pw.DIV: 1, pw.POW: 1}


def _drop_neutral(value: Value, context: Context) -> Value | None:
    if not isinstance(value.op, pw.Pointwise) or value.op not in _NEUTRAL:
        return None
    left, right = value.args
    if number_of(right) == _NEUTRAL[value.op]:
        return left
    if value.op in (pw.ADD, pw.MUL) and number_of(left) == _NEUTRAL[value.op]:
        return right
    return None


RULES = (Rule("simplify", "x + 0 = x * 1 = x", _drop_neutral),)
