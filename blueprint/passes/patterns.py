"""Shapes of IR that several rewrites look for."""

from __future__ import annotations

from dataclasses import dataclass

from blueprint.ir import build
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Primitive, Value, walk
from blueprint.ir.patterns import factors, sent
from blueprint.ir.rewrite import Shared

WHERE_READ = Primitive("read", "where_read({0}, {1}, {end!r})")
_GUARDED = (pw.INV_SQRT, pw.INV_LENGTH)  # these are 0 at 0


def _may_be_infinite(x: Value) -> bool:
    def is_formula(value: Value) -> bool:
        return isinstance(value.op, pw.Pointwise) or value.op in (p.CONCAT, p.SLICE)

    formula = walk([x], stop=lambda value: value.site is None or not is_formula(value))
    return any(not is_total(value) and value.op not in _GUARDED for value in formula)


def is_total(value: Value) -> bool:
    """Whether it is finite, with its derivative, for all finite arguments."""
    if value.op in (pw.DIV, pw.POW):
        number = build.number_of(value.args[1])
        return bool(number) if value.op is pw.DIV else number in range(1, 9)
    return value.op.total


def source(copy: Value) -> Value:
    """What a gather, spread or broadcast copies, made safe to compute with on every row.

    A value such as `1 / degree` is infinite just where no edge reads it. A product there would
    put 0 * inf into a gradient.
    """
    x, edges = copy.args
    if copy.op is p.GATHER and not edges.op.has_loops and _may_be_infinite(x):
        return build.like(x, WHERE_READ, edges, end=copy["end"])
    return x


def split_weight(message: Value, shared: Shared) -> tuple[Value | None, Value]:
    """The message as one number for each edge, if it has such a factor, times the rest."""
    weight = None
    while not shared(message):
        found = [
            (w, rest)
            for w, rest in factors(message)
            if w.width == 1 and not w.rep.has_components and rest.site is message.site
        ]
        if not found:
            break
        factor, message = max(found, key=lambda pair: sent(pair[1]) is not None)
        weight = factor if weight is None else build.mul(weight, factor)
    return weight, message


def weighted(weight: Value | None, x: Value) -> Value:
    return x if weight is None else build.mul(weight, x)


@dataclass(frozen=True)
class Affine:
    product: Value
    bias: Value | None

    @property
    def input(self) -> Value:
        return self.product.args[0]


def affine(x: Value, shared: Shared) -> Affine | None:
    """x as a `linear` that nothing else reads."""
    if shared(x):
        return None
    if x.op is p.LINEAR:
        return Affine(x, None)
    if x.op is pw.ADD and x.args[0].op is p.LINEAR and x.args[1].site is None:
        product, bias = x.args
        fits = (product.width, product.rep.size) == (x.width, x.rep.size)
        return Affine(product, bias) if fits and not shared(product) else None
    return None


def applied_to(product: Value, x: Value) -> Value:
    """The same matrix, times x."""
    return build.linear(x, product.args[1], product.width, product["groups"])
