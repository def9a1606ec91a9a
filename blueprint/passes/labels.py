"""Work that a category chooses is done without a copy for each edge.

sum(w * linear(x_j, 8, by=c))   becomes   one product for each label, on blocks of its edges
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from blueprint.ir import build, ops
from blueprint.ir.graph import Op, Tensor, Type, Value
from blueprint.ir.ops.base import linear_in
from blueprint.ir.patterns import aggregator, edge_aggregator, end_of, factors, is_additive, sent
from blueprint.ir.rewrite import Context, Rule
from blueprint.ir.traits import Reads
from blueprint.passes.patterns import split_weight


@dataclass(frozen=True)
class SumByLabel(Op):
    """(node value, submodule, each edge's label, edges), and perhaps each edge's weight."""

    outputs: int
    how: str  # sum or mean
    has_bias: bool
    reads = Reads.NEIGHBORS
    calls = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[3].relation.target, self.outputs)


class LabelCounts(Op):
    """(each edge's label, edges): how many edges of each label a receiver has."""

    reads = Reads.NEIGHBORS
    whole = nonnegative = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[1].relation.target, args[0].categories)


@dataclass(frozen=True)
class SelectAtEnd(Op):
    """(node value, each edge's label, edges): that channel, at one end of each edge."""

    end: ops.End
    reads = Reads.LINKED_ROW

    def result_type(self, args: Sequence[Value]) -> Type:
        return linear_in(args[0], 1).on(args[2])


def _sum_by_label(value: Value, context: Context) -> Value | None:
    if not is_additive(value) or value.rep.has_components:
        return None
    weight, rest = split_weight(value.args[0], context)
    if not isinstance(rest.op, ops.LinearBy) or context.is_shared(rest):
        return None
    x, edges = sent(rest.args[0]), value.args[1]
    weights = () if weight is None else (build.to_site(weight, edges),)
    op = SumByLabel(rest.width, str(aggregator(value)), rest.op.has_bias)
    return x and op(x, *rest.args[1:], edges, *weights)


def _count_labels(value: Value, context: Context) -> Value | None:
    if edge_aggregator(value) != "sum" or not isinstance((hot := value.args[0]).op, ops.OneHot):
        return None
    return LabelCounts()(hot.args[0], value.args[1]).changed(is_wide=value.is_wide)


def _select(value: Value, context: Context) -> Value | None:
    if isinstance(value.op, ops.SumBlocks) and value.width == 1:
        for x, hot in factors(value.args[0]):
            if isinstance(hot.op, ops.OneHot) and x.width == hot.width:
                return build.select(x, hot.args[0])
    if isinstance(value.op, ops.Select) and (end := end_of(value.args[0])):
        (x, edges), label = value.args[0].args, value.args[1]
        return SelectAtEnd(end)(x, label, edges)
    return None


RULES = (
    Rule("recognise", "sum(w * W[c] x_j) is one product for each label", _sum_by_label),
    Rule("recognise", "sum(one_hot(c)) is a count", _count_labels),
    Rule("recognise", "dot(x, one_hot(c)) reads one channel", _select),
)
