"""Functions of vectors."""

from __future__ import annotations

from blueprint.frontend.diagnostics import Refusal
from blueprint.ir import build, reps
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value
from blueprint.library.table import FUNCTIONS, Call


@FUNCTIONS.add("geometry")
def cross(call: Call, a: Value, b: Value) -> Value:
    """The cross product in each channel, in three dimensions. Two vectors give a pseudovector."""
    for x in (a, b):
        if (x.rep.group, x.rep.size) != ("space", 3):
            found = f"{x.rep.size} dimensions" if x.rep.group == "space" else x.type_name
            raise Refusal(f"cross takes vectors in 3 dimensions, not {found}")
    args = build.align([a, b])
    rep = reps.vector(3, odd=a.rep.odd == b.rep.odd)
    return Value(p.CROSS, tuple(args), build.finest_site(args), build.common_width(args), rep)


@FUNCTIONS.add("geometry")
def unit(call: Call, v: Value) -> Value:
    """`v / maximum(norm(v), 1e-8)`: length 1. At 0 it is 0, and so are its derivatives."""
    return build.mul(v, build.pointwise(pw.INV_LENGTH, call.invoke("norm", v)))


@FUNCTIONS.add("geometry")
def components(call: Call, v: Value) -> Value:
    """The coordinates as scalars, one channel's after another's."""
    if not v.rep.turns:
        raise Refusal(f"components takes a position, vector or tangent, not {v.type_name}")
    return build.like(v, p.COMPONENTS, width=v.width * v.rep.size, rep=reps.SCALAR)
