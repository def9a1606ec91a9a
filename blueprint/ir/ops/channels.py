"""Operations across the channels of one row. Each treats all components alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from blueprint.ir.graph import Op, Tensor, Type, Value
from blueprint.ir.ops.base import (
    CopyRowOp,
    LinearRowOp,
    RowOp,
    function_of,
    linear_in,
    numeric,
    one_column,
)
from blueprint.ir.ops.constants import merged_rep
from blueprint.ir.traits import Reads


@dataclass(frozen=True)
class Linear(LinearRowOp):
    """(value, matrix of [outputs, inputs / groups]). A bias is an addition of its own."""

    outputs: int
    groups: int = 1

    def result_type(self, args: Sequence[Value]) -> Type:
        return linear_in(args[0], self.outputs)

    def accepts(self, args: Sequence[Value]) -> bool:
        x, matrix = args
        return matrix.site is None and matrix.width * self.groups == x.width


@dataclass(frozen=True)
class Transpose(Op):
    """(the matrix of a `Linear` with these fields): that of the map in the other direction."""

    outputs: int
    groups: int = 1
    reads = Reads.LINKED_ROW
    total = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(None, self.outputs // self.groups)


class Concat(RowOp):
    affine = repeatable = True

    def result_type(self, args: Sequence[Value]) -> Type:
        width, is_position = sum(x.width for x in args), all(x.affine for x in args)
        return Tensor(args[0].site, width, merged_rep(args), is_position)

    def accepts(self, args: Sequence[Value]) -> bool:
        return all((x.site, x.rep.size) == (args[0].site, args[0].rep.size) for x in args)

    def merged(self, args: Sequence[Value]) -> Sequence[Value]:
        return args


@dataclass(frozen=True)
class Slice(CopyRowOp):
    start: int
    stop: int

    def result_type(self, args: Sequence[Value]) -> Type:
        return numeric(args[0]).tensor._replace(width=self.stop - self.start)

    def accepts(self, args: Sequence[Value]) -> bool:
        return 0 <= self.start < self.stop <= args[0].width


@dataclass(frozen=True)
class RepeatChannels(CopyRowOp):
    """a b becomes a a b b."""

    times: int

    def result_type(self, args: Sequence[Value]) -> Type:
        return args[0].tensor._replace(width=args[0].width * self.times)


@dataclass(frozen=True)
class Tile(CopyRowOp):
    """a b becomes a b a b."""

    times: int

    def result_type(self, args: Sequence[Value]) -> Type:
        return args[0].tensor._replace(width=args[0].width * self.times)


@dataclass(frozen=True)
class SumBlocks(LinearRowOp):
    """One sum for each contiguous block of channels: the transpose of `RepeatChannels`."""

    blocks: int

    def result_type(self, args: Sequence[Value]) -> Type:
        return linear_in(args[0], self.blocks)

    def accepts(self, args: Sequence[Value]) -> bool:
        return args[0].width % self.blocks == 0


@dataclass(frozen=True)
class SumTiles(LinearRowOp):
    """The sum of the contiguous blocks of channels: the transpose of `Tile`."""

    tiles: int

    def result_type(self, args: Sequence[Value]) -> Type:
        return linear_in(args[0], args[0].width // self.tiles)

    def accepts(self, args: Sequence[Value]) -> bool:
        return args[0].width % self.tiles == 0


@dataclass(frozen=True)
class TransposeBlocks(CopyRowOp):
    """Channels laid out as [outer, inner, rest] become [inner, outer, rest]."""

    outer: int
    inner: int


class Softmax(RowOp):
    componentwise = nonnegative = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return function_of(args[0], args[0].width)


class LogSoftmax(RowOp):
    componentwise = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return function_of(args[0], args[0].width)


@dataclass(frozen=True)
class Sinusoid(RowOp):
    width: int
    componentwise = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return function_of(args[0], self.width)


class OneHot(RowOp):
    repeatable = nonnegative = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0].site, args[0].categories)


class AsNumber(RowOp):
    """(category): its label."""

    repeatable = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(one_column(args[0]).site)


@dataclass(frozen=True)
class Column(RowOp):
    """(a category of several columns)"""

    number: int
    repeatable = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0].site, categories=args[0].tensor.columns[self.number])


class Select(LinearRowOp):
    """(value, category): in each row, the channel that the label numbers."""

    repeatable = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return linear_in(args[0], 1).on(one_column(args[1]).site)


@dataclass(frozen=True)
class Rope(RowOp):
    """(value, position): each pair of channels, turned by an angle that grows with the position."""

    heads: int
    base: float
    componentwise = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return function_of(args[0], args[0].width)


@dataclass(frozen=True)
class AsCategory(Op):
    """(whole numbers below `size`). An error calls them `described`."""

    size: int
    described: str
    reads = Reads.ROW
    repeatable = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0].site, categories=self.size)
