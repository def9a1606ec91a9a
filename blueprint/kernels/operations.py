"""Operations that exist only for the sake of kernels, with their derivatives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from blueprint.ir import build, ops
from blueprint.ir.graph import Type, Value
from blueprint.ir.ops.base import LinearRowOp, linear_in
from blueprint.ir.pullbacks import Outer, pullback, share_of_each, summed_to


class MixRows(LinearRowOp):
    """(a few channels, matrix of [inputs, outputs]): the sum of its rows, each times a channel."""

    def result_type(self, args: Sequence[Value]) -> Type:
        return linear_in(args[0], args[1].width)


@dataclass(frozen=True)
class DotRows(LinearRowOp):
    """(value, matrix of [rows, channels]): the transpose of `MixRows`."""

    rows: int

    def result_type(self, args: Sequence[Value]) -> Type:
        return linear_in(args[0], self.rows)


class ScaledRows(Outer):
    """(a few channels, g, matrix): each row's share of the gradient by the matrix of `MixRows`."""


@pullback.register
def _mix_rows(op: MixRows, value: Value, g: Value, number: int) -> Value:
    x, matrix = value.args
    return ScaledRows(1)(x, g, matrix) if number else DotRows(x.width)(g, matrix)


@dataclass(frozen=True)
class Attend(ops.OverPairs):
    """(message, relation, scores): the sum or mean, with each head weighed by a softmax."""

    how: str

    def result_type(self, args: Sequence[Value]) -> Type:
        return args[0].tensor.on(args[1].relation.target)


@pullback.register
def _attend(op: Attend, value: Value, g: Value, number: int) -> Value:
    message, relation, scores = value.args
    alpha, sent_back = ops.GroupSoftmax()(scores, relation), build.gather(g, relation, "i")
    share = build.gather(share_of_each(relation), relation, "i") if op.how == "mean" else 1
    if number == 0:
        return build.weigh_heads(build.mul(alpha, share), sent_back)
    # The softmax's own rule needs a second pass over the pairs. The result already holds that sum.
    own = summed_to(build.mul(sent_back, message), scores)
    expected = build.gather(summed_to(build.mul(g, value), scores), relation, "i")
    return build.mul(alpha, build.sub(build.mul(own, share), expected))
