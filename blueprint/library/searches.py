"""Neighbours by distance: `radius` and `knn`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from blueprint.frontend.diagnostics import Refusal
from blueprint.ir import ops
from blueprint.ir.graph import Op, Relation, Type, Value
from blueprint.ir.ops.base import numeric
from blueprint.ir.traits import Reads
from blueprint.library.table import Call, Count, Number, Table, where_it_lies

SEARCHES = Table()


@dataclass(frozen=True)
class Nearby(Op):
    """(nodes, field): the others within `radius`, or else the `k` nearest.

    Every group here is orthogonal, so it keeps distances in any field. An error calls the field
    `described`.
    """

    described: str
    radius: float | None = None
    k: int | None = None
    reads = Reads.SAMPLE
    equivariant = relative = True

    @property
    def ties(self) -> str:  # type: ignore[override]
        return "for the last place in knn" if self.k else "between a distance and the radius"

    def result_type(self, args: Sequence[Value]) -> Type:
        return Relation(args[0], args[0])


def _edges(call: Call, f: Value, radius: float | None = None, k: int | None = None) -> Value:
    if numeric(f).site is not call.nodes:
        raise Refusal(
            f"{call.name} compares nodes, and this value is {where_it_lies(f)}",
            "give it a field per node, such as pos or h",
        )
    name = f.op.parameter if isinstance(f.op, ops.Input) else "the searched field"
    return Nearby(name, radius, k)(call.nodes, f)


@SEARCHES.add("neighbors")
def radius(call: Call, f: Value, r: Number) -> Value:
    """The other nodes of the sample that are closer than r in the field f, however many."""
    if r <= 0:
        raise Refusal(f"the radius must be above 0, but is {r}")
    return _edges(call, f, radius=float(r))


@SEARCHES.add("neighbors")
def knn(call: Call, f: Value, k: Count) -> Value:
    """The k other nodes of the sample that are nearest in the field f, and ties with the k-th."""
    return _edges(call, f, k=k)
