"""The chain rule, one step at a time: from the gradient g by a value, that by an argument.

`grad` and the backward passes of kernels are both made from these rules. The gradient by a constant
is left on the rows that it came from, for the caller to add up.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import singledispatch

from blueprint.groups import coefficients
from blueprint.ir import build, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.formulas import by_letter
from blueprint.ir.graph import Function, Op, Tensor, Type, Value, called, current_origin, walk
from blueprint.ir.ops.base import LinearRowOp, linear_in
from blueprint.ir.ops.constants import number_of
from blueprint.ir.rewrite import outline
from blueprint.ir.traits import Reads


@dataclass(frozen=True)
class Outer(Op):
    """(g, x, matrix): each row's share of the gradient by the matrix of a `Linear`."""

    groups: int
    reads = Reads.ROW

    def result_type(self, args: Sequence[Value]) -> Type:
        g, x, _ = args
        return Tensor(g.site, g.width * x.width // self.groups)


@dataclass(frozen=True)
class ThroughLinearBy(LinearRowOp):
    """(g, the matrices, category): the gradient by the input of a `LinearBy`."""

    inputs: int

    def result_type(self, args: Sequence[Value]) -> Type:
        return linear_in(args[0], self.inputs)


class ThroughNorm(Op):
    """(g, x, submodule): the gradient by x of a layer norm or a batch norm."""

    reads = Reads.SAMPLE


@dataclass(frozen=True)
class ByAutograd(Op):
    """(g, the function's inputs): torch's own gradient by the input `number`."""

    function: Function
    number: int
    described: str
    reads = Reads.ORDER

    @property
    def functions(self) -> Sequence[Function]:
        return (self.function,)

    def result_type(self, args: Sequence[Value]) -> Type:
        x = args[1 + self.number]
        return linear_in(x, x.width)


def _by_autograd(value: Value, g: Value, number: int) -> Value | None:
    x = value.args[number]
    if value.args.index(x) < number:
        return None  # its first place has accounted for every one
    own = {value, *walk(value.args, stop=lambda y: not y.op.inline)}
    inputs = list(
        dict.fromkeys(arg for y in walk([value], lambda y: y not in own) for arg in y.args)
    )
    inputs = [y for y in inputs if y not in own]
    function = outline(value.op.name, [value], inputs, {})
    described = value.origin.what if value.origin else value.op.name
    return ByAutograd(function, inputs.index(x), described)(g, *inputs)


@singledispatch
def pullback(op: Op, value: Value, g: Value, number: int) -> Value | None:
    """The gradient by `value.args[number]`, or None for 0. Without a rule, autograd finds it."""
    return _by_autograd(value, g, number)


def derivative(value: Value, number: int) -> Value:
    """The derivative of a pointwise value by one of its arguments."""
    assert isinstance(value.op, pw.Pointwise)
    return build.formula(value.op.derivatives[number], y=value, **by_letter(value.args))


def summed_to(g: Value, x: Value) -> Value:
    """A gradient, added up over the components and channels that x was broadcast along."""
    if g.rep.has_components and not x.rep.has_components:
        ones = tuple(((n, 0), 1) for n in range(g.rep.size))
        g = ops.Contract(ones, x.rep)(g)
    return build.sum_blocks(g, x.width)


@pullback.register
def _pointwise(op: pw.Pointwise, value: Value, g: Value, number: int) -> Value | None:
    x, origin = value.args[number], current_origin()
    with called(f"{origin.hint.removeprefix('d_')}_slope" if origin and origin.hint else ""):
        factor = derivative(value, number)
    constant = number_of(factor)
    if constant == 0:
        return None
    # A product with 0 would let an infinite gradient through, so these select.
    if op is pw.WHERE:
        term = build.pointwise(pw.WHERE, value.args[0], *((g, 0) if number == 1 else (0, g)))
    elif factor.op in pw.COMPARISONS and op is not pw.MUL:
        term = build.pointwise(pw.WHERE, factor, g, 0)
    elif op.has_flats:
        term = build.formula("where(d == 0, 0, g * d)", d=factor, g=g)
    elif constant in (1, -1):
        term = g if constant == 1 else build.pointwise(pw.NEG, g)
    elif factor.rep.has_components and not x.rep.has_components:
        term = build.inner(g, factor)
    else:
        term = build.mul(g, factor)
    return summed_to(term, x)


@pullback.register
def _contract(op: ops.Contract, value: Value, g: Value, number: int) -> Value | None:
    x = value.args[number]
    if op.is_inner_product:
        if value.args[0] is value.args[1]:
            return None if number else build.mul(build.mul(2, g), x)
        return build.sum_blocks(build.mul(g, value.args[1 - number]), x.width)
    operands = [g if n == number else arg for n, arg in enumerate(value.args)]
    transposed = ops.Contract(coefficients.transposed(op.coefficients, number), x.rep.plain)
    return build.sum_blocks(build.contract(transposed, *operands), x.width)


@pullback.register
def _linear(op: ops.Linear, value: Value, g: Value, number: int) -> Value:
    x, matrix = value.args
    if number:
        return Outer(op.groups)(g, x, matrix)
    return ops.Linear(x.width, op.groups)(g, ops.Transpose(op.outputs, op.groups)(matrix))


@pullback.register
def _linear_by(op: ops.LinearBy, value: Value, g: Value, number: int) -> Value:
    x, layer, label = value.args
    return ThroughLinearBy(x.width)(g, ops.Weight("weight", x.width)(layer), label)


@pullback.register
def _gather(op: ops.Gather, value: Value, g: Value, number: int) -> Value:
    relation = value.args[1]
    return build.reduce(g, relation, "sum") if op.end == "i" else ops.SumAtSender()(g, relation)


def share_of_each(relation: Value) -> Value:
    """For each receiver, the weight of one of its pairs in a mean."""
    return build.formula("1 / maximum(count, 1)", count=ops.Degree()(relation))


@pullback.register
def _reduce(op: ops.Reduce, value: Value, g: Value, number: int) -> Value | None:
    x, relation = value.args

    def on_pairs(y: Value) -> Value:
        return build.gather(y, relation, "i")

    if op.how == "sum":
        return on_pairs(g)
    if op.how == "mean":
        return build.mul(on_pairs(g), on_pairs(share_of_each(relation)))
    if op.how == "std":
        text = "where(y == 0, 0, g * share / where(y == 0, 1, y))"
        scale = build.formula(text, y=value, g=g, share=share_of_each(relation))
        return build.mul(ops.Centred()(x, relation), on_pairs(scale))
    if op.how in ("max", "min"):
        wins = ops.IsExtreme(op.how)(x, relation)
        share = build.formula("g / maximum(ties, 1)", g=g, ties=build.reduce(wins, relation, "sum"))
        return build.pointwise(pw.WHERE, wins, on_pairs(share), 0)
    return _by_autograd(value, g, number)


@pullback.register
def _sum_at_sender(op: ops.SumAtSender, value: Value, g: Value, number: int) -> Value:
    return build.gather(g, value.args[1], "j")


@pullback.register
def _centred(op: ops.Centred, value: Value, g: Value, number: int) -> Value:
    return op(g, value.args[1])


@pullback.register
def _group_softmax(op: ops.GroupSoftmax, value: Value, g: Value, number: int) -> Value:
    relation = value.args[1]
    expected = build.reduce(build.mul(g, value), relation, "sum")
    return build.mul(value, build.sub(g, build.gather(expected, relation, "i")))


@pullback.register
def _softmax(op: ops.Softmax, value: Value, g: Value, number: int) -> Value:
    return build.mul(value, build.sub(g, build.sum_blocks(build.mul(g, value), 1)))


@pullback.register
def _log_softmax(op: ops.LogSoftmax, value: Value, g: Value, number: int) -> Value:
    return build.sub(g, build.mul(build.pointwise(pw.EXP, value), build.sum_blocks(g, 1)))


@pullback.register
def _norm(op: ops.LayerNorm | ops.BatchNorm, value: Value, g: Value, number: int) -> Value | None:
    if value.rep.has_components and isinstance(op, ops.BatchNorm):
        return _by_autograd(value, g, number)
    return ThroughNorm()(g, *value.args)


@pullback.register
def _components(op: ops.Components, value: Value, g: Value, number: int) -> Value:
    return ops.FromComponents(value.args[0].rep)(g)


@pullback.register
def _on_each_component(op: ops.OnEachComponent, value: Value, g: Value, number: int) -> Value:
    return summed_to(g, value.args[0])


@pullback.register
def _extend(op: ops.Extend, value: Value, g: Value, number: int) -> Value:
    return ops.DropLoops()(g, value.args[1].args[0])


@pullback.register
def _drop_loops(op: ops.DropLoops, value: Value, g: Value, number: int) -> Value:
    assert value.args[0].site is not None
    return ops.Extend()(g, value.args[0].site, build.literal(0))


@pullback.register
def _join(op: ops.Join, value: Value, g: Value, number: int) -> Value:
    part = value.args[number].site
    assert part is not None
    return ops.Only(number)(g, value.args[-1], part)


@pullback.register
def _on_reversed(op: ops.OnReversed, value: Value, g: Value, number: int) -> Value:
    assert value.args[0].site is not None
    return op(g, value.args[0].site)


@pullback.register
def _concat(op: ops.Concat, value: Value, g: Value, number: int) -> Value:
    start = sum(x.width for x in value.args[:number])
    return build.channels(g, start, start + value.args[number].width)


@pullback.register
def _repeat(op: ops.RepeatChannels, value: Value, g: Value, number: int) -> Value:
    return build.sum_blocks(g, value.args[0].width)


@pullback.register
def _tile(op: ops.Tile, value: Value, g: Value, number: int) -> Value:
    return build.sum_tiles(g, op.times)


@pullback.register
def _transpose_blocks(op: ops.TransposeBlocks, value: Value, g: Value, number: int) -> Value:
    return ops.TransposeBlocks(op.inner, op.outer)(g)


@pullback.register
def _sum_blocks(op: ops.SumBlocks, value: Value, g: Value, number: int) -> Value:
    return build.repeat(g, value.args[0].width // op.blocks)


@pullback.register
def _sum_tiles(op: ops.SumTiles, value: Value, g: Value, number: int) -> Value:
    return build.tile(g, op.tiles)


@pullback.register
def _clean_gradient(op: ops.CleanGradient, value: Value, g: Value, number: int) -> Value:
    return ops.WithoutCancelling(op.end)(g, value.args[1])


@pullback.register(ops.Broadcast | ops.WithoutResidue | ops.WithoutCancelling)
def _unchanged(op: Op, value: Value, g: Value, number: int) -> Value | None:
    return None if number else g


@pullback.register(ops.IsExtreme | ops.Lengths | ops.IsMoreThanResidue)
def _none(op: Op, value: Value, g: Value, number: int) -> None:
    return None
