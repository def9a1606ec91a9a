"""A `linear` runs before or after a sum over neighbours, whichever sends fewer channels."""

from __future__ import annotations

from blueprint.ir import build
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value
from blueprint.ir.patterns import is_additive, is_nonnegative, sent
from blueprint.ir.rewrite import Rule, Shared
from blueprint.passes.patterns import affine, applied_to, source, split_weight, weighted
from blueprint.passes.sink import after_aggregating


def _weighted_senders(value: Value, shared: Shared) -> tuple[Value | None, Value] | None:
    if not is_additive(value):
        return None
    weight, rest = split_weight(value.args[0], shared)
    return None if sent(rest) is None or rest.rep.affine else (weight, source(rest))


def neighbor_sum(value: Value, shared: Shared) -> tuple[Value | None, Value] | None:
    """w and x, if the value is the sum or mean of `w * x_j`, and has one reader."""
    return None if shared(value) else _weighted_senders(value, shared)


def _multiply_last(value: Value, shared: Shared) -> Value | None:
    weight, z = _weighted_senders(value, shared) or (None, None)
    layer = z and affine(z, shared)
    if not layer or layer.input.width >= layer.product.width or layer.input.rep.affine:
        return None
    return after_aggregating(value, weight, layer, build.gather(layer.input, value.args[1], "j"))


def _multiply_first(value: Value, shared: Shared) -> Value | None:
    if value.op is not p.LINEAR or value.width >= value.args[0].width:
        return None
    total = value.args[0]
    weight, x = neighbor_sum(total, shared) or (None, None)
    # Weights of both signs, as in a stencil, may cancel an offset that a product would round.
    if x is None or not (weight is None or is_nonnegative(weight)):
        return None
    edges = total.args[1]
    message = weighted(weight, build.gather(applied_to(value, x), edges, "j"))
    return build.aggregate(message, edges, total["how"])


RULES = (
    Rule("reorder", "sum(w * (W x)_j) = W sum(w * x_j), where W widens", _multiply_last),
    Rule("reorder", "W sum(w * x_j) = sum(w * (W x)_j), where W narrows", _multiply_first),
)
