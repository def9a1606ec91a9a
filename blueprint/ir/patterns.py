"""The simplest shapes of IR, for any rewrite to look for."""

from __future__ import annotations

from collections.abc import Iterator

from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value

_NONNEGATIVE = (
    *(pw.ABS, pw.RELU, pw.EXP, pw.SIGMOID, pw.SOFTPLUS, pw.SQRT, pw.ROOT, pw.INV_SQRT),
    *(pw.INV_LENGTH, *pw.COMPARISONS, p.DEGREE, p.GROUP_SOFTMAX, p.SOFTMAX, p.ONE_HOT),
)


def sent(x: Value) -> Value | None:
    """The node value f, if x is `f_j`."""
    return x.args[0] if x.op is p.GATHER and x["end"] == "j" else None


def received(x: Value) -> Value | None:
    """The node value f, if x is `f_i`."""
    return x.args[0] if x.op is p.GATHER and x["end"] == "i" else None


def is_additive(value: Value) -> bool:
    return value.op is p.AGGREGATE and value["how"] in ("sum", "mean")


def factors(x: Value) -> Iterator[tuple[Value, Value]]:
    """The operands of a product, both ways round."""
    if x.op is pw.MUL:
        yield x.args[0], x.args[1]
        yield x.args[1], x.args[0]


def is_learned_sum(x: Value, depth: int = 6) -> bool:
    """Whether x is a sum of matrix products and biases, and so is rounded to its terms' size.

    Only such a term may be added in another order than the written one: `x_j + (-x_i)` is exact.
    """
    if x.op in (p.GATHER, p.SPREAD, p.BROADCAST, pw.NEG):
        return is_learned_sum(x.args[0], depth)
    if x.op in (pw.ADD, pw.SUB) and depth:
        return all(is_learned_sum(arg, depth - 1) for arg in x.args)
    return x.op in (p.LINEAR, p.WEIGHT)


def is_nonnegative(x: Value, depth: int = 8) -> bool:
    if x.op is p.LITERAL:
        return x["number"] >= 0
    if x.op in _NONNEGATIVE:
        return True
    if not depth:
        return False
    if x.op in (pw.ADD, pw.MUL, pw.DIV):
        return all(is_nonnegative(arg, depth - 1) for arg in x.args)
    keeps_sign = x.op.copies or x.op in (pw.POW, p.DROPOUT)
    return keeps_sign and is_nonnegative(x.args[0], depth - 1)


def is_bias_layer(x: Value) -> bool:
    """Whether x is a `bias(...)` that no rewrite has moved."""
    is_as_written = x.op is pw.ADD and "as_written" in x.attrs
    return is_as_written and x.args[1].args[0]["module"].role == "bias"
