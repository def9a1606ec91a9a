"""Choices that rounding can tip. They make every claim conditional."""

from __future__ import annotations

from collections.abc import Iterator

from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir import steps
from blueprint.ir.graph import Value
from blueprint.ir.program import Program

# These give the same bits for the same arguments, wherever a row lies in its tensor.
_REPEATABLE = {
    steps.PREVIOUS,
    *(pw.ADD, pw.SUB, pw.MUL, pw.DIV, pw.FLOOR_DIV, pw.NEG, pw.ABS, pw.RELU),
    *(pw.MAXIMUM, pw.MINIMUM, pw.WHERE, *pw.COMPARISONS),
    *(p.CONCAT, p.EXTEND, p.AS_NUMBER, p.AS_CATEGORY, p.ONE_HOT, p.EMBED, p.DROPOUT),
}


def _keeps_bits(value: Value, steady: set[Value]) -> bool:
    if value.site is None or value.op.makes or value.op.whole or value.op is p.NOISE:
        return True
    if value.op is p.INPUT:
        return not value.rep.turns
    selects = value.op in (p.AGGREGATE, p.POOL) and value["how"] in p.SELECTING_AGGREGATORS
    exact = value.op in _REPEATABLE or value.op.copies or selects
    return exact and all(arg in steady for arg in value.args)


def steady_values(program: Program) -> set[Value]:
    """The values whose bits no symmetry changes."""
    steady: set[Value] = set()
    for value in program.values:
        # Past a comparison the condition is already stated, and the result is exactly 0 or 1.
        if _keeps_bits(value, steady) or value.op in pw.COMPARISONS:
            steady.add(value)
    return steady


def near_ties(program: Program) -> Iterator[str]:
    steady = steady_values(program)
    for value in program.values:
        decided_by = value.args if getattr(value.op, "jumps", False) else ()
        if value.op in (pw.WHERE, p.AS_CATEGORY):
            decided_by = value.args[:1]
        line = (
            f" (line {value.origin.span.line})"
            if value.origin and (decided_by or value.op.ties)
            else ""
        )
        if value.op.ties:
            yield f"no near tie {value.op.ties}{line}"
        elif not steady.issuperset(decided_by):
            yield f"no near tie in a comparison of computed values{line}"
