"""Products that are written channel by channel, and are matrix products in each sample.

sum(outer(a, b))   becomes   the transpose of a, times b
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from blueprint.ir import build, ops
from blueprint.ir.graph import Op, Tensor, Type, Value
from blueprint.ir.patterns import aggregator, factors, sent
from blueprint.ir.rewrite import Context, Rule
from blueprint.ir.traits import Reads


@dataclass(frozen=True)
class SumOfOuter(Op):
    """(a, b, the membership of their nodes)"""

    how: str  # sum or mean
    reads = Reads.NEIGHBORS

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[2].relation.target, args[0].width * args[1].width)


class TimesSampleMatrix(Op):
    """(a matrix for each sample, a value on nodes, their membership)"""

    reads = Reads.LINKED_ROW

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[1].site, args[0].width // args[1].width)


def _outer(x: Value) -> tuple[Value, Value] | None:
    for left, right in factors(x) if not x.rep.has_components else ():
        if isinstance(left.op, ops.RepeatChannels) and isinstance(right.op, ops.Tile):
            a, b = left.args[0], right.args[0]
            if (left.op.times, right.op.times, a.site) == (b.width, a.width, b.site):
                return a, b
    return None


def _is_of_samples(relation: Value) -> bool:
    return relation.relation.is_membership and relation.relation.target.node_set.place == "sample"


def _sum_of_outer(value: Value, context: Context) -> Value | None:
    how = aggregator(value)
    if how not in ("sum", "mean") or not (found := _outer(value.args[0])):
        return None
    assert how is not None
    relation = value.args[1]
    if _is_of_samples(relation):
        return SumOfOuter(how)(*found, relation)
    a, b = map(sent, found)
    if not (a and b and relation.op in (ops.AllPairs(), ops.CrossPairs())):
        return None
    source, target = relation.relation.source, relation.relation.target
    samples = ops.Samples()(source)
    return build.to_site(SumOfOuter(how)(a, b, build.samples_of(source, samples)), target)


def _matrix_of_sample(value: Value, context: Context) -> Value | None:
    if not isinstance(value.op, ops.SumBlocks) or value.rep.has_components:
        return None
    for matrix, tiled in factors(value.args[0]):
        is_copied = isinstance(matrix.op, ops.Gather) and _is_of_samples(matrix.args[1])
        fits = tiled.op == ops.Tile(value.width) and matrix.width == tiled.width
        if is_copied and fits and tiled.site is matrix.site:
            return TimesSampleMatrix()(matrix.args[0], tiled.args[0], matrix.args[1])
    return None


RULES = (
    Rule("recognise", "outer(a, b), summed over a sample, is a matrix product", _sum_of_outer),
    Rule("recognise", "matvec with a sample's matrix is a matrix product", _matrix_of_sample),
)
