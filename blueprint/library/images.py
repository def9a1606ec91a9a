"""In a crystal, an edge comes from one periodic image of its sender."""

from __future__ import annotations

from collections.abc import Sequence

from blueprint.ir import ops
from blueprint.ir.graph import OPAQUE, Op, Type, Value
from blueprint.ir.traits import Reads
from blueprint.library.table import Call


class Cells(Op):
    """(the arguments `cell` and `pbc`, samples): each sample's lattice."""

    reads = Reads.LINKED_ROW

    def result_type(self, args: Sequence[Value]) -> Type:
        return OPAQUE


class FindsImages(Op):
    """A search whose last argument is the cells."""


class WithEveryLoop(ops.WithLoops):
    """An edge from an atom's own image is no loop, so every atom gets one."""


def cells_of(call: Call) -> Value:
    given = (call.site(ops.Argument(name)()) for name in ("cell", "pbc"))
    return call.site(Cells()(*given, call.domain.layout.samples))


def lineage(edges: Value) -> list[Value]:
    """The edge set, the one that it was made from, and so on."""
    return [edges, *lineage(edges.args[0])] if edges.args[0].is_edge_set else [edges]


def has_images(edges: Value) -> bool:
    return edges.is_edge_set and isinstance(lineage(edges)[-1].op, FindsImages)
