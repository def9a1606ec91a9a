"""Numbers and weights, which have no rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from blueprint.groups.representations import SCALAR, Rep
from blueprint.ir.declarations import Module
from blueprint.ir.graph import OPAQUE, Tensor, Type, Value
from blueprint.ir.ops.base import CopyRowOp, RowOp, common_components

_ONE_NUMBER = Tensor()


@dataclass(frozen=True)
class Literal(RowOp):
    number: float
    inline = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return _ONE_NUMBER


@dataclass(frozen=True)
class Zeros(RowOp):
    width: int
    rep: Rep = SCALAR
    equivariant = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(None, self.width, self.rep)


@dataclass(frozen=True)
class Range(RowOp):
    """The numbers from 0 to `width` - 1."""

    width: int
    nonnegative = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(None, self.width)


@dataclass(frozen=True)
class Numbers(RowOp):
    """A param that is a list."""

    numbers: tuple[float, ...]

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(None, len(self.numbers))


@dataclass(frozen=True)
class Submodule(RowOp):
    """A learned layer. In a loop, each None in its path stands for one argument, a `Round`."""

    module: Module
    path: tuple[str | int | None, ...]
    inline = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return OPAQUE

    def accepts(self, args: Sequence[Value]) -> bool:
        return len(args) == self.path.count(None)


@dataclass(frozen=True)
class Weight(RowOp):
    """(submodule): its parameter called `attribute`, whose last axis has the length `width`."""

    attribute: str
    width: int
    inline = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(None, self.width)

    def accepts(self, args: Sequence[Value]) -> bool:
        return isinstance(args[0].op, Submodule)


class Broadcast(CopyRowOp):
    """(constant, site): the constant on every row."""

    channelwise = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return args[0].tensor.on(args[1])

    def accepts(self, args: Sequence[Value]) -> bool:
        return args[0].site is None and args[1].is_structure


def number_of(x: Value) -> float | None:
    return x.op.number if isinstance(x.op, Literal) else None


def module_of(x: Value) -> Module:
    """Of a submodule, or of one of its weights."""
    op = x.args[0].op if isinstance(x.op, Weight) else x.op
    assert isinstance(op, Submodule), x
    return op.module


def is_zero(x: Value) -> bool:
    """Whether x is written as 0, and so has every symmetry."""
    while x.op.rowwise and x.op.copies:
        x = x.args[0]
    return isinstance(x.op, Zeros) or number_of(x) == 0


def merged_rep(values: Sequence[Value]) -> Rep:
    """Of a result that is one of these values in some places, and another in others."""
    rep = common_components(values)
    if not any(x.rep.flips for x in values):
        return rep
    signs = [x.rep.flips for x in values if not is_zero(x)] or [values[0].rep.flips]
    return rep.with_flips(frozenset.intersection(*signs))
