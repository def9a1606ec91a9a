"""Arithmetic that does nothing, as params of 0 and 1 leave behind."""

from __future__ import annotations

from blueprint.ir import build
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value
from blueprint.ir.rewrite import Rule, Shared

_NEUTRAL = {pw.ADD: 0, pw.SUB: 0, pw.MUL: 1, pw.DIV: 1, pw.POW: 1}


def _drop_neutral(value: Value, shared: Shared) -> Value | None:
    if value.op not in _NEUTRAL:
        return None
    left, right = value.args
    if build.number_of(right) == _NEUTRAL[value.op]:
        return left
    if value.op in (pw.ADD, pw.MUL) and build.number_of(left) == _NEUTRAL[value.op]:
        return right
    return None


RULES = (Rule("simplify", "x + 0 = x * 1 = x", _drop_neutral),)
