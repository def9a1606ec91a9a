"""The simplest shapes of IR, for any rewrite to look for."""

from __future__ import annotations

from collections.abc import Iterator

from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value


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
