"""Constructors that work out a value's site, width and representation, or refuse.

They never judge symmetry: a formula that breaks one still gets a value, for `proofs` to find.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from blueprint import limits
from blueprint.frontend.diagnostics import Refusal
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Primitive, Value
from blueprint.ir.reps import SCALAR, Rep

Operand = Value | float

_FINENESS = {"constant": 0, "sample": 1, "node": 2, "edge": 3}


def literal(number: float) -> Value:
    return Value(p.LITERAL, width=1, attrs={"number": number})


def as_value(x: Operand) -> Value:
    return x if isinstance(x, Value) else literal(x)


def number_of(x: Value) -> float | None:
    return x["number"] if x.op is p.LITERAL else None


def is_zero(x: Value) -> bool:
    while x.op in (p.BROADCAST, p.ON_EACH_COMPONENT, p.TILE):
        x = x.args[0]
    return x.op is p.ZEROS or number_of(x) == 0


def like(
    x: Value,
    op: Primitive,
    *others: Value,
    width: int | None = None,
    rep: Rep | None = None,
    **attrs: Any,
) -> Value:
    """`op(x, *others)`, of x's type unless said otherwise."""
    width = x.width if width is None else width
    if width > limits.WIDTH:
        raise Refusal(f"a value may have at most {limits.WIDTH:,} channels", kind="limit")
    return Value(op, (x, *others), x.site, width, rep or x.rep, attrs)


def weight(module: Value, name: str, width: int) -> Value:
    """A module's parameter. `width` is the length of its last axis."""
    return Value(p.WEIGHT, (module,), width=width, attrs={"name": name})


def numeric(x: Value) -> Value:
    if x.rep.categories:
        raise Refusal(
            f"{x.type_name} is a label, not a number", "use embed(c, n) or one_hot(c) on it first"
        )
    return x


def to_site(x: Value, site: Value | None) -> Value:
    """A constant or sample value, copied to the rows of `site`."""
    if x.site is site or site is None:
        return x
    if x.site is None:
        return Value(p.BROADCAST, (x, site), site, x.width, x.rep)
    if x.place == "sample" and site.op.makes == "node":
        return spread(x, site, site)
    if x.place == "sample" and site.op.makes == "edge":
        return gather(to_site(x, site.site), site, "i")
    if {x.place, site.op.makes} == {"node", "edge"}:
        raise Refusal(
            "a node value meets an edge value here, and an edge has two ends",
            "on edges, read the node value as h_i or h_j; on nodes, write plain h, and aggregate",
        )
    raise Refusal(
        f"these values are on different sets of {x.place}s",
        "an edge field is read under its own `neighbors`, and a pooled one returns by `unpool`",
    )


def align(values: Sequence[Value], constants: bool = False) -> list[Value]:
    """The values on their finest site. Constants stay as they are, unless asked for."""
    site = finest_site(values)
    return [to_site(x, site) if x.site or constants else x for x in values]


def finest_site(values: Sequence[Value]) -> Value | None:
    return max(values, key=lambda x: _FINENESS[x.place]).site


def common_width(values: Sequence[Value]) -> int:
    widths = list(dict.fromkeys(x.width for x in values if x.width != 1))
    if len(widths) > 1:
        raise Refusal(
            f"widths {widths[0]} and {widths[1]} don't match",
            f"bring one to the other's width, with linear(..., {widths[1]}), or use concat"
            + ". Note that vector(3) is three vectors, and plain `vector` or `position` one"
            * (3 in widths),
        )
    return widths[0] if widths else 1


def carrier(values: Sequence[Value]) -> Rep:
    """The components that these values have between them, without sign or offset."""
    reps = [numeric(x).rep for x in values]
    found = [rep for rep in reps if rep.has_components]
    for rep in found[1:]:
        if (rep.group, rep.size) != (found[0].group, found[0].size):
            raise Refusal(f"a {found[0].name} and a {rep.name} can't be combined")
    return replace(found[0], odd=False, affine=False) if found else SCALAR


