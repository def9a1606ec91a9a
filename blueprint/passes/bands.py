"""A condition on how far apart two places are costs only the edges that it keeps.

where(past, index_i - index_j < 64)   becomes   the band of the 63 steps behind each one
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from blueprint import limits
from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.account import Firing
from blueprint.ir.graph import Op, Relation, Type, Value, users, walk
from blueprint.ir.ops.constants import number_of
from blueprint.ir.patterns import end_of
from blueprint.ir.program import Program
from blueprint.ir.rewrite import rebuilt, transform
from blueprint.ir.traits import Reads

UNBOUNDED = limits.INTEGER


@dataclass(frozen=True)
class Band(Op):
    """(nodes): to each node, from those at most so many places `behind` and `ahead` of it."""

    behind: int
    ahead: int
    reads = Reads.ORDER

    def result_type(self, args: Sequence[Value]) -> Type:
        return Relation(args[0], args[0], has_loops=min(self.behind, self.ahead) >= 0)


class _Bounds(NamedTuple):
    """Of `index_i - index_j`, where a condition holds. If `is_exact`, it holds all through them."""

    low: float = -math.inf
    high: float = math.inf
    is_exact: bool = False

    def __and__(self, other: _Bounds) -> _Bounds:
        both = self.is_exact and other.is_exact
        return _Bounds(max(self.low, other.low), min(self.high, other.high), both)


def _linear(x: Value) -> tuple[int, int, float] | None:
    """a, b and c, if x is `a * index_i + b * index_j + c` by additions alone."""
    if (number := number_of(x)) is not None:
        return 0, 0, number
    if end_of(x) and isinstance(x.args[0].op, ops.Index):
        return (1, 0, 0) if end_of(x) == "i" else (0, 1, 0)
    if x.op not in (pw.ADD, pw.SUB, pw.NEG):
        return None
    left = (0, 0, 0) if x.op is pw.NEG else _linear(x.args[0])
    right, sign = _linear(x.args[-1]), 1 if x.op is pw.ADD else -1
    if left is None or right is None:
        return None
    return left[0] + sign * right[0], left[1] + sign * right[1], left[2] + sign * right[2]


def _below(small: Value, large: Value, is_strict: bool) -> _Bounds:
    """For `small < large`, or for `<=`."""
    if small.op is pw.ABS:
        inner = small.args[0]
        return _below(inner, large, is_strict) & _below(pw.NEG(inner), large, is_strict)
    form = _linear(pw.SUB(small, large))
    if form is None or form[:2] not in ((1, -1), (-1, 1)):
        return _Bounds()
    most = math.ceil(-form[2]) - 1 if is_strict else math.floor(-form[2])
    return _Bounds(high=most, is_exact=True) if form[0] == 1 else _Bounds(-most, is_exact=True)


def _bounds(condition: Value) -> _Bounds:
    op, args = condition.op, condition.args
    if op is pw.MUL:
        return _bounds(args[0]) & _bounds(args[1])
    if op in (pw.LT, pw.LE):
        return _below(args[0], args[1], op is pw.LT)
    if op in (pw.GT, pw.GE):
        return _below(args[1], args[0], op is pw.GT)
    if op is pw.EQ:
        return _below(args[0], args[1], False) & _below(args[1], args[0], False)
    return _Bounds()


def _whole(edges: Value) -> _Bounds | None:
    if isinstance(edges.op, Band):
        return _Bounds(-edges.op.ahead, edges.op.behind, True)
    if edges.op == ops.AllPairs():
        return _Bounds(is_exact=True)
    return _Bounds(low=0, is_exact=True) if isinstance(edges.op, ops.PastPairs) else None


def _moved(condition: Value, old: Value, new: Value) -> Value | None:
    """The condition on other edges, if it reads only the two ends of each."""
    moved = {old: new}
    for x in walk([condition], stop=lambda y: y.site is not old):
        if not (x.op.rowwise or end_of(x)) or x.op.stochastic:
            return None
        moved[x] = rebuilt(x, moved)
    return moved[condition]


def with_bands(program: Program) -> tuple[Program, list[Firing]]:
    if not any(isinstance(x.op, ops.EdgesWhere) for x in program.values):
        return program, []
    readers, firings = users(program.values), []
    known: dict[tuple[Op, Value], Value] = {}

    def narrowed(old: Value, value: Value) -> Value:
        if not isinstance(old.op, ops.EdgesWhere) or not (whole := _whole(value.args[0])):
            return value
        # A field of the whole set, which is read on these, has a row for each pair anyway.
        if any(isinstance(x.op, ops.OnKept) for x in readers[old]):
            return value
        (edges, condition), nodes = value.args, value.relation.target
        low, high, is_exact = whole & _bounds(condition)
        op = Band(int(min(high, UNBOUNDED)), int(min(-low, UNBOUNDED)))
        band = known.setdefault((op, nodes), op(nodes))
        rest = None if is_exact else _moved(condition, edges, band)
        if not is_exact and (rest is None or (low, high) == whole[:2]):
            return value
        firings.append(Firing("recognise", "a bound on index_i - index_j is a band", old.origin))
        return value.op(band, rest) if rest else band

    return transform(program, narrowed), firings
