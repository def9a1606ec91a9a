"""Values of the IR as terms, one for each component."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import partial, reduce, singledispatch

from blueprint.groups.coefficients import Coefficients
from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Op, Value
from blueprint.ir.ops.constants import number_of
from blueprint.ir.pullbacks import Outer
from blueprint.kernels import terms as t
from blueprint.kernels.limits import Limits
from blueprint.kernels.operations import DotRows, MixRows, ScaledRows
from blueprint.kernels.terms import Term

Components = list[Term]


def is_matrix_product(x: Value, limits: Limits) -> bool:
    if not isinstance(x.op, ops.Linear):
        return False
    return limits.is_matrix_product(x.args[0].width // x.op.groups, x.width // x.op.groups)


def _blocks_of(matrix: Term, count: int) -> list[Term]:
    width = matrix.width // count
    return [t.read(matrix.storage, "", n * width, width) for n in range(count)]


def _groups_of(x: Term, groups: int) -> list[Term]:
    width = x.width // groups
    return [t.part(x, n * width, width) for n in range(groups)]


def _dot_rows(x: Term, matrix: Term, groups: int = 1) -> Term:
    inputs = x.width // groups
    return t.reduce(t.apply(pw.MUL, t.expand(x, matrix.width // x.width, inputs), matrix), inputs)


def linear(x: Term, matrix: Term, groups: int, is_backward: bool, limits: Limits) -> Term:
    """x times a matrix of [outputs, inputs / groups], or going backward, times its transpose."""
    own, other = x.width // groups, matrix.width // x.width
    inputs, outputs = (other, own) if is_backward else (own, other)
    if limits.is_matrix_product(inputs, outputs):
        pairs = zip(_groups_of(x, groups), _blocks_of(matrix, groups), strict=True)
        return t.concat([t.term("product", pair, other, not is_backward) for pair in pairs])
    if is_backward:
        return t.reduce(t.apply(pw.MUL, t.expand(x, inputs), matrix), outputs, inputs)
    return _dot_rows(x, matrix, groups)


def matrix_gradient(
    op: Outer, left: Term, right: Term, matrix: Term, limits: Limits
) -> list[tuple[Term, Term]]:
    """One component's share: for each part of the matrix, the term that adds to its gradient."""
    if isinstance(op, ScaledRows):
        rows = zip(_blocks_of(matrix, left.width), _groups_of(left, left.width), strict=True)
        return [(row, t.apply(pw.MUL, right, channel)) for row, channel in rows]
    inputs, outputs = right.width // op.groups, left.width // op.groups
    if not limits.is_matrix_product(inputs, outputs):
        return [(matrix, t.apply(pw.MUL, t.expand(left, inputs), t.expand(right, outputs, inputs)))]
    parts = (_blocks_of(matrix, op.groups), *(_groups_of(x, op.groups) for x in (left, right)))
    return [
        (block, t.term("outer", [a, b], block.width)) for block, a, b in zip(*parts, strict=True)
    ]


@singledispatch
def _by_component(op: Op, args: Sequence[Term]) -> Term:
    """One component of the result, from that of each argument."""
    raise NotImplementedError(op)


@_by_component.register
def _pointwise(op: pw.Pointwise, args: Sequence[Term]) -> Term:
    return t.apply(op, *args)


@_by_component.register(ops.OnEachComponent | ops.Broadcast)
def _unchanged(op: Op, args: Sequence[Term]) -> Term:
    return args[0]


@_by_component.register
def _slice(op: ops.Slice, args: Sequence[Term]) -> Term:
    return t.part(args[0], op.start, op.stop - op.start)


@_by_component.register
def _concat(op: ops.Concat, args: Sequence[Term]) -> Term:
    return t.concat(args)


@_by_component.register
def _repeat(op: ops.RepeatChannels, args: Sequence[Term]) -> Term:
    return t.expand(args[0], op.times)


@_by_component.register
def _tile(op: ops.Tile, args: Sequence[Term]) -> Term:
    return t.expand(args[0], op.times, args[0].width)


