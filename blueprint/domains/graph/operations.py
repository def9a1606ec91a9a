"""A graph's nodes, and the operations of its coarser scales."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from blueprint.ir import ops
from blueprint.ir.graph import OPAQUE, Op, Relation, Tensor, Type, Value
from blueprint.ir.traits import Reads


class Partition(Op):
    reads = Reads.SAMPLE

    def result_type(self, args: Sequence[Value]) -> Type:
        return OPAQUE


class Clusters(Partition):
    """(nodes, labels)"""


class KeptNodes(Partition):
    """(nodes, whether each is kept)"""


class CoarseNodes(ops.MakesNodes):
    """(partition)"""

    irregular = True


class CoarseEdges(Op):
    """(coarse nodes, partition, fine edges)"""

    reads = Reads.SAMPLE

    def result_type(self, args: Sequence[Value]) -> Type:
        return Relation(args[0], args[0])


@dataclass(frozen=True)
class AmongTop(Op):
    """(score, nodes). The choice is a value of its own, so that proofs hold it to the claims."""

    ratio: tuple[int, int]
    reads = Reads.SAMPLE
    ties = "at the cut of top"

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[1], categories=2)


class BetweenScales(Op):
    """(value, partition, the nodes that it moves to)"""

    reads = Reads.LINKED_ROW

    def result_type(self, args: Sequence[Value]) -> Type:
        return args[0].tensor.on(args[2])


@dataclass(frozen=True)
class CommonLabel(BetweenScales):
    field: str
    copies = True


class Keep(BetweenScales):
    linear = copies = True


class Restore(BetweenScales):
    """It is no copy, as the dropped nodes get 0."""

    linear = True
