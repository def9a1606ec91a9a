"""Reverse differentiation of terms, by the derivatives in the table of primitives."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from blueprint.backends.c import terms as t
from blueprint.backends.c.terms import Term
from blueprint.ir import pointwise as pw

# Where these have slope 0, torch gives 0 even for an infinite gradient.
_SELECTING = (pw.RELU, pw.WHERE, pw.MAXIMUM, pw.MINIMUM, pw.ROOT, pw.INV_SQRT, pw.INV_LENGTH)


def _through_pointwise(y: Term, op: pw.Pointwise, position: int, g: Term) -> Term | None:
    slope = t.formula(op.derivatives[position], y=y, **t.named(y.args))
    if slope is t.ZERO:
        return None
    if slope.op in pw.COMPARISONS:
        g = t.formula("where(slope, g, 0)", slope=slope, g=g)
    elif op in _SELECTING:
        g = t.formula("where(slope == 0, 0, g * slope)", slope=slope, g=g)
    else:
        g = t.apply(pw.MUL, g, slope)
    return t.reduce(g, y.width // y.args[position].width)


def _through(y: Term, position: int, g: Term) -> Term | None:
    """What y, with gradient g, passes to one of its arguments."""
    x = y.args[position]
    if isinstance(y.op, pw.Pointwise):
        return _through_pointwise(y, y.op, position, g)
    match y.op:
        case "expand":
            return t.reduce(g, *y.detail)
        case "reduce":
            return t.expand(g, *y.detail)
        case "concat":
            return t.part(g, sum(arg.width for arg in y.args[:position]), x.width)
        case "slice":
            sides = (y.detail, x.width - y.width - y.detail)
            before, after = ([t.widen(t.ZERO, n)] if n else [] for n in sides)
            return t.concat([*before, g, *after])
        case "product" if position == 0:
            return t.term("product", [g, y.args[1]], x.width, not y.detail)
        case "product":
            return t.term("outer", [g, y.args[0]], x.width)
    raise AssertionError(y.op)


def gradients(
    seeds: Sequence[tuple[Term, Term]], varies: Callable[[Term], bool]
) -> dict[Term, list[Term]]:
    """For each read that varies, the terms that add up to its gradient."""
    order = t.ordered(x for x, _ in seeds)
    live: set[Term] = set()
    for x in order:
        if varies(x) if x.op == "read" else not live.isdisjoint(x.args):
            live.add(x)
    found: dict[Term, list[Term]] = {}
    for x, g in seeds:
        found.setdefault(x, []).append(t.widen(g, x.width))
    for y in reversed(order):
        if y in live and y in found and y.args:
            g = t.total(found[y])
            for position, x in enumerate(y.args):
                if x in live and (passed := _through(y, position, g)):
                    found.setdefault(x, []).append(passed)
    return {x: found[x] for x in order if x.op == "read" and x in live and x in found}
