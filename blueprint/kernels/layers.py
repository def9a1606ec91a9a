"""Layers as formulas of their weights, so that a loop can hold them."""

from __future__ import annotations

from collections.abc import Sequence

from blueprint.ir import build, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value
from blueprint.ir.ops.constants import module_of
from blueprint.library.norms import EPSILON

CELL_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


def cell_weights(layer: Value, inputs: int, n: int, gates: int, suffix: str = "") -> list[Value]:
    pairs = zip(CELL_WEIGHTS, (inputs, n, gates * n, gates * n), strict=True)
    return [ops.Weight(name + suffix, width)(layer) for name, width in pairs]


def next_states(x: Value, states: Sequence[Value], weights: Sequence[Value]) -> list[Value]:
    """One step of torch's GRU, or with two states of its LSTM."""
    (h, *_), (input_matrix, state_matrix, input_bias, state_bias) = states, weights
    product = ops.Linear(input_bias.width)

    def gates(whole: Value) -> list[Value]:
        return [build.channels(whole, n, n + h.width) for n in range(0, whole.width, h.width)]

    if len(states) == 2:
        from_x = build.add(product(x, input_matrix), build.add(input_bias, state_bias))
        enter, keep, candidate, show = gates(build.add(product(h, state_matrix), from_x))
        text = "sigmoid(keep) * c + sigmoid(enter) * tanh(candidate)"
        c = build.formula(text, keep=keep, c=states[1], enter=enter, candidate=candidate)
        return [build.formula("sigmoid(show) * tanh(c)", show=show, c=c), c]
    x_reset, x_keep, x_new = gates(build.add(product(x, input_matrix), input_bias))
    h_reset, h_keep, h_new = gates(build.add(product(h, state_matrix), state_bias))
    reset, keep = (pw.SIGMOID(build.add(*x)) for x in ((x_reset, h_reset), (x_keep, h_keep)))
    candidate = pw.TANH(build.add(x_new, build.mul(reset, h_new)))
    return [build.formula("new + keep * (h - new)", new=candidate, keep=keep, h=h)]


def _cell_step(value: Value, op: ops.CellStep) -> Value:
    joined, layer = value.args
    parts, start = [], 0
    for width in op.widths:
        parts.append(build.channels(joined, start, start + width))
        start += width
    if isinstance(joined.op, ops.Concat) and tuple(x.width for x in joined.args) == op.widths:
        parts = list(joined.args)
    weights = cell_weights(layer, op.widths[0], op.widths[1], gates=len(op.widths) + 1)
    return build.concat(next_states(parts[0], parts[1:], weights))


def _layer_norm(x: Value, layer: Value) -> Value:
    def mean(y: Value) -> Value:
        return build.div(build.sum_blocks(y, 1), y.width)

    eps = dict(module_of(layer).keywords).get("eps", EPSILON)
    assert isinstance(eps, int | float)
    centred = build.sub(x, mean(x))
    scale = build.div(1, pw.SQRT(build.add(mean(build.mul(centred, centred)), eps)))
    gain, shift = (ops.Weight(name, x.width)(layer) for name in ("weight", "bias"))
    return build.add(build.mul(build.mul(centred, scale), gain), shift)


def as_formula(value: Value) -> Value:
    """The value itself, unless it is one of these layers."""
    if isinstance(value.op, ops.CellStep):
        return _cell_step(value, value.op)
    if isinstance(value.op, ops.LayerNorm):
        return _layer_norm(*value.args)
    return value
