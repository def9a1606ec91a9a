"""Constructors that broadcast their operands and fold constants, or refuse.

They never judge symmetry: a formula that breaks one still gets a value, for `proofs` to find.
"""

from __future__ import annotations

from collections.abc import Sequence

from blueprint import limits
from blueprint.frontend.diagnostics import Refusal
from blueprint.groups.coefficients import inner_product
from blueprint.groups.representations import SCALAR, Rep
from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.formulas import Algebra
from blueprint.ir.graph import NodeSet, Value, walk
from blueprint.ir.ops.base import common_components, finest_site, numeric
from blueprint.ir.ops.constants import is_zero, merged_rep, number_of

Operand = Value | float


def literal(number: float) -> Value:
    return ops.Literal(number)()


def numbers(listed: Sequence[float]) -> Value:
    return ops.Numbers(tuple(listed))() if len(listed) > 1 else literal(listed[0])


def zeros(x: Value, width: int | None = None) -> Value:
    """A constant 0 that can be added to x, or joined with it."""
    return ops.Zeros(width or x.width, numeric(x).rep)()


def samples_of(nodes: Value, samples: Value) -> Value:
    """The membership of nodes in their samples."""
    return ops.Membership()(nodes, nodes, samples)


def suits_any_set(x: Value) -> bool:
    """Whether x reads no field, but only such as `index`, and so has no set of its own."""
    steps = walk([x], stop=lambda y: y.site is None)
    return all(y.op.rowwise or isinstance(y.op, ops.Index) for y in steps)


def _on_other_set(x: Value, nodes: Value) -> Value:
    assert x.site is not None
    if not suits_any_set(x):
        raise Refusal(
            f"a value per {x.site_name} meets one per {nodes.node_set.name} here",
            "send one along `neighbors` between the two sets, or pool it first",
        )
    new = {x.site: nodes}
    for y in walk([x], stop=lambda y: y.site is None):
        new[y] = y.changed(args=tuple(new.get(arg, arg) for arg in y.args))
    return new[x]


def to_site(x: Value, site: Value | None) -> Value:
    """A constant or sample value, copied to the rows of `site`."""
    if x.site is site or site is None:
        return x
    if x.site is None:
        return ops.Broadcast()(x, site)
    place = site.type.place if isinstance(site.type, NodeSet) else "edge"
    if x.place == "sample" and place == "node":
        return gather(x, samples_of(site, x.site), "i")
    if x.place == "sample" and place == "edge":
        return gather(to_site(x, site.relation.target), site, "i")
    if {x.place, place} == {"node", "edge"}:
        raise Refusal(
            "a node value meets an edge value here, and an edge has two ends",
            "on edges, read the node value as h_i or h_j; on nodes, write plain h, and aggregate",
        )
    if x.place == place == "node" and x.site.node_set.name != site.node_set.name:
        return _on_other_set(x, site)
    if isinstance(x.site.op, ops.GivenEdges) and isinstance(site.op, ops.GivenEdges):
        own, other = x.site.op.parameter, site.op.parameter
        raise Refusal(
            f"a value on the edges `{own}` meets one on the edges `{other}` here",
            "an input `per edge` lies on `edge_index`, and one `per NAME` on the list of that name."
            " Read each under its own `neighbors`",
        )
    raise Refusal(
        f"these values are on different sets of {x.place}s",
        "an edge field is read under its own `neighbors`, and a pooled one returns by `unpool`",
    )


def align(values: Sequence[Value], constants: bool = False) -> list[Value]:
    """The values on their finest site. Constants stay as they are, unless asked for."""
    site = finest_site(values)
    on_nodes = [x for x in values if x.place == "node"]
    if on_nodes and site is on_nodes[0].site and any(x.site is not site for x in on_nodes):
        site = next((x.site for x in on_nodes if not suits_any_set(x)), site)
    return [to_site(x, site) if x.site or constants else x for x in values]


