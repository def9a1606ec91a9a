"""What is linear moves out of `sum` and `mean`, from the edges to the nodes.

sum(linear(message))   becomes   W sum(message) + b degree
"""

from __future__ import annotations

from blueprint.ir import build, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value
from blueprint.ir.patterns import aggregator, end_of, is_additive, is_learned_sum, received
from blueprint.ir.rewrite import Context, Rule
from blueprint.passes.patterns import (
    LinearLayer,
    affine,
    applied_to,
    source,
    split_weight,
    weighted,
)

# Past this, summing the wide input costs more than the narrow product on each edge saves.
_MOST_WIDENING = 4


def total_weight(total: Value, weight: Value | None) -> Value:
    """What the aggregate gives for a message of 1."""
    edges = total.args[1]
    if weight is not None:
        return total.op(build.to_site(weight, edges), edges)
    count = ops.Degree()(edges)
    return count if aggregator(total) == "sum" else build.pointwise(pw.MINIMUM, count, 1)


def after_aggregating(total: Value, weight: Value | None, layer: LinearLayer, x: Value) -> Value:
    """The aggregate of weight * layer(x), with the layer applied last."""
    summed = total.op(weighted(weight, x), total.args[1])
    result = applied_to(layer.product, summed)
    if layer.bias is None:
        return result
    return build.add(result, build.mul(total_weight(total, weight), layer.bias))


def _sink_linear(value: Value, context: Context) -> Value | None:
    if not is_additive(value):
        return None
    weight, rest = split_weight(value.args[0], context)
    layer = affine(rest, context)
    if layer is None or layer.input.affine or layer.input.width > _MOST_WIDENING * rest.width:
        return None
    return after_aggregating(value, weight, layer, layer.input)


def _sink_receiver(value: Value, context: Context) -> Value | None:
    if not is_additive(value):
        return None
    weight, rest = split_weight(value.args[0], context)
    if received(rest) is None or rest.affine:
        return None
    return build.mul(total_weight(value, weight), source(rest))


def _is_linear_term(x: Value, whole: Value, context: Context) -> bool:
    if (x.site, x.width, x.rep.size) != (whole.site, whole.width, whole.rep.size) or x.affine:
        return False
    if x.op is pw.ADD and not context.is_shared(x) and all(end_of(arg) for arg in x.args):
        return all(_is_linear_term(arg, whole, context) for arg in x.args)
    return end_of(x) is not None or affine(x, context) is not None


def _sink_sum(value: Value, context: Context) -> Value | None:
    # Never a difference, or terms that may hide one: their two sums may be far larger than it is.
    if (
        not is_additive(value)
        or (message := value.args[0]).op is not pw.ADD
        or context.is_shared(message)
    ):
        return None
    if not all(_is_linear_term(x, message, context) for x in message.args):
        return None
    if not any(map(is_learned_sum, message.args)):
        return None
    left, right = (value.op(x, value.args[1]) for x in message.args)
    return build.add(left, right)


RULES = (
    Rule("sink", "sum(w * (W x + b)) = W sum(w * x) + b sum(w)", _sink_linear),
    Rule("sink", "sum(w * x_i) = x sum(w)", _sink_receiver),
    Rule("sink", "sum(a + b) = sum(a) + sum(b)", _sink_sum),
)
