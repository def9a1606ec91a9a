"""Half precision holds whole numbers only up to 256 or 2,048, too few for a place or a label."""

from __future__ import annotations

from dataclasses import replace

from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value
from blueprint.ir.program import Program
from blueprint.ir.rewrite import rebuilt, transform

_READ_EXACTLY = (p.AS_CATEGORY, p.SINUSOID, *pw.COMPARISONS)


def _is_source(x: Value) -> bool:
    return x.op.whole or x.op is p.AS_NUMBER


def with_exact_counts(program: Program) -> Program:
    """What `embed`, `sinusoid` or a comparison reads of counts is worked out in float32 or more."""
    wide: dict[Value, Value] = {}

    def widen(x: Value) -> None:
        is_arithmetic = isinstance(x.op, pw.Pointwise) and x.op not in _READ_EXACTLY
        if _is_source(x):
            wide[x] = replace(x, attrs={**x.attrs, "wide": True})
        elif is_arithmetic or x.op in (p.SLICE, p.GATHER):
            numbers = [arg for arg in x.args if arg.width and arg.op is not p.LITERAL]
            if all(arg in wide for arg in numbers):
                wide[x] = rebuilt(x, wide)

    def respell(_: Value, x: Value) -> Value:
        widen(x)
        return rebuilt(x, wide) if x.op in _READ_EXACTLY else x

    has_counts = any(map(_is_source, program.values))
    return transform(program, respell) if has_counts else program
