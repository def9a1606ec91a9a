"""Calls of submodules, and randomness."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from blueprint.groups.representations import Rep
from blueprint.ir.graph import Op, Tensor, Type, Value
from blueprint.ir.ops.base import LinearRowOp, RowOp, function_of, linear_in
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


class RmsNorm(LayerCall):
    pass


class ScaleAndShift(LayerCall):
    """The learned last step of a norm."""

    affine = True


@dataclass(frozen=True)
class CellStep(LayerCall):
    """One step of an `nn.GRUCell` or `nn.LSTMCell`. Its input and states lie side by side."""

    widths: tuple[int, ...]

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0].site, sum(self.widths[1:]))


@dataclass(frozen=True)
class LinearBy(LayerCall):
    """(value, submodule, category): a `linear` with the weights that each row's label chooses."""

    outputs: int
    has_bias: bool

    @property
    def linear(self) -> bool:  # type: ignore[override]
        return not self.has_bias

    def result_type(self, args: Sequence[Value]) -> Type:
        return (function_of if self.has_bias else linear_in)(args[0], self.outputs)


@dataclass(frozen=True)
class GroupLinear(LayerCall):
    """(value, submodule), and perhaps a category: the general map under a finite group."""

    outputs: int
    rep: Rep
    componentwise = False
    equivariant = mixes_components = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0].site, self.outputs, self.rep)


@dataclass(frozen=True)
class CallSupplied(LayerCall):
    """A function of the caller's. That it treats each row alone is a condition of every claim."""

    module: str
    outputs: int
    stochastic = True
    total = False

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0].site, self.outputs)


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
    stochastic = repeatable = channelwise = True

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