def merged_rep(values: Sequence[Value]) -> Rep:
    """The type of a result that is one of these values in some places, and another in others."""
    signed = [x.rep.odd for x in values if not is_zero(x)] or [values[0].rep.odd]
    return replace(carrier(values), odd=all(signed), affine=all(x.rep.affine for x in values))


def _pointwise_rep(op: pw.Pointwise, args: Sequence[Value]) -> Rep:
    rep, first, last = carrier(args), args[0].rep, args[-1].rep
    if op is pw.ADD:
        return replace(merged_rep(args), affine=first.affine or last.affine)
    if op is pw.SUB:
        return replace(merged_rep(args), affine=first.affine and not last.affine)
    if op is pw.WHERE:
        branches = merged_rep(args[1:])
        return replace(rep, odd=branches.odd, affine=branches.affine)
    if op in (pw.MUL, pw.DIV):
        return replace(rep, odd=first.odd != last.odd)
    if op is pw.POW:
        return replace(rep, odd=first.odd and (number_of(args[1]) or 0) % 2 == 1)
    return replace(rep, odd=first.odd and op.parity == "odd")


def pointwise(op: pw.Pointwise, *operands: Operand) -> Value:
    args = [as_value(x) for x in operands]
    if all(x.op is p.LITERAL for x in args):
        return literal(fold(op, *(x["number"] for x in args)))
    args = align(args)
    return Value(op, tuple(args), finest_site(args), common_width(args), _pointwise_rep(op, args))


def fold(op: pw.Pointwise, *numbers: float) -> float:
    """The operation on plain numbers. Integers stay integers while a float holds them exactly."""
    try:
        result = op.fold(*numbers)
    except (ZeroDivisionError, ValueError):
        raise Refusal(f"this has no value at {', '.join(map(str, numbers))}") from None
    except OverflowError:
        result = float("inf")
    if not abs(result) < float("inf"):
        raise Refusal("this constant is too large for a float", kind="limit")
    if op is pw.POW and all(isinstance(n, int) for n in numbers) and result == int(result):
        result = int(result)
    return result if abs(result) <= limits.INTEGER else float(result)


def add(a: Operand, b: Operand) -> Value:
    return pointwise(pw.ADD, a, b)


def sub(a: Operand, b: Operand) -> Value:
    return pointwise(pw.SUB, a, b)


def mul(a: Operand, b: Operand) -> Value:
    return pointwise(pw.MUL, a, b)


def div(a: Operand, b: Operand) -> Value:
    return pointwise(pw.DIV, a, b)


def unanchored(x: Value) -> Rep:
    """The type of a linear function of x, which no longer moves as a position does."""
    return replace(numeric(x).rep, affine=False)


def linear(x: Value, matrix: Value, width: int, groups: int = 1) -> Value:
    return like(x, p.LINEAR, matrix, width=width, rep=unanchored(x), groups=groups)


def with_components(x: Value, rep: Rep) -> Value:
    if x.rep.has_components or not rep.has_components:
        return x
    return like(x, p.ON_EACH_COMPONENT, rep=replace(rep, odd=x.rep.odd, affine=False))


def concat(parts: Sequence[Value]) -> Value:
    rep = merged_rep(parts)
    if len(parts) == 1:
        return parts[0]
    parts = [with_components(x, rep) for x in align(parts, constants=True)]
    return like(parts[0], p.CONCAT, *parts[1:], width=sum(x.width for x in parts), rep=rep)


def channels(x: Value, start: int, stop: int) -> Value:
    if stop - start == numeric(x).width:
        return x
    return like(x, p.SLICE, width=stop - start, start=start, stop=stop)


def repeat(x: Value, times: int) -> Value:
    return x if times == 1 else like(x, p.REPEAT, width=x.width * times, times=times)


