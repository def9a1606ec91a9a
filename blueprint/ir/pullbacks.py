"""Reverse-mode differentiation, from values to values.

A derivative made this way is ordinary forward code: it needs no autograd, is rewritten and fused
like the rest, and traces.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import reduce

from blueprint.ir import build
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Primitive, Value, walk
from blueprint.ir.rewrite import outline
from blueprint.ir.slopes import slope


def _transposed(value: Value) -> str:
    return "{0}.T" if value["groups"] == 1 else "{0}.unflatten(0, ({groups}, -1)).mT.flatten(0, 1)"


TRANSPOSED = Primitive("transposed", _transposed, total=True)
SUM_AT_SENDER = Primitive("sent", "sum_at_sender({0}, {1})", linear=True)
# Batch norm once more, leaving its running statistics alone.
NORMALISED_AGAIN = Primitive("batch_norm", "normalised_again({0}, {1})")
# (gradient, *inputs): torch's own derivative of `body`, by input `number`.
PULL_BACK = Primitive("pulled", lambda v: f"pull_back({{body}}, {{number}}, {p.operands(v)})")

# From a value, the gradient by it and an argument's number, the gradient by that argument.
Pullback = Callable[[Value, Value, int], Value | None]


def _by_torch(value: Value, g: Value, number: int) -> Value | None:
    x = value.args[number]
    if value.args.index(x) < number:
        return None  # its first place has accounted for every one
    if value.op is p.BATCH_NORM:
        value = replace(value, op=NORMALISED_AGAIN)
    inputs = [y for y in dict.fromkeys(value.args) if y.op not in (p.LITERAL, p.MODULE, p.WEIGHT)]
    attrs = {"body": outline(value.op.name, [value], inputs, {}), "number": inputs.index(x)}
    return Value(PULL_BACK, (g, *inputs), x.site, x.width, build.unanchored(x), attrs)


def _pointwise(value: Value, g: Value, number: int) -> Value | None:
    x = value.args[number]
    if value.op is pw.ROOT:
        # Dividing first and masking afterwards would put a NaN in the next derivative.
        factor = build.div(0.5, build.add(value, build.pointwise(pw.EQ, x, 0)))
        factor = build.mul(build.pointwise(pw.NE, x, 0), factor)
    else:
        factor = slope(value, number)
    constant = build.number_of(factor)
    if constant == 0:
        return None
    if g.rep.has_components and not x.rep.has_components:
        term = build.inner(g, build.with_components(factor, g.rep))
    elif constant in (1, -1):
        term = g if constant == 1 else build.pointwise(pw.NEG, g)
    else:
        term = build.mul(g, factor)
    return build.sum_blocks(term, x.width)


def _linear(value: Value, g: Value, number: int) -> Value:
    (x, matrix), groups = value.args, value["groups"]
    transposed = build.like(matrix, TRANSPOSED, width=value.width // groups, groups=groups)
    return build.linear(g, transposed, x.width, groups)


def _gather(value: Value, g: Value, number: int) -> Value:
    x, edges = value.args
    if value["end"] == "i":
        return build.aggregate(g, edges, "sum")
    return Value(SUM_AT_SENDER, (g, edges), x.site, x.width, build.unanchored(x))


def _aggregate(value: Value, g: Value, number: int) -> Value | None:
    edges = value.args[1]
    if value["how"] == "mean":
        g = build.div(g, build.pointwise(pw.MAXIMUM, build.degree(edges), 1))
    elif value["how"] != "sum":
        return _by_torch(value, g, number)
    return build.gather(g, edges, "i")


def _pool(value: Value, g: Value, number: int) -> Value | None:
    x, groups = value.args
    # Only a node set's own sum is sure to be unweighted.
    if value["how"] == "sum" and groups is x.site:
        return build.spread(g, groups, groups)
    return _by_torch(value, g, number)


def _concat(value: Value, g: Value, number: int) -> Value:
    start = sum(x.width for x in value.args[:number])
    return build.channels(g, start, start + value.args[number].width)


def _inner(value: Value, g: Value, number: int) -> Value | None:
    if value.args[0] is value.args[1]:
        return None if number else build.mul(build.mul(2, g), value.args[0])
    return build.sum_blocks(build.mul(g, value.args[1 - number]), value.args[number].width)


def _cross(value: Value, g: Value, number: int) -> Value:
    a, b = value.args
    term = Value(p.CROSS, (g, a) if number else (b, g), g.site, g.width, g.rep)
    return build.sum_blocks(term, value.args[number].width)


_PULLBACKS: dict[Primitive, Pullback] = {
    **dict.fromkeys(pw.POINTWISE.values(), _pointwise),
    p.LINEAR: _linear,
    p.GATHER: _gather,
    p.AGGREGATE: _aggregate,
    p.POOL: _pool,
    p.CONCAT: _concat,
    p.INNER: _inner,
    p.CROSS: _cross,
    p.REPEAT: lambda value, g, _: build.sum_blocks(g, value.args[0].width),
    p.TILE: lambda value, g, _: build.sum_tiles(g, value["times"]),
    p.SUM_BLOCKS: lambda value, g, _: build.repeat(g, value.args[0].width // value.width),
    p.SUM_TILES: lambda value, g, _: build.tile(g, value["tiles"]),
    SUM_AT_SENDER: lambda value, g, _: build.gather(g, value.args[1], "j"),
}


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
            elif term := _PULLBACKS.get(value.op, _by_torch)(value, g, number):
                terms[arg][0, arg.width].append(term)
    if path and terms[x]:
        return _total(x, terms[x])
    return build.to_site(Value(p.ZEROS, width=x.width, rep=build.unanchored(x)), x.site)
