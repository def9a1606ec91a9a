"""Layers that are called, and not read, so that whatever a user does to one takes effect.

F.linear(x, self.w.weight) + self.w.bias   becomes   self.w(x)
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import OPAQUE, Op, Type, Value
from blueprint.ir.ops.base import RowOp, linear_in
from blueprint.ir.ops.constants import module_of
from blueprint.ir.patterns import is_bias_layer
from blueprint.ir.program import Program
from blueprint.ir.pullbacks import pullback
from blueprint.ir.reverse import differentiated
from blueprint.ir.rewrite import count_readings, transform
from blueprint.ir.traits import Reads

# From a value that reads a layer, and whether the call may be slower, to that call.
AsCall = Callable[[Value, bool], Value | None]


@dataclass(frozen=True)
class Affine(RowOp):
    """(value, matrix, bias)"""

    outputs: int

    def result_type(self, args: Sequence[Value]) -> Type:
        return linear_in(args[0], self.outputs)


@dataclass(frozen=True)
class OpaqueCall(Op):
    """A `call` that `grad` knows nothing of, and so makes again for each derivative."""

    call: Op
    reads = Reads.SAMPLE
    calls = stochastic = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return self.call.result_type(args)


class Recording(OpaqueCall):
    """(input, submodule), and perhaps a label: the call, kept for autograd to go back through."""

    def result_type(self, args: Sequence[Value]) -> Type:
        return OPAQUE


class RecordedResult(Op):
    """(the call's input, its recording)"""

    reads = Reads.SAMPLE

    def result_type(self, args: Sequence[Value]) -> Type:
        recording = args[1]
        assert isinstance(recording.op, Recording)
        return recording.op.call.result_type(recording.args)


@dataclass(frozen=True)
class RecordedGradient(Op):
    """(the gradient by a call's result, its recording): that by its input, of this width."""

    width: int
    reads = Reads.SAMPLE

    def result_type(self, args: Sequence[Value]) -> Type:
        return linear_in(args[0], self.width)


@pullback.register
def _recorded(op: RecordedResult, value: Value, g: Value, number: int) -> Value | None:
    x, recording = value.args
    return None if number else RecordedGradient(x.width)(g, recording)


def _called(value: Value, op: Op, *args: Value) -> Value:
    return value.changed(op=op, args=args, as_written=False)


def linear_call(value: Value, at_any_cost: bool = False) -> Value | None:
    """The call of an `nn.Linear`, if the value is the last of that layer's own steps."""
    if not value.as_written:
        return None
    product = value.args[0] if value.op is pw.ADD else value
    if not isinstance(product.op, ops.Linear) or not product.as_written:
        return None
    x, submodule = product.args[0], product.args[1].args[0]
    if module_of(submodule).has_bias != (value.op is pw.ADD):
        return None
    if value.op is pw.ADD and value.args[1].args[0] is not submodule:
        return None
    if product.op.groups > 1 and not at_any_cost:
        return None
    return _called(value, ops.CallLinear(product.width, product.op.groups), x, submodule)


def _other_call(value: Value) -> Value | None:
    if isinstance(value.op, ops.Weight) and module_of(value).role == "constant":
        return _called(value, ops.CallConstant(value.width), value.args[0])
    if is_bias_layer(value):
        x, bias = value.args
        return _called(value, ops.CallBias(), x, bias.args[0])
    return None


def _as_affine(value: Value) -> Value | None:
    product, bias = value.args
    fits = isinstance(bias.op, ops.Weight) and bias.width == product.width
    if fits and product.op == ops.Linear(product.width) and not is_bias_layer(value):
        return _called(value, Affine(product.width), *product.args, bias)
    return None


def with_free_calls(program: Program, as_call: AsCall | None = None) -> Program:
    """Calls each layer that the rewrites left whole. Without `as_call`, only the linear ones."""
    readings = count_readings(program.values)

    def called(old: Value, value: Value) -> Value:
        call = linear_call(value)
        if call is None and as_call:
            call = _other_call(value) or as_call(value, False)
        if call is None and value.op is pw.ADD and readings[old.args[0]] == 1:
            call = _as_affine(value)
        return call or value

    return transform(program, called)


def with_every_call(program: Program, as_call: AsCall) -> Program:
    """Calls every layer, before any rewrite can take one apart."""

    def called(_: Value, value: Value) -> Value:
        return linear_call(value, True) or _other_call(value) or as_call(value, True) or value

    return with_recordings(replace(transform(program, called), calls_every_layer=True))


def with_recordings(program: Program, kind: type[Op] = Op) -> Program:
    """A layer that isn't plain has no known derivative, so `grad` gets it from autograd."""
    crossed = differentiated(program.values)
    is_nested = any(x.op.differentiates for x in crossed)

    def record(old: Value, value: Value) -> Value:
        if old not in crossed or not value.op.calls or not isinstance(value.op, kind):
            return value
        if isinstance(value.op, ops.Recur | OpaqueCall):
            return value
        has_context = len(value.args) > 2 and not isinstance(value.op, ops.LinearBy)
        if is_nested or has_context or value.op.mixes_components:
            return OpaqueCall(value.op)(*value.args)
        return RecordedResult()(value.args[0], Recording(value.op)(*value.args))

    return transform(program, record) if crossed else program
