"""The chain rule, one step at a time: from the gradient g by a value, that by an argument."""

from __future__ import annotations

from collections.abc import Callable

from blueprint.ir import build
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Primitive, Value
from blueprint.ir.rewrite import outline
from blueprint.ir.slopes import slope


def _transposed(value: Value) -> str:
    return "{0}.T" if value["groups"] == 1 else "{0}.unflatten(0, ({groups}, -1)).mT.flatten(0, 1)"


TRANSPOSED = Primitive("transposed", _transposed, total=True)
SUM_AT_SENDER = Primitive("sent", "sum_at_sender({0}, {1})", linear=True, sums=True)
SHARE_OF_MAX = Primitive("share", "share_of_max({0}, {1})")  # (value, groups)
FROM_COMPONENTS = Primitive(
    "from_components", "{0}.unflatten(-1, (-1, {size})).mT", rowwise=True, total=True
)
THROUGH_NORM = Primitive("through_norm", "back_through_norm({0}, {1}, {2})")  # (g, x, module)
# (g, *inputs): torch's own derivative of `body`, by input `number`.
PULL_BACK = Primitive(
    "pulled", lambda v: f"pull_back({{body}}, {{name!r}}, {{number}}, {p.operands(v)})"
)
# A call's result is (its input, its recording), and the gradient by that input (g, the recording).
RECORDED_RESULT = Primitive("called", "{1}.result")
RECORDED_GRADIENT = Primitive("pulled", "{1}.pull_back({0})")


def _recorded(value: Value, g: Value, number: int) -> Value | None:
    x, recording = value.args
    if number:
        return None
    return Value(RECORDED_GRADIENT, (g, recording), x.site, x.width, build.unanchored(x))


def _by_torch(value: Value, g: Value, number: int) -> Value | None:
    x = value.args[number]
    if value.args.index(x) < number:
        return None  # its first place has accounted for every one
    inputs = [y for y in dict.fromkeys(value.args) if y.op not in p.INLINE]
    body = outline(value.op.name, [value], inputs, {})
    name = value.origin.what if value.origin else value.op.name
    attrs = {"body": body, "name": name, "number": inputs.index(x)}
    return Value(PULL_BACK, (g, *inputs), x.site, x.width, build.unanchored(x), attrs)


def _inverse(x: Value) -> Value:
    """1 / x, and 0 at 0. Dividing first and masking afterwards would leave a NaN."""
    return build.div(build.pointwise(pw.NE, x, 0), build.add(x, build.pointwise(pw.EQ, x, 0)))


def _pointwise(value: Value, g: Value, number: int) -> Value | None:
    x = value.args[number]
    if value.op is pw.WHERE and number:
        # A product with 0 would let an infinite gradient into the branch that isn't taken.
        branches = (g, 0) if number == 1 else (0, g)
        g, factor = build.pointwise(pw.WHERE, value.args[0], *branches), build.literal(1)
    elif value.op is pw.ROOT:
        factor = build.mul(0.5, _inverse(value))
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


def _reduced(x: Value, groups: Value, site: Value | None, how: str) -> Value:
    if groups.op.makes == "edge":
        return build.aggregate(x, groups, how)
    return build.pool(x, groups, site or Value(p.SAMPLES, (groups,)), how)


def _on_rows(x: Value, groups: Value, rows: Value) -> Value:
    """Each group's value, at the site of `rows`."""
    assert rows.site is not None
    if groups.op.makes == "edge":
        return build.gather(x, groups, "i")
    return build.spread(x, groups, rows.site)


