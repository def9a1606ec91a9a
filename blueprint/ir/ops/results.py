"""One of the several results of an operation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from blueprint.ir.graph import OPAQUE, Op, Type, Value
from blueprint.ir.traits import Reads


class SeveralResults(Op):
    def result_type(self, args: Sequence[Value]) -> Type:
        return OPAQUE

    def type_of_result(self, args: Sequence[Value], number: int) -> Type:
        raise NotImplementedError

    def keeps(self, number: int) -> bool:
        """Whether it holds on to this result, for its backward pass."""
        return True


@dataclass(frozen=True)
class Pick(Op):
    number: int
    reads = Reads.LINKED_ROW

    def result_type(self, args: Sequence[Value]) -> Type:
        (results,) = args
        assert isinstance(results.op, SeveralResults)
        return results.op.type_of_result(results.args, self.number)