@_by_component.register
def _sum_blocks(op: ops.SumBlocks, args: Sequence[Term]) -> Term:
    return t.reduce(args[0], args[0].width // op.blocks)


@_by_component.register
def _sum_tiles(op: ops.SumTiles, args: Sequence[Term]) -> Term:
    return t.reduce(args[0], op.tiles, args[0].width // op.tiles)


@_by_component.register
def _mix_rows(op: MixRows, args: Sequence[Term]) -> Term:
    x, matrix = args
    rows = zip(_groups_of(x, x.width), _blocks_of(matrix, x.width), strict=True)
    return t.total([t.apply(pw.MUL, channel, row) for channel, row in rows])


@_by_component.register
def _dot_each_row(op: DotRows, args: Sequence[Term]) -> Term:
    x, matrix = args
    rows = _blocks_of(matrix, op.rows)
    return t.concat([t.reduce(t.apply(pw.MUL, x, row), x.width) for row in rows])


def _signed_total(terms: Iterable[tuple[Term, float]]) -> Term:
    """Negative terms come last, so that `a * b - b * a` is exactly 0."""
    total = None
    for x, sign in sorted(terms, key=lambda entry: entry[1] < 0):
        if total is None:
            total = x if sign > 0 else t.apply(pw.NEG, x)
        else:
            total = t.apply(pw.ADD if sign > 0 else pw.SUB, total, x)
    return total or t.ZERO


def _times(factors: Iterable[Term], number: float) -> tuple[Term, float]:
    """The product with the number's size, and its sign."""
    return reduce(partial(t.apply, pw.MUL), factors, t.number(abs(number))), number


def _component(entries: Coefficients, args: Sequence[Components]) -> Term:
    """Each costly factor is multiplied once, by the sum of all that it meets."""
    widest = max(range(len(args)), key=lambda n: args[n][0].width)
    if sum(arg[0].width > 1 for arg in args) == 1 < len(args):
        shares: dict[int, list[tuple[Term, float]]] = {}
        for index, number in entries:
            others = (arg[index[n]] for n, arg in enumerate(args) if n != widest)
            shares.setdefault(index[widest], []).append(_times(others, number))
        return _signed_total(
            (t.apply(pw.MUL, own[0][0], args[widest][n]), own[0][1])
            if len(own) == 1
            else (t.apply(pw.MUL, _signed_total(own), args[widest][n]), 1)
            for n, own in shares.items()
        )
    by_size: dict[float, list[tuple[Term, float]]] = {}
    for index, number in entries:
        product, _ = _times((arg[n] for arg, n in zip(args, index, strict=False)), 1)
        by_size.setdefault(round(abs(number), 14), []).append((product, number))
    return _signed_total(_times([_signed_total(own)], abs(own[0][1])) for own in by_size.values())


def _contract(op: ops.Contract, args: Sequence[Components], width: int) -> Components:
    """Unrolled multiply-adds."""
    entries = [tuple(x for x in op.coefficients if x[0][-1] == n) for n in range(op.rep.size)]
    return [t.widen(_component(own, args), width) for own in entries]


def _length(x: Components) -> Term:
    if len(x) == 1:
        return t.apply(pw.ABS, x[0])
    return t.apply(pw.SQRT, t.total([t.apply(pw.MUL, one, one) for one in x]))


def _without_residue(total: Components, terms: Components, share: Components) -> Components:
    """Where the terms have components too, each is judged alone."""

    def zeroed(x: Term, length: Term, size: Term) -> Term:
        limit, endless = t.apply(pw.MUL, share[0], size), t.number(math.inf)
        text = "where(length < limit, where(limit < endless, 0, x), x)"
        return t.formula(text, x=x, length=length, limit=limit, endless=endless)

    if len(terms) == len(total):
        return [zeroed(x, _length([x]), size) for x, size in zip(total, terms, strict=True)]
    return [zeroed(x, _length(total), terms[0]) for x in total]


def lower(x: Value, args: Sequence[Components], limits: Limits) -> Components:
    """A function of one row. `args` has the terms of each argument that is a tensor."""
    op, size = x.op, x.rep.size
    if isinstance(op, ops.Literal | ops.Zeros):
        return [t.widen(t.number(number_of(x) or 0), x.width)] * size
    if isinstance(op, ops.Contract):
        return _contract(op, args, x.width)
    if isinstance(op, ops.Lengths):
        return [_length(args[0])]
    if isinstance(op, ops.WithoutResidue):
        return _without_residue(*args)
    if isinstance(op, ops.Components):
        return [t.concat([t.part(one, n, 1) for n in range(args[0][0].width) for one in args[0]])]
    if isinstance(op, ops.FromComponents):
        channels = _groups_of(args[0][0], x.width * size)
        return [t.concat(channels[n::size]) for n in range(size)]
    columns = [[arg[n % len(arg)] for arg in args] for n in range(size)]
    if isinstance(op, ops.Linear):
        return [linear(row, matrix, op.groups, False, limits) for row, matrix in columns]
    return [_by_component(op, column) for column in columns]


def obstacle(x: Value, limits: Limits) -> str:
    """Why a loop can't compute this value for each pair, or nothing if it can."""
    op = x.op
    if any(y.categories for y in (x, *x.args)):
        return "it reads a category"
    if any(y.rep.size > limits.components for y in (x, *x.args)):
        return f"it has more than {limits.components} components"
    if isinstance(op, ops.Components) and x.width > 32:
        return "it reorders many channels"
    if isinstance(op, ops.Lengths | ops.WithoutResidue) and x.place == "node":
        return "" if isinstance(op, ops.Lengths) or len(x.args) == 3 else "it has no loop form"
    others = ops.Gather | ops.GroupSoftmax | ops.Contract | ops.Components | ops.Linear
    if isinstance(op, (others, *(kind for kind in _by_component.registry if kind is not object))):
        return ""
    return "in training it reads other edges" if op.stochastic else "it has no loop form"
