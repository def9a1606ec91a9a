"""Which of the caller's edge lists a neighbourhood is made from, and which way round."""

from __future__ import annotations

from typing import NamedTuple

from blueprint.ir import ops
from blueprint.ir.graph import Value
from blueprint.ir.patterns import relation_read


class Way(NamedTuple):
    """An edge list, by its argument's name, read as it is listed or as `reverse` of that."""

    edges: str
    is_reversed: bool = False

    @property
    def sending_row(self) -> int:
        return 1 if self.is_reversed else 0

    @property
    def receiving_row(self) -> int:
        return 0 if self.is_reversed else 1

    @property
    def opposite(self) -> Way:
        return Way(self.edges, not self.is_reversed)


def way_of(edges: Value) -> Way | None:
    """None if these edges were not made from any that the caller lists."""
    is_reversed = False
    while edges.args[0].is_edge_set:
        is_reversed ^= isinstance(edges.op, ops.Reversed)
        edges = edges.args[0]
    return Way(edges.op.parameter, is_reversed) if isinstance(edges.op, ops.GivenEdges) else None


def way_read(value: Value) -> Way | None:
    """The way, if the value reads all the listed edges into a node."""
    relation = relation_read(value)
    return way_of(relation) if relation and relation.is_edge_set else None
