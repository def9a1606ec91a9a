"""Layers that are called, and not read, so that whatever a user does to one takes effect.

F.linear(x, self.w.weight) + self.w.bias   becomes   self.w(x)
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Primitive, Value, originating, users, walk
from blueprint.ir.patterns import is_bias_layer
from blueprint.ir.program import Program
from blueprint.ir.pullbacks import RECORDED_RESULT
from blueprint.ir.reverse import differentiated
from blueprint.ir.rewrite import rebuilt, remapped, remapped_body, transform

# From a value that reads a layer, and whether the call may be slower, to that call.
AsCall = Callable[[Value, bool], Value | None]

AFFINE = Primitive("linear", "F.linear({0}, {1}, {2})", rowwise=True)


def _recording(value: Value) -> str:
    if value["form"] == "{1}({0})":
        return "Recording({1}, {0})"
    call = value["form"].replace("{0}", "x").replace("{1}", "layer")
    return f"Recording({{1}}, {{0}}, lambda layer, x: {call})"


RECORDING = Primitive("recording", _recording, calls=True, stochastic=True)  # (input, module)
# A call that `grad` knows nothing of, and so makes again for each derivative.
OPAQUE_CALL = Primitive("called", lambda value: value["form"], calls=True, stochastic=True)


def _module_of(weight: Value) -> Value:
    return weight.args[0]


def linear_call(value: Value, at_any_cost: bool = False) -> Value | None:
    """The call of an `nn.Linear`, if the value is the last of that layer's own steps."""
    if "as_written" not in value.attrs:
        return None
    product = value.args[0] if value.op is pw.ADD else value
    if product.op is not p.LINEAR or "as_written" not in product.attrs:
        return None
    module = _module_of(product.args[1])
    if module["module"].has_bias != (value.op is pw.ADD):
        return None
    if value.op is pw.ADD and _module_of(value.args[1]) is not module:
        return None
    if product["groups"] > 1 and not at_any_cost:
        return None
    args, attrs = (product.args[0], module), {"groups": product["groups"]}
    return replace(value, op=p.CALL_LINEAR, args=args, attrs=attrs)


def _other_call(value: Value) -> Value | None:
    if value.op is p.WEIGHT and _module_of(value)["module"].role == "constant":
        return replace(value, op=p.CALL_CONSTANT, attrs={})
    if is_bias_layer(value):
        x, bias = value.args
        return replace(value, op=p.CALL_BIAS, args=(x, _module_of(bias)), attrs={})
    return None


def _as_affine(value: Value) -> Value | None:
    product, bias = value.args
    fits = bias.op is p.WEIGHT and bias.width == product.width and not is_bias_layer(value)
    if fits and product.op is p.LINEAR and product["groups"] == 1:
        return replace(value, op=AFFINE, args=(*product.args, bias))
    return None


def _respelled(results: Sequence[Value], as_call: AsCall | None) -> dict[Value, Value]:
    values = walk(results, sites=True)
    readers = users(values)
    new: dict[Value, Value] = {}
    for old in values:
        value = rebuilt(old, new)
        if as_call and "step" in value.attrs:
            step = remapped_body(value["step"], _respelled(value["step"].results, as_call))
            value = replace(value, attrs={**value.attrs, "step": step})
        call = linear_call(value)
        if call is None and as_call:
            call = _other_call(value) or as_call(value, False)
        if call is None and value.op is pw.ADD and len(readers[old.args[0]]) == 1:
            call = _as_affine(value)
        new[old] = call or value
    return new


def with_free_calls(program: Program, as_call: AsCall | None = None) -> Program:
    """Calls each layer that the rewrites left whole. Without `as_call`, only the linear ones."""
    return remapped(program, _respelled(list(program.outputs.values()), as_call))


def with_every_call(program: Program, as_call: AsCall) -> Program:
    """Calls every layer, before any rewrite can take one apart."""

    def called(_: Value, value: Value) -> Value:
        return linear_call(value, True) or _other_call(value) or as_call(value, True) or value

    return _with_recordings(transform(program, called))


def _with_recordings(program: Program) -> Program:
    """A layer that isn't plain has no known derivative, so `grad` gets it from autograd."""
    crossed = differentiated(program.values)
    is_nested = any(x.op.differentiates for x in crossed)

    def record(old: Value, value: Value) -> Value:
        if old not in crossed or not value.op.calls or value.op is p.RECUR:
            return value
        attrs = {**value.attrs, "form": value.op.form(value)}
        if is_nested:
            return replace(value, op=OPAQUE_CALL, attrs=attrs)
        with originating(value.origin):
            recording = Value(RECORDING, value.args, attrs=attrs)
        return replace(value, op=RECORDED_RESULT, args=(value.args[0], recording), attrs={})

    return transform(program, record) if crossed else program
