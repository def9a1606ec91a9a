"""Choices that rounding can tip. They make every claim conditional."""

from __future__ import annotations

from collections.abc import Iterator

from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value
from blueprint.ir.program import Program


def _keeps_bits(value: Value, steady: set[Value]) -> bool:
    op = value.op
    if value.site is None or op.whole:
        return True
    if isinstance(op, ops.Input):
        return not value.rep.turns
    if (op.repeatable or op.copies or op is pw.DETACH) and steady.issuperset(value.args):
        return True
    # Past a comparison the condition is already stated, and the result is exactly 0 or 1.
    return isinstance(op, pw.Pointwise) and op.jumps and op is not pw.FLOOR_DIV


def steady_values(program: Program) -> set[Value]:
    """The values whose bits no symmetry changes."""
    steady: set[Value] = set()
    for value in program.values:
        if _keeps_bits(value, steady):
            steady.add(value)
    return steady


def _tie(value: Value, steady: set[Value]) -> str:
    op = value.op
    deciding: tuple[Value, ...] = ()
    if op is pw.WHERE or isinstance(op, ops.AsCategory):
        deciding = value.args[:1]
    elif isinstance(op, ops.EdgesWhere):
        deciding = value.args[1:]
    elif op is pw.ATAN2 and not steady.issuperset(value.args):
        return "with the cut of atan2, where it jumps from pi to -pi"
    elif isinstance(op, pw.Pointwise) and op.jumps:
        deciding = value.args
    return op.ties if steady.issuperset(deciding) else "in a comparison of computed values"


def near_ties(program: Program, steady: set[Value]) -> Iterator[str]:
    ties = {
        (tie, x.origin and x.origin.place): None for x in program.values if (tie := _tie(x, steady))
    }
    for tie, span in ties:
        yield f"no near tie {tie} (line {span.line})" if span else f"no near tie {tie}"
