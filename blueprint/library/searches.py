"""Neighbours by distance: `radius` and `knn`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from blueprint.frontend.diagnostics import Refusal
from blueprint.ir import ops
from blueprint.ir.graph import Op, Relation, Type, Value
from blueprint.ir.ops.base import numeric
from blueprint.ir.traits import Reads
from blueprint.library.images import FindsImages, cells_of
from blueprint.library.table import Call, Count, Number, Table, where_it_lies

SEARCHES = Table()


@dataclass(frozen=True)
class Nearby(Op):
    """(nodes, field): the others within `radius`, or else the `k` nearest.

    A group that keeps lengths keeps distances in any field. An error calls the field `described`.
    """

    described: str
    radius: float | None = None
    k: int | None = None
    reads = Reads.SAMPLE
    equivariant = relative = needs_lengths = True

    @property
    def ties(self) -> str:  # type: ignore[override]
        return "for the last place in knn" if self.k else "between a distance and the radius"

    def result_type(self, args: Sequence[Value]) -> Type:
        return Relation(args[0], args[0])


class NearbyBetween(Nearby):
    """(a union of the senders and the receivers, the field on it, the senders, the receivers)"""

    def result_type(self, args: Sequence[Value]) -> Type:
        return Relation(args[2], args[3])


class NearbyImages(Nearby, FindsImages):
    """(nodes, positions, cells)"""


class NearbyImagesBetween(NearbyBetween, FindsImages):
    """(the arguments of `NearbyBetween`, cells)"""


def _nodes_of(call: Call, f: Value) -> Value:
    if numeric(f).site is None or f.place != "node":
        raise Refusal(
            f"{call.name} compares nodes, and this value is {where_it_lies(f)}",
            "give it a field per node, such as pos or h",
        )
    assert f.site is not None
    return f.site


def _edges(
    call: Call, f: Value, to: Value | None, radius: float | None = None, k: int | None = None
) -> Value:
    senders = _nodes_of(call, f)
    is_periodic = f.affine and call.claimed("lattice")
    if is_periodic and f.width > 1:
        raise Refusal(f"in a crystal, {call.name} takes one position", "pick a channel: pos[0]")
    cells = [cells_of(call)] if is_periodic else []
    if to is None:
        name = f.op.parameter if isinstance(f.op, ops.Input) else "the searched field"
        return (NearbyImages if cells else Nearby)(name, radius, k)(senders, f, *cells)
    receivers = _nodes_of(call, to)
    if (f.width, f.rep.plain) != (to.width, to.rep.plain):
        raise Refusal(f"{call.name} has no distance between {f.tensor} and {to.tensor}")
    # Joined, the two fields are held to transform alike.
    union = call.site(ops.Union("searched")(senders, receivers))
    both = call.site(ops.Join()(f, to, union))
    op = (NearbyImagesBetween if cells else NearbyBetween)("the searched fields", radius, k)
    return op(union, both, senders, receivers, *cells)


@SEARCHES.add("neighbors")
def radius(call: Call, f: Value, r: Number, *, to: Value | None = None) -> Value:
    """The other nodes of the sample that are closer than r in the field f, however many. With `to`,
    the receivers lie where that field does, and none is left out. In a crystal, every image."""
    if r <= 0:
        raise Refusal(f"the radius must be above 0, but is {r}")
    return _edges(call, f, to, radius=float(r))


@SEARCHES.add("neighbors")
def knn(call: Call, f: Value, k: Count, *, to: Value | None = None) -> Value:
    """The k other nodes of the sample that are nearest in the field f, and ties with the k-th. `to`
    is as in `radius`."""
    return _edges(call, f, to, k=k)