def tile(x: Value, times: int) -> Value:
    return x if times == 1 else like(x, p.TILE, width=x.width * times, times=times)


def sum_blocks(x: Value, blocks: int) -> Value:
    """One sum for each contiguous block of channels."""
    if blocks == x.width:
        return x
    return like(x, p.SUM_BLOCKS, width=blocks, rep=unanchored(x), blocks=blocks)


def sum_tiles(x: Value, tiles: int) -> Value:
    """The sum of the contiguous blocks of channels."""
    if tiles == 1:
        return x
    return like(x, p.SUM_TILES, width=x.width // tiles, rep=unanchored(x), tiles=tiles)


def masked(dropout: Value) -> Value:
    """Dropout as a product, so that another value can read the same mask."""
    x = dropout.args[0]
    assert x.site is not None
    mask = Value(p.DROPOUT_MASK, (x.site,), x.site, x.width, attrs=dropout.attrs)
    return like(x, pw.MUL, mask, rep=dropout.rep)


def weigh_heads(weights: Value, x: Value) -> Value:
    """Each contiguous block of x's channels, times its weight."""
    return mul(weights if weights.width == 1 else repeat(weights, x.width // weights.width), x)


def inner(a: Value, b: Value) -> Value:
    """The sum over components of a times b, for each channel."""
    carrier([a, b])
    args = align([a, b])
    rep = Rep(odd=a.rep.odd != b.rep.odd)
    return Value(p.INNER, tuple(args), finest_site(args), common_width(args), rep)


def squared_length(x: Value) -> Value:
    return inner(x, x) if x.rep.turns else mul(x, x)


def gather(x: Value, edges: Value, end: str) -> Value:
    rep = replace(x.rep, far=end == "j" and x.rep.group == "gauge")
    return Value(p.GATHER, (x, edges), edges, x.width, rep, {"end": end})


def spread(x: Value, groups: Value, site: Value) -> Value:
    return Value(p.SPREAD, (x, groups), site, x.width, x.rep)


def _reduced_rep(x: Value, how: str) -> Rep:
    keeps_sign = how in p.LINEAR_AGGREGATORS
    moves = how in ("mean", "first", "last", "max", "min")
    rep = numeric(x).rep
    return replace(rep, odd=rep.odd and keeps_sign, affine=rep.affine and moves, far=False)


def aggregate(x: Value, edges: Value, how: str) -> Value:
    args = (to_site(x, edges), edges)
    return Value(p.AGGREGATE, args, edges.site, x.width, _reduced_rep(x, how), {"how": how})


def pool(x: Value, groups: Value, site: Value, how: str) -> Value:
    """Node values reduced to `site`. A node set groups its own nodes by sample."""
    return Value(p.POOL, (x, groups), site, x.width, _reduced_rep(x, how), {"how": how})


def degree(edges: Value) -> Value:
    return Value(p.DEGREE, (edges,), edges.site, 1)


def edge_set(op: Primitive, nodes: Value, *others: Value, **attrs: Any) -> Value:
    return Value(op, (nodes, *others), nodes, attrs=attrs)


def pick(results: Value, number: int, example: Value) -> Value:
    """One of several results, of the example's type."""
    return Value(p.PICK, (results,), example.site, example.width, example.rep, {"number": number})


def shaped_like(x: Value, example: Value) -> Value:
    """x, broadcast to the example's rows, channels and components."""
    if is_zero(x) and example.rep != x.rep:
        return to_site(Value(p.ZEROS, width=example.width, rep=example.rep), example.site)
    x = to_site(x, example.site)
    if x.width < example.width:
        x = tile(x, example.width)
    return with_components(x, example.rep)


def as_written(x: Value) -> Value:
    """Marks a layer's own step. No rewrite passes the mark on to a value with other inputs."""
    return replace(x, attrs={**x.attrs, "as_written": True})
