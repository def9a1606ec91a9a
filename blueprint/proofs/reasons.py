"""Why an accepted operation keeps the claims, in a line for `explain`."""

from __future__ import annotations

from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value
from blueprint.ir.patterns import aggregator, edge_aggregator, is_inner_product
from blueprint.library.images import FindsImages
from blueprint.proofs.order import is_ordered


def _of_geometry(value: Value) -> str:
    op, args = value.op, value.args
    if op is pw.SUB and all(arg.affine for arg in args):
        return "a difference of positions doesn't move with them"
    if op in (pw.ADD, pw.SUB) and value.affine:
        return "a position plus a vector moves as a position"
    if is_inner_product(value):
        return "lengths and angles don't change when vectors turn together"
    if isinstance(op, ops.Contract):
        what = value.origin.what if value.origin else "it"
        if what == "cross":
            return "a cross product turns with its factors, and its sign in a mirror is tracked"
        return f"{what} is built only from maps that commute with the group's generators"
    if isinstance(op, pw.Pointwise) and len(args) == 1 and value.rep.has_components:
        if value.rep.permutes:
            return "the group only reorders these components, so any function of each one keeps it"
        return "an odd function passes on a change of sign"
    if op in (pw.MUL, pw.DIV) and value.rep.turns:
        return f"a {value.tensor.kind} scaled by an invariant still turns as one"
    return ""


def common_reason(value: Value) -> str:
    if (how := aggregator(value)) and not is_ordered(value):
        if edge_aggregator(value):
            return f"every edge has the same message function, and {how} ignores their order"
        return f"{how} ignores the order of the nodes that it pools"
    if isinstance(value.op, ops.Rank):
        return "no symmetry moves the nodes of a fixed set, so each can have weights of its own"
    if isinstance(value.op, ops.LinearBy):
        return "weights are chosen by a label, which moves with its row"
    if isinstance(value.op, ops.GroupLinear):
        return "each weight belongs to one map that commutes with the group's generators"
    if isinstance(value.op, ops.ComponentMax):
        return "the group only reorders the values that this takes the maximum of"
    if isinstance(value.op, ops.EdgesWhere):
        return "every edge is kept or dropped by the same invariant formula"
    if isinstance(value.op, ops.CallSupplied):
        return "a supplied module is taken to treat each row alone"
    if isinstance(value.op, ops.GroupSoftmax):
        return "attention's weights are reordered along with what they weigh"
    if isinstance(value.op, ops.Degree):
        return "a count of neighbours doesn't depend on their numbers"
    if isinstance(value.op, FindsImages):
        return "every image within reach is a neighbour, whichever cell an atom was put in"
    if value.is_edge_set and value.op.relative:
        return "neighbours are chosen by distance alone"
    if value.op.differentiates:
        return "the gradient of an invariant turns as the field that it is taken by"
    return _of_geometry(value)