def _reduction(value: Value, g: Value, number: int) -> Value | None:
    (x, groups), how = value.args, value["how"]
    if how in ("first", "last"):
        return _by_torch(value, g, number)
    if how in ("mean", "std"):
        count = Value(p.DEGREE, (groups,), value.site, 1)
        g = build.div(g, build.pointwise(pw.MAXIMUM, count, 1))
    if how == "std":
        centred = build.sub(x, _on_rows(_reduced(x, groups, value.site, "mean"), groups, x))
        return build.mul(_on_rows(build.mul(g, _inverse(value)), groups, x), centred)
    if how in ("max", "min"):
        signed = x if how == "max" else build.pointwise(pw.NEG, x)
        return build.mul(_on_rows(g, groups, x), build.like(signed, SHARE_OF_MAX, groups))
    return _on_rows(g, groups, x)


def _group_softmax(value: Value, g: Value, number: int) -> Value:
    groups = value.args[1]
    expected = _reduced(build.mul(g, value), groups, None, "sum")
    return build.mul(value, build.sub(g, _on_rows(expected, groups, value)))


def _softmax(value: Value, g: Value, number: int) -> Value:
    return build.mul(value, build.sub(g, build.sum_blocks(build.mul(g, value), 1)))


def _log_softmax(value: Value, g: Value, number: int) -> Value:
    return build.sub(g, build.mul(build.pointwise(pw.EXP, value), build.sum_blocks(g, 1)))


def _components(value: Value, g: Value, number: int) -> Value:
    x = value.args[0]
    return build.like(g, FROM_COMPONENTS, width=x.width, rep=build.unanchored(x), size=x.rep.size)


def _loops(value: Value, g: Value, number: int) -> Value:
    edges = value.args[0].site
    assert edges is not None
    if value.op is p.EXTEND:
        return Value(p.DROP_LOOPS, (g, edges), edges, g.width, g.rep)
    return Value(p.EXTEND, (g, edges, build.literal(0)), edges, g.width, g.rep)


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


_PULLBACKS: dict[Primitive, Callable[[Value, Value, int], Value | None]] = {
    **dict.fromkeys(pw.POINTWISE.values(), _pointwise),
    RECORDED_RESULT: _recorded,
    p.LINEAR: _linear,
    p.GATHER: _gather,
    p.SPREAD: lambda value, g, _: _reduced(g, value.args[1], value.args[0].site, "sum"),
    p.AGGREGATE: _reduction,
    p.POOL: _reduction,
    p.GROUP_SOFTMAX: _group_softmax,
    p.EXTEND: _loops,
    p.DROP_LOOPS: _loops,
    p.SOFTMAX: _softmax,
    p.LOG_SOFTMAX: _log_softmax,
    p.LAYER_NORM: lambda value, g, _: build.like(g, THROUGH_NORM, *value.args),
    p.BATCH_NORM: lambda value, g, _: build.like(g, THROUGH_NORM, *value.args),
    p.COMPONENTS: _components,
    p.CONCAT: _concat,
    p.INNER: _inner,
    p.CROSS: _cross,
    p.REPEAT: lambda value, g, _: build.sum_blocks(g, value.args[0].width),
    p.TILE: lambda value, g, _: build.sum_tiles(g, value["times"]),
    p.SUM_BLOCKS: lambda value, g, _: build.repeat(g, value.args[0].width // value.width),
    p.SUM_TILES: lambda value, g, _: build.tile(g, value["tiles"]),
    SUM_AT_SENDER: lambda value, g, _: build.gather(g, value.args[1], "j"),
    SHARE_OF_MAX: lambda value, g, _: None,
    p.WITHOUT_RESIDUE: lambda value, g, number: None if number else g,
    p.LENGTHS: lambda value, g, _: None,
    p.IS_MORE_THAN_RESIDUE: lambda value, g, _: None,
    p.CLEAN_GRADIENT: lambda value, g, _: build.like(
        g, p.WITHOUT_CANCELLING, value.args[1], **value.attrs
    ),
    p.WITHOUT_CANCELLING: lambda value, g, _: g,
}


def pull_back(value: Value, g: Value, number: int) -> Value | None:
    """The gradient by `value.args[number]`, or None for 0."""
    return _PULLBACKS.get(value.op, _by_torch)(value, g, number)
