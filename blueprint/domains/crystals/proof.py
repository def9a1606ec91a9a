"""`lattice`: nothing changes when an atom moves by a lattice vector, or the basis is another.

Each position moves with one atom, its anchor. A difference of two with the same anchor stays as it
is. A search that finds every image puts the sender's image near the receiver, wherever either
lies, so on its edges both ends are anchored at i.
"""

from __future__ import annotations

from collections.abc import Iterator

from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.declarations import PAIRS, Claim
from blueprint.ir.graph import Value
from blueprint.ir.patterns import end_of, relation_read
from blueprint.ir.program import Program
from blueprint.library.images import FindsImages, has_images
from blueprint.proofs.findings import Break, Fault
from blueprint.proofs.order import is_ordered
from blueprint.proofs.space import keeps_translation

_SEARCH = "read pos_j - pos_i under `neighbors: radius(pos, r)` or `knn(pos, k)`"
_ABSOLUTE = Fault("depends on the cell that an atom was put in", _SEARCH)
_APART = Fault("joins the positions of two atoms, of which either may lie in any cell", _SEARCH)
_NO_ATOM = Fault("takes images of a position that is no atom's", "use a position input per node")
_LEFT_BEHIND = Fault("is a position that doesn't move with its atom", "add a vector to pos")
_KEEPING_ROWS = ops.Join | ops.Only | ops.OnEdges | ops.DropLoops


def _order_fault(value: Value) -> Fault | None:
    relation = relation_read(value)
    if is_ordered(value) and relation and has_images(relation):
        return Fault("reads images in an order that depends on the basis", "use sum, mean or max")
    is_table = isinstance(value.op, ops.Output) and value.op.field.per == PAIRS
    if is_table and has_images(value.args[1]):
        return Fault("has one entry for two atoms, which several images may join", "aggregate it")
    return None


def _anchor(value: Value, anchors: dict[Value, str]) -> str | Fault | None:
    """ "node", "i" or "j", or None for a value that stays as it is."""
    op, args = value.op, value.args
    if isinstance(op, ops.Input):
        return "node" if value.affine and value.place == "node" else None
    if isinstance(op, FindsImages):
        return None if args[1] in anchors else _NO_ATOM
    if value.affine and end_of(value) == "j" and has_images(args[1]):
        return "i" if args[0] in anchors else _NO_ATOM
    if isinstance(op, ops.Output) and op.declared.affine and value.place == "node":
        return None if args[0] in anchors else _LEFT_BEHIND
    if anchors.keys().isdisjoint(args) or op.differentiates:
        return None
    if len({anchors.get(x) for x in args if x.affine}) > 1:
        return _APART
    if op is pw.SUB and args[0].affine and args[1].affine:
        return None
    if isinstance(op, ops.Output):
        return _ABSOLUTE
    own = next(anchors[x] for x in args if x in anchors)
    if not (value.affine and keeps_translation(value)):
        return _ABSOLUTE
    if isinstance(op, ops.Reduce):
        return "node" if own == "i" and args[1].relation.has_loops else _APART
    if op.rowwise or (isinstance(op, _KEEPING_ROWS) and not isinstance(op, ops.OnReversed)):
        return own
    return end_of(value) or _ABSOLUTE


def prove_lattice(program: Program, claim: Claim) -> Iterator[Break]:
    anchors: dict[Value, str] = {}
    broken: set[Value] = set()
    for value in program.values:
        found = _order_fault(value) or _anchor(value, anchors)
        if isinstance(found, str):
            anchors[value] = found
        elif found:
            # What follows from a broken position would only say the same again.
            if broken.isdisjoint(x for x in value.args if x.affine):
                yield Break(claim, value, *found)
            broken.add(value)
        if value.affine and not broken.isdisjoint(value.args):
            broken.add(value)
