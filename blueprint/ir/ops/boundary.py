"""The caller's side: the arguments of `forward`, and what it returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from blueprint.ir.declarations import Field
from blueprint.ir.graph import OPAQUE, Op, Tensor, Type, Value
from blueprint.ir.traits import Reads


class Axes(Enum):
    """Where a field's rows lie in the caller's tensor."""

    ROWS = auto()  # [rows, channels]
    PACKED = auto()  # [batch, *size, channels]
    CHANNELS_FIRST = auto()  # [batch, channels, *size]
    AS_GIVEN = auto()  # the same, and it stays so within the model
    DENSE_PAIRS = auto()  # [batch, *receivers, *senders, channels]
    SPARSE_PAIRS = auto()  # a sparse [receivers, senders, channels]


@dataclass(frozen=True)
class Argument(Op):
    """A parameter of `forward`, as the caller gave it."""

    parameter: str
    reads = Reads.LINKED_ROW

    def result_type(self, args: Sequence[Value]) -> Type:
        return OPAQUE


@dataclass(frozen=True)
class Input(Op):
    """(argument, site): the argument, checked and laid out as rows of this type.

    `components` are the caller's axes for them. A bundle is read part by part, and `within` is
    where this one starts and how many numbers all have.
    """

    parameter: str
    type: Tensor
    has_channel_axis: bool
    axes: Axes = Axes.ROWS
    components: tuple[int, ...] = ()
    within: tuple[int, int] | None = None
    reads = Reads.LINKED_ROW
    equivariant = relative = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return self.type.on(args[1])


class Flat(Op):
    """(the parts of an output, as declared): their numbers in one row, channel after channel."""

    reads = Reads.ROW
    total = affine = equivariant = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0].site, sum(x.width * x.rep.size for x in args))


@dataclass(frozen=True)
class Output(Op):
    """(value, its site): the value, laid out for the caller. `declared` is the field's type.

    A table of pairs also has the senders and the receivers.
    """

    field: Field
    declared: Tensor
    axes: Axes = Axes.ROWS
    is_copied: bool = False
    reads = Reads.LINKED_ROW
    affine = equivariant = relative = True

    def accepts(self, args: Sequence[Value]) -> bool:
        return args[0].site is args[1]
