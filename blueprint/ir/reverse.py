"""Reverse-mode differentiation, from values to values.

A derivative made this way is ordinary forward code: it needs no autograd, is rewritten and fused
like the rest, and traces.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce

from blueprint.ir import build
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value, walk
from blueprint.ir.pullbacks import pull_back


def _total(x: Value, terms: dict[tuple[int, int], list[Value]]) -> Value:
    """The sum of gradients by ranges of x's channels. Ranges that don't overlap are joined."""

    def zeros(width: int) -> list[Value]:
        return [Value(p.ZEROS, width=width, rep=build.unanchored(x))] if width else []

    rows = []
    while terms:
        parts, reached = [], 0
        for start, stop in sorted(terms):
            if start >= reached:
                parts += [*zeros(start - reached), reduce(build.add, terms.pop((start, stop)))]
                reached = stop
        rows.append(build.concat(parts + zeros(x.width - reached)))
    return reduce(build.add, rows)


def between(x: Value, y: Value) -> list[Value]:
    """The values through which a small change of x reaches y, each after its arguments."""

    def is_discrete(value: Value) -> bool:
        return bool(value.op.makes or value.rep.categories)

    moved = {x: None}
    for value in walk([y], stop=lambda value: value is x or is_discrete(value)):
        if not moved.keys().isdisjoint(value.args):
            moved[value] = None
    return list(moved) if y in moved else []


def differentiated(values: Iterable[Value]) -> set[Value]:
    """All that lies between a field and its energy, for each `grad` among these values."""
    operands = (value.args for value in values if value.op.differentiates)
    return {step for energy, field in operands for step in between(field, energy)[1:]}


def gradient(y: Value, x: Value) -> Value:
    """The derivative of the sum of y by x, with all that doesn't follow from x held fixed."""
    path = between(x, y)
    terms: dict[Value, dict[tuple[int, int], list[Value]]] = {z: defaultdict(list) for z in path}
    if path:
        terms[y][0, y.width].append(build.to_site(build.literal(1), y.site))
    for value in reversed(path[1:]):
        if not terms[value]:
            continue
        g = _total(value, terms[value])
        for number, arg in enumerate(value.args):
            if arg not in terms:
                continue
            if value.op is p.SLICE:
                terms[arg][value["start"], value["stop"]].append(g)
            elif term := pull_back(value, g, number):
                terms[arg][0, arg.width].append(term)
    if path and terms[x]:
        return _total(x, terms[x])
    return build.to_site(Value(p.ZEROS, width=x.width, rep=build.unanchored(x)), x.site)
