"""Functions of each number alone."""

from __future__ import annotations

from blueprint.ir import build, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value
from blueprint.library.table import FUNCTIONS, Call, Number


def _unary(op: pw.Pointwise, doc: str) -> None:
    def lower(call: Call, x: Value) -> Value:
        return build.pointwise(op, x)

    lower.__doc__ = doc
    FUNCTIONS.add("pointwise", op.name)(lower)


_unary(pw.RELU, "x where it is positive, else 0.")
_unary(pw.ELU, "x where it is positive, else exp(x) - 1.")
_unary(pw.GELU, "x times the standard normal distribution function at x.")
_unary(pw.SILU, "x * sigmoid(x).")
_unary(pw.SIGMOID, "1 / (1 + exp(-x)).")
_unary(pw.TANH, "The hyperbolic tangent.")
_unary(pw.SOFTPLUS, "log(1 + exp(x)).")
_unary(pw.EXP, "The exponential.")
_unary(pw.LOG, "The natural logarithm.")
_unary(pw.SIN, "The sine, of radians.")
_unary(pw.COS, "The cosine, of radians.")
_unary(pw.ACOS, "The angle in radians whose cosine is x.")
_unary(pw.ROUND, "The nearest whole number. A half goes to the even one.")
_unary(pw.DETACH, "x, with no derivative.")
_unary(pw.ERF, "The error function.")
_unary(pw.ABS, "The absolute value.")
_unary(pw.SQRT, "The square root. Its slope at 0 is infinite: for a length, use `norm`.")
_unary(pw.INV_SQRT, "1 / sqrt(x), and 0 at 0. A negative argument is an error.")


@FUNCTIONS.add("pointwise")
def leaky_relu(call: Call, x: Value, slope: Number = 0.01) -> Value:
    """x where it is positive, else slope * x."""
    return build.pointwise(pw.LEAKY_RELU, x, slope)


@FUNCTIONS.add("pointwise")
def atan2(call: Call, y: Value, x: Value) -> Value:
    """The angle of the point (x, y), from -pi to pi."""
    return build.pointwise(pw.ATAN2, y, x)


@FUNCTIONS.add("pointwise")
def maximum(call: Call, a: Value, b: Value) -> Value:
    """The larger of a and b."""
    return build.pointwise(pw.MAXIMUM, a, b)


@FUNCTIONS.add("pointwise")
def minimum(call: Call, a: Value, b: Value) -> Value:
    """The smaller of a and b."""
    return build.pointwise(pw.MINIMUM, a, b)


@FUNCTIONS.add("pointwise")
def where(call: Call, condition: Value, a: Value, b: Value) -> Value:
    """a where the condition is not 0, else b. The other adds nothing to any derivative."""
    if a is b and isinstance(condition.op, ops.Literal):
        return a
    return build.pointwise(pw.WHERE, condition, a, b)
