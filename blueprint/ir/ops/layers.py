"""Calls of submodules, and randomness."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from blueprint.ir.graph import Op, Tensor, Type, Value
from blueprint.ir.ops.base import LinearRowOp, RowOp, linear_in
from blueprint.ir.traits import Reads


class LayerCall(RowOp):
    """Its first arguments are a value and the submodule that it goes through."""

    calls = componentwise = True


@dataclass(frozen=True)
class Embed(LayerCall):
    width: int
    repeatable = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0].site, self.width)


class LayerNorm(LayerCall):
    pass


@dataclass(frozen=True)
class BatchNorm(LayerCall):
    """`kind` is the class of a norm of our own. A causal one also has the rows' steps."""

    kind: str = ""
    stochastic = True


@dataclass(frozen=True)
class CallLinear(LayerCall):
    """A `Linear` and its bias, once it is known that no rewrite has taken them apart."""

    outputs: int
    groups: int = 1

    def result_type(self, args: Sequence[Value]) -> Type:
        return linear_in(args[0], self.outputs)


class CallBias(LayerCall):
    pass


@dataclass(frozen=True)
class CallConstant(RowOp):
    """(submodule)"""

    width: int
    calls = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(None, self.width)


@dataclass(frozen=True)
class Recur(Op):
    """(value, its nodes, submodule): an LSTM or a GRU along each sample."""

    width: int
    is_warped: bool = False
    reads = Reads.EARLIER
    calls = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0].site, self.width)

    def accepts(self, args: Sequence[Value]) -> bool:
        return args[0].site is args[1]


class RecurOverNeighbors(Recur):
    """(value, its edges, submodule): the same along each node's edges."""

    reads = Reads.NEIGHBORS_IN_ORDER


@dataclass(frozen=True)
class Dropout(LinearRowOp):
    """It keeps or drops all components of a channel together."""

    probability: float
    stochastic = repeatable = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return linear_in(args[0], args[0].width)


@dataclass(frozen=True)
class DropoutMask(Op):
    """(site): what dropout multiplies by. Nothing is differentiated through it."""

    probability: float
    width: int
    reads = Reads.LINKED_ROW
    stochastic = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0], self.width)


@dataclass(frozen=True)
class Noise(RowOp):
    """(nodes): standard normal numbers in training, and 0 in eval mode."""

    width: int
    stochastic = repeatable = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0], self.width)
