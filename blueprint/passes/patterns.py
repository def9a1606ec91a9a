"""Shapes of IR that several rewrites look for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakSet

from blueprint.ir import build, loops, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Op, Value, walk
from blueprint.ir.ops.constants import number_of
from blueprint.ir.patterns import end_of, factors, sent
from blueprint.ir.rewrite import Context
from blueprint.ir.traits import Reads

_GUARDED = (pw.INV_SQRT, pw.INV_LENGTH)  # these are 0 at 0
_FINITE: WeakSet[Value] = WeakSet()  # so that a long residual stream is walked only once


@dataclass(frozen=True)
class WhereRead(Op):
    """(node value, edges): the value, with 0 at the nodes that are this end of no edge."""

    end: ops.End
    reads = Reads.NEIGHBORS


def may_be_infinite(x: Value) -> bool:
    def operands(value: Value) -> Sequence[Value]:
        if isinstance(value.op, loops.Final):
            return [value.op.source(value.args)]
        is_formula = isinstance(value.op, pw.Pointwise | ops.Concat | ops.Slice)
        return value.args if is_formula else ()

    values = walk([x], stop=lambda value: value.site is None or value in _FINITE, reads=operands)
    for value in values:
        if isinstance(value.op, loops.Carried) and not value.op.is_finite:
            return True
        if isinstance(value.op, pw.Pointwise) and not (is_total(value) or value.op in _GUARDED):
            return True
    _FINITE.update(values)
    return False


def is_total(value: Value) -> bool:
    """Whether it is finite, with its derivative, for all finite arguments."""
    if value.op in (pw.DIV, pw.POW):
        number = number_of(value.args[1])
        return bool(number) if value.op is pw.DIV else number in range(1, 9)
    return value.op.total


def source(copy: Value) -> Value:
    """What a gather or a broadcast copies, made safe to compute with on every row.

    A value such as `1 / degree` is infinite just where no edge reads it. A product there would
    put 0 * inf into a gradient.
    """
    x, edges = copy.args
    if (end := end_of(copy)) and not edges.relation.has_loops and may_be_infinite(x):
        return WhereRead(end)(x, edges)
    return x


def split_weight(message: Value, context: Context) -> tuple[Value | None, Value]:
    """The message as one number for each edge, if it has such a factor, times the rest."""
    weight = None
    while not context.is_shared(message):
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
class LinearLayer:
    product: Value
    bias: Value | None

    @property
    def input(self) -> Value:
        return self.product.args[0]


def affine(x: Value, context: Context) -> LinearLayer | None:
    """x as a `linear` that nothing else reads."""
    if context.is_shared(x):
        return None
    if isinstance(x.op, ops.Linear):
        return LinearLayer(x, None)
    if x.op is pw.ADD and isinstance(x.args[0].op, ops.Linear) and x.args[1].site is None:
        product, bias = x.args
        fits = (product.width, product.rep.size) == (x.width, x.rep.size)
        return LinearLayer(product, bias) if fits and not context.is_shared(product) else None
    return None


def applied_to(product: Value, x: Value) -> Value:
    """The same matrix, times x."""
    return product.op(x, product.args[1])
