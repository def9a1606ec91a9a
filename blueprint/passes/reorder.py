"""A `linear` runs before or after a sum over neighbours, whichever sends fewer channels.

linear(sum(x_j), 4)   becomes   sum(linear(x, 4)_j), if x has more than 4 channels

Between two node sets, one that keeps the width runs on the smaller set, which only a call knows.
"""

from __future__ import annotations

from dataclasses import dataclass

from blueprint.ir import build, ops
from blueprint.ir.graph import Op, Value
from blueprint.ir.ops.base import RowOp
from blueprint.ir.patterns import is_additive, is_nonnegative, sent
from blueprint.ir.rewrite import Context, Rule
from blueprint.ir.traits import Reads
from blueprint.passes.patterns import affine, applied_to, source, split_weight, weighted
from blueprint.passes.sink import after_aggregating


@dataclass(frozen=True)
class IfSmallerEnd(Op):
    """(square matrix, edges): the matrix if this end's set is the smaller one, or else nothing."""

    end: ops.End
    reads = Reads.NEIGHBORS


class LinearIfGiven(RowOp):
    """(value, a square matrix or nothing)"""


def _weighted_senders(value: Value, context: Context) -> tuple[Value | None, Value] | None:
    if not is_additive(value):
        return None
    weight, rest = split_weight(value.args[0], context)
    return None if sent(rest) is None or rest.affine else (weight, source(rest))


def neighbor_sum(value: Value, context: Context) -> tuple[Value | None, Value] | None:
    """w and x, if the value is the sum or mean of `w * x_j`, and has one reader."""
    return None if context.is_shared(value) else _weighted_senders(value, context)


def _multiply_last(value: Value, context: Context) -> Value | None:
    weight, z = _weighted_senders(value, context) or (None, None)
    layer = z and affine(z, context)
    if not layer or layer.input.width >= layer.product.width or layer.input.affine:
        return None
    return after_aggregating(value, weight, layer, build.gather(layer.input, value.args[1], "j"))


def _multiply_first(value: Value, context: Context) -> Value | None:
    if not isinstance(value.op, ops.Linear) or value.width > value.args[0].width:
        return None
    total = value.args[0]
    weight, x = neighbor_sum(total, context) or (None, None)
    # Weights of both signs, as in a stencil, may cancel an offset that a product would round.
    if x is None or not (weight is None or is_nonnegative(weight)):
        return None
    edges = total.args[1]

    def summed(z: Value) -> Value:
        return total.op(weighted(weight, build.gather(z, edges, "j")), edges)

    if value.width < x.width:
        return summed(applied_to(value, x))
    if edges.relation.source is edges.relation.target or value.op.groups > 1:
        return None
    early, late = (IfSmallerEnd(end)(value.args[1], edges) for end in ("j", "i"))
    return LinearIfGiven()(summed(LinearIfGiven()(x, early)), late)


RULES = (
    Rule("reorder", "sum(w * (W x)_j) = W sum(w * x_j), where W widens", _multiply_last),
    Rule("reorder", "W sum(w * x_j) = sum(w * (W x)_j), where that is less work", _multiply_first),
)
