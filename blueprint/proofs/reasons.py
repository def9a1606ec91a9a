"""Why an accepted operation keeps the claims, in a line for `explain`."""

from __future__ import annotations

from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value
from blueprint.proofs.order import is_ordered


def _of_geometry(value: Value) -> str:
    op, args = value.op, value.args
    if op is pw.SUB and all(arg.rep.affine for arg in args):
        return "a difference of positions doesn't move with them"
    if op in (pw.ADD, pw.SUB) and value.rep.affine:
        return "a position plus a vector moves as a position"
    if op is p.INNER:
        return "lengths and angles don't change when vectors turn together"
    if op is p.CROSS:
        return "a cross product turns with its factors, and its sign in a mirror is tracked"
    if op in (pw.MUL, pw.DIV) and value.rep.turns:
        return f"a {value.rep.name} scaled by an invariant still turns as one"
    return ""


def common_reason(value: Value) -> str:
    if value.op is p.AGGREGATE and not is_ordered(value):
        return f"every edge has the same message function, and {value['how']} ignores their order"
    if value.op is p.POOL and not is_ordered(value):
        return f"{value['how']} ignores the order of the nodes that it pools"
    if value.op is p.GROUP_SOFTMAX:
        return "attention's weights are reordered along with what they weigh"
    if value.op is p.DEGREE:
        return "a count of neighbours doesn't depend on their numbers"
    if value.op.makes == "edge" and value.op.relative:
        return "neighbours are chosen by distance alone"
    return _of_geometry(value)
