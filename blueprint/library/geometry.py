"""Functions of vectors."""

from __future__ import annotations

from blueprint.frontend.diagnostics import Refusal
from blueprint.groups.intertwiners import intertwiners
from blueprint.groups.orthogonal import pseudovector, vector
from blueprint.ir import build, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value
from blueprint.library.table import FUNCTIONS, Call


@FUNCTIONS.add("geometry")
def cross(call: Call, a: Value, b: Value) -> Value:
    """The cross product in each channel, in three dimensions. Two vectors give a pseudovector."""
    for x in (a, b):
        if (x.rep.group, x.rep.size) != ("space", 3):
            found = f"{x.rep.size} dimensions" if x.rep.group == "space" else x.tensor
            raise Refusal(f"cross takes vectors in 3 dimensions, not {found}")
    (product,) = intertwiners((vector(3), vector(3)), pseudovector(3))
    return build.contract(ops.Contract(product, pseudovector(3)), a, b)


@FUNCTIONS.add("geometry")
def unit(call: Call, v: Value) -> Value:
    """`v / maximum(norm(v), 1e-8)`: length 1. At 0 it is 0, and so are its derivatives."""
    return build.mul(v, build.pointwise(pw.INV_LENGTH, call.invoke("norm", v)))


@FUNCTIONS.add("geometry")
def components(call: Call, v: Value) -> Value:
    """The coordinates as scalars, one channel's after another's."""
    if not v.rep.turns:
        raise Refusal(f"components takes a position, vector or tangent, not {v.tensor}")
    return ops.Components()(v)
