"""What many operations have in common, and the parts of their type rules."""

from __future__ import annotations

from collections.abc import Sequence

from blueprint.frontend.diagnostics import Refusal
from blueprint.groups.representations import SCALAR, Rep
from blueprint.ir.graph import Op, Tensor, Value
from blueprint.ir.traits import Reads

_FINENESS = {"constant": 0, "sample": 1, "node": 2, "edge": 3}


class RowOp(Op):
    """A finite function of each row alone."""

    reads = Reads.ROW
    total = True


class LinearRowOp(RowOp):
    linear = affine = componentwise = True


class CopyRowOp(LinearRowOp):
    copies = repeatable = True


def finest_site(values: Sequence[Value]) -> Value | None:
    finest = values[0]
    for x in values:
        if x.site is not finest.site and _FINENESS[x.place] > _FINENESS[finest.place]:
            finest = x
    return finest.site


def common_width(values: Sequence[Value]) -> int:
    """The width that these values broadcast to."""
    width = 1
    for x in values:
        if 1 != width != x.width != 1:
            advice = f"bring one to the other's width, with linear(..., {x.width}), or use concat"
            if any(y.width == 3 for y in values):
                advice += (
                    ". Note that vector(3) is three vectors, and plain `vector` or `position` one"
                )
            raise Refusal(f"widths {width} and {x.width} don't match", advice)
        width = max(width, x.width)
    return width


def numeric(x: Value) -> Value:
    if x.categories:
        raise Refusal(
            f"{x.tensor} is a label, not a number", "use embed(c, n) or one_hot(c) on it first"
        )
    return x


def one_column(c: Value) -> Value:
    if c.tensor.columns:
        raise Refusal(f"{c.tensor} has several columns, and one is needed here", "pick one: c[0]")
    return c


def common_components(values: Sequence[Value]) -> Rep:
    """The components that these values have between them, without any further sign."""
    first = None
    for x in values:
        if not numeric(x).rep.has_components:
            continue
        first = first or x
        if x.rep.plain != first.rep.plain:
            raise Refusal(f"a {first.tensor.kind} and a {x.tensor.kind} can't be combined")
    return first.rep.plain if first else SCALAR


def linear_in(x: Value, width: int) -> Tensor:
    """The type of a linear function of x, which no longer moves as a position does."""
    return Tensor(x.site, width, numeric(x).rep)


def function_of(x: Value, width: int) -> Tensor:
    """The type of a function of x that keeps neither a sign nor an offset."""
    return Tensor(x.site, width, numeric(x).rep.plain)
