"""Edge values of the IR as terms, one for each component."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from blueprint.backends.c import terms as t
from blueprint.backends.c.prepare import MIX_ROWS
from blueprint.backends.c.terms import Term
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Primitive, Value

MOST_COMPONENTS = 8
_FEW_OUTPUTS = 4
_SMALL_GROUP = 64


def components(x: Value) -> int:
    return x.rep.size if x.rep.has_components else 1


def is_matrix_product(x: Value) -> bool:
    """Whether this is worth doing on a tile of edges at once."""
    if x.op is not p.LINEAR:
        return False
    inputs, outputs = x.args[0].width // x["groups"], x.width // x["groups"]
    return inputs > 1 and outputs > _FEW_OUTPUTS and inputs * outputs > _SMALL_GROUP


def _rows_of(matrix: Term, count: int) -> list[Term]:
    width = matrix.width // count
    return [t.read(matrix.storage, "", n * width, width) for n in range(count)]


def _linear(value: Value, x: Term, matrix: Term) -> Term:
    groups = value["groups"]
    inputs, outputs = x.width // groups, value.width // groups
    if not is_matrix_product(value):
        return t.reduce(t.apply(pw.MUL, t.expand(x, outputs, inputs), matrix), inputs)
    blocks = enumerate(_rows_of(matrix, groups))
    return t.concat(
        [t.term("product", [t.part(x, n * inputs, inputs), w], outputs, True) for n, w in blocks]
    )


def _mix_rows(value: Value, x: Term, matrix: Term) -> Term:
    rows = enumerate(_rows_of(matrix, x.width))
    return t.total([t.apply(pw.MUL, t.part(x, n, 1), row) for n, row in rows])


def _sum_blocks(value: Value, x: Term) -> Term:
    return t.reduce(x, x.width // value.width)


# From the value and one component of each argument, to that component of the result.
_BY_COMPONENT: dict[Primitive, Any] = {
    p.ON_EACH_COMPONENT: lambda value, x: x,
    p.BROADCAST: lambda value, x: x,
    p.SLICE: lambda value, x: t.part(x, value["start"], value.width),
    p.CONCAT: lambda value, *parts: t.concat(parts),
    p.REPEAT: lambda value, x: t.expand(x, value["times"]),
    p.TILE: lambda value, x: t.expand(x, value["times"], x.width),
    p.SUM_BLOCKS: _sum_blocks,
    p.SUM_TILES: lambda value, x: t.reduce(x, value["tiles"], value.width),
    p.LINEAR: _linear,
    MIX_ROWS: _mix_rows,
}


def _inner(a: list[Term], b: list[Term]) -> list[Term]:
    return [t.total([t.apply(pw.MUL, x, y) for x, y in zip(a, b, strict=True)])]


def _cross(a: list[Term], b: list[Term]) -> list[Term]:
    pairs = ((1, 2), (2, 0), (0, 1))
    return [t.formula("a * d - b * c", a=a[m], b=a[n], c=b[m], d=b[n]) for m, n in pairs]


def _coordinates(x: list[Term]) -> list[Term]:
    return [t.concat([t.part(one, n, 1) for n in range(x[0].width) for one in x])]


_ACROSS_COMPONENTS: dict[Primitive, Callable[..., list[Term]]] = {
    p.INNER: _inner,
    p.CROSS: _cross,
    p.COMPONENTS: _coordinates,
}


def obstacle(x: Value) -> str:
    """Why a loop can't compute this edge value, or nothing if it can."""
    if any(y.rep.categories for y in (x, *x.args)):
        return "it reads a category"
    if any(components(y) > MOST_COMPONENTS for y in (x, *x.args)):
        return f"it has more than {MOST_COMPONENTS} components"
    if x.op is p.COMPONENTS and x.width > 32:
        return "it reorders many channels"
    if x.op in (p.LINEAR, MIX_ROWS) and x.args[1].site is not None:
        return "its matrix differs from edge to edge"
    known = (p.GATHER, p.GROUP_SOFTMAX, *_BY_COMPONENT, *_ACROSS_COMPONENTS)
    if x.op in known or pw.POINTWISE.get(x.op.name) is x.op:
        return ""
    return "in training it reads other edges" if x.op.stochastic else "it has no loop form"


def lower(x: Value, args: list[list[Term]], is_weighed: bool) -> list[Term]:
    """`args` has the terms of each argument that is a tensor.

    A softmax counts as 1 in the values that it weighs, since their aggregator applies it.
    """
    if x.op is p.GROUP_SOFTMAX:
        return [t.ONE] * components(x)
    if x.op in _ACROSS_COMPONENTS:
        return _ACROSS_COMPONENTS[x.op](*args)
    columns = [[arg[n % len(arg)] for arg in args] for n in range(components(x))]
    if isinstance(x.op, pw.Pointwise):
        return [t.apply(x.op, *column) for column in columns]
    if is_weighed and all(column[0].width == 1 for column in columns):
        return [column[0] for column in columns]
    return [_BY_COMPONENT[x.op](x, *column) for column in columns]
