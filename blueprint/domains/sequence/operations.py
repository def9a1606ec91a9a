"""A sequence's own operations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from blueprint.ir.graph import OPAQUE, Op, Tensor, Type, Value
from blueprint.ir.traits import Reads


class Reverse(Op):
    """(value, nodes)"""

    reads = Reads.ORDER
    linear = copies = channelwise = True


@dataclass(frozen=True)
class Delay(Op):
    """(value, nodes)"""

    steps: int
    reads = Reads.EARLIER
    linear = channelwise = True


@dataclass(frozen=True)
class Running(Op):
    """(value, nodes): an aggregate of the steps so far."""

    how: str
    reads = Reads.EARLIER
    sums = True


class NoTensor(Op):
    reads = Reads.EARLIER

    def result_type(self, args: Sequence[Value]) -> Type:
        return OPAQUE


@dataclass(frozen=True)
class StepGroups(NoTensor):
    """(nodes), and perhaps edges with steps at these `ends`: their rows, grouped by step."""

    ends: str = "ij"


# Between `Pad` and `Unpad` a tensor is [batch, step, channels], which no other rule may touch.
class Pad(NoTensor):
    """(value, nodes)"""


class RunCell(NoTensor):
    """(padded value, submodule)"""

    calls = True


@dataclass(frozen=True)
class Unpad(Op):
    """(padded value, nodes)"""

    width: int
    reads = Reads.LINKED_ROW

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[1], self.width)


@dataclass(frozen=True)
class LastStep(Op):
    """(padded value, membership)"""

    width: int
    reads = Reads.NEIGHBORS_IN_ORDER

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[1].relation.target, self.width)
