"""float16 ends at 65,504, and a formula often passes that on its way to a small result.

    root((r * r).sum(-2))   becomes   root((widened(r) * r).sum(-2)).to(like.dtype)

So the products, sums and counts that a root, a logarithm or a quotient brings back down are worked
out in float32. In float32 and float64 the casts do nothing. This pass runs last, so that they
stand in the way of no other.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Primitive, Value, originating, walk
from blueprint.ir.program import Program
from blueprint.ir.rewrite import rebuilt, remapped, remapped_body

WIDEN = Primitive("wide", "widened({0})", rowwise=True)
NARROW = Primitive("narrow", "{0}.to(like.dtype)", rowwise=True)

_SHRINKING = (pw.ROOT, pw.SQRT, pw.INV_SQRT, pw.LOG, p.GROUP_SOFTMAX)
_PRODUCTS = (pw.MUL, pw.POW, p.INNER, p.CROSS)
_CHANNEL_SUMS = (p.SUM_BLOCKS, p.SUM_TILES, p.INNER)
_PASSING = (
    *(pw.ADD, pw.SUB, pw.NEG, pw.ABS, pw.MAXIMUM, pw.MINIMUM, pw.WHERE, pw.DIV),
    *(p.SUM_BLOCKS, p.SUM_TILES, p.CONCAT, p.AGGREGATE, p.POOL, p.EXTEND, p.PICK),
)


def _numbers(x: Value) -> list[Value]:
    """The arguments that are tensors of numbers, or a kernel's results."""
    if x.op is p.PICK:
        return list(x.args)
    return [y for y in x.args if y.width and not y.rep.categories and y.op is not p.LITERAL]


def _is_product(x: Value) -> bool:
    return x.op is pw.POW or (x.op in _PRODUCTS and len(_numbers(x)) > 1)


def _passes_on(x: Value) -> bool:
    return x.op in _PASSING or x.op is pw.MUL or x.op.copies or x.op.sums


def _loop_body(x: Value) -> list[Value]:
    return walk(x["twin"].results) if "twin" in x.attrs else []


def _shrinks(x: Value) -> bool:
    if x.op is pw.DIV:
        return x.args[1].op is not p.LITERAL or x.args[0].op in _CHANNEL_SUMS or x.args[0].op.sums
    if x.op is pw.POW:
        return x.args[1].op is p.LITERAL and x.args[1]["number"] < 1
    if x.op is pw.MUL:
        return any(arg.op is pw.INV_LENGTH for arg in x.args)
    if x.op is p.BATCH_NORM:
        return x.attrs.get("kind") == "LengthNorm"
    return x.op in _SHRINKING or any(map(_shrinks, _loop_body(x)))


def _find_large(values: Sequence[Value]) -> set[Value]:
    """The values that may be out of range although their inputs are not."""
    large: set[Value] = set()
    for x in values:
        adds = x.attrs.get("how") == "sum" or x.op.sums or x.op in _CHANNEL_SUMS
        grows = x.op.whole or x.op in (pw.EXP, pw.INV_LENGTH) or adds or _is_product(x)
        if grows or "twin" in x.attrs or (_passes_on(x) and not large.isdisjoint(_numbers(x))):
            large.add(x)
    return large


def _is_count(x: Value) -> bool:
    while x.op.copies or (x.op in _PASSING and len(_numbers(x)) == 1):
        x = x.args[0]
    return x.op.whole


def _find_wide(values: Sequence[Value]) -> set[Value]:
    large = _find_large(values)
    wide: set[Value] = set()
    wanted: set[Value] = set()
    for x in reversed(values):
        operands = [y for y in _numbers(x) if y in large]
        if x not in wanted and not (operands and _shrinks(x)):
            continue
        # Factors and terms of a long sum are taken to fit, or else all that came before is wide.
        if "twin" in x.attrs:
            operands = [y for y in operands if _is_count(y) or _is_product(y)]
        elif _is_product(x) and not _shrinks(x):
            operands = [y for y in operands if _is_count(y) or (y.op is x.op is pw.MUL)]
        if operands or x in wanted:
            wide.add(x)
            wanted.update(operands)
    # A kernel gives all of its results in one dtype.
    return wide | {x for x in values if x.op is p.PICK and x.args[0] in wide}


def _widened(results: Sequence[Value]) -> dict[Value, Value]:
    wide = _find_wide(walk(results))
    new: dict[Value, Value] = {}  # in the model's dtype
    exact: dict[Value, Value] = {}

    def in_float32(x: Value) -> Value:
        if x not in exact:
            exact[x] = replace(new[x], op=WIDEN, args=(new[x],), attrs={})
        return exact[x]

    for x in walk(results, sites=True):
        value = rebuilt(x, new)
        if "step" in x.attrs:
            step = remapped_body(x["step"], _widened(x["step"].results))
            value = replace(value, attrs={**value.attrs, "step": step})
        new[x] = value
        if x not in wide:
            continue
        numbers = _numbers(x)
        # Arithmetic takes its widest operand's dtype, so there one is enough.
        if isinstance(x.op, pw.Pointwise) or x.op is p.INNER:
            numbers = [y for y in numbers if y in wide] or numbers[:1]
        args = [in_float32(y) if y in numbers else new[y] for y in x.args]
        if x.op in _PRODUCTS and x.args[0] is x.args[1] and x.args[0] not in wide:
            args[1] = new[x.args[1]]
        exact[x] = replace(value, args=tuple(args), attrs={**value.attrs, "wide": True})
        if x.width:
            with originating(x.origin):
                new[x] = Value(NARROW, (exact[x],), value.site, x.width, x.rep)
    return new


def without_overflow(program: Program) -> Program:
    return remapped(program, _widened(list(program.outputs.values())))