def pointwise(op: pw.Pointwise, *operands: Operand) -> Value:
    args = [x if isinstance(x, Value) else literal(x) for x in operands]
    known = [x.op.number for x in args if isinstance(x.op, ops.Literal)]
    if len(known) == len(args):
        return literal(fold(op, *known))
    return op(*align(args))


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


formula: Algebra[Value] = Algebra(literal, pointwise, number_of)


def add(a: Operand, b: Operand) -> Value:
    return pointwise(pw.ADD, a, b)


def sub(a: Operand, b: Operand) -> Value:
    return pointwise(pw.SUB, a, b)


def mul(a: Operand, b: Operand) -> Value:
    return pointwise(pw.MUL, a, b)


def div(a: Operand, b: Operand) -> Value:
    return pointwise(pw.DIV, a, b)


def within_limit(x: Value) -> Value:
    if x.width > limits.WIDTH:
        raise Refusal(f"a value may have at most {limits.WIDTH:,} channels", kind="limit")
    return x


def with_components(x: Value, rep: Rep) -> Value:
    if x.rep.has_components or not rep.has_components:
        return x
    return ops.OnEachComponent(rep.plain)(x)


def concat(parts: Sequence[Value]) -> Value:
    rep = merged_rep(parts)
    if len(parts) == 1:
        return parts[0]
    aligned = align(parts, constants=True)
    return within_limit(ops.Concat()(*(with_components(x, rep) for x in aligned)))


def channels(x: Value, start: int, stop: int) -> Value:
    if isinstance(x.op, ops.Numbers):
        return numbers(x.op.numbers[start:stop])
    return x if stop - start == numeric(x).width else ops.Slice(start, stop)(x)


def repeat(x: Value, times: int) -> Value:
    return x if times == 1 else within_limit(ops.RepeatChannels(times)(x))


def tile(x: Value, times: int) -> Value:
    return x if times == 1 else within_limit(ops.Tile(times)(x))


def sum_blocks(x: Value, blocks: int) -> Value:
    return x if blocks == x.width else ops.SumBlocks(blocks)(x)


def sum_tiles(x: Value, tiles: int) -> Value:
    return x if tiles == 1 else ops.SumTiles(tiles)(x)


def masked(dropout: Value) -> Value:
    """Dropout as a product, so that another value can read the same mask."""
    x = dropout.args[0]
    assert x.site is not None and isinstance(dropout.op, ops.Dropout)
    return pw.MUL(x, ops.DropoutMask(dropout.op.probability, x.width)(x.site))


def weigh_heads(weights: Value, x: Value) -> Value:
    """Each contiguous block of x's channels, times its weight."""
    return mul(weights if weights.width == 1 else repeat(weights, x.width // weights.width), x)


def select(x: Value, c: Value) -> Value:
    return ops.Select()(*align([numeric(x), c]))


def columns(c: Value) -> list[Value]:
    """Of a category."""
    return [ops.Column(n)(c) for n in range(len(c.tensor.columns))] or [c]


def contract(op: ops.Contract, *operands: Value) -> Value:
    return op(*align(operands))


def inner(a: Value, b: Value) -> Value:
    """The sum over components of a times b, for each channel."""
    size = common_components([a, b]).size
    return contract(ops.Contract(inner_product(size), SCALAR), a, b)


def squared_length(x: Value) -> Value:
    return inner(x, x) if x.rep.has_length else mul(x, x)


def gather(x: Value, relation: Value, end: ops.End) -> Value:
    return ops.Gather(end)(x, relation)


def reduce(x: Value, relation: Value, how: str) -> Value:
    return ops.Reduce(how)(to_site(x, relation.pairs), relation)


def shaped_like(x: Value, example: Value) -> Value:
    """x, broadcast to the example's rows, channels and components."""
    if is_zero(x) and example.rep != x.rep:
        return to_site(zeros(example), example.site)
    x = to_site(x, example.site)
    if x.width < example.width:
        x = tile(x, example.width)
    return with_components(x, example.rep)
