"""The grid's own operations, and what can be read from its sites."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from blueprint.groups.representations import Rep
from blueprint.ir import ops
from blueprint.ir.graph import OPAQUE, Op, Relation, Tensor, Type, Value
from blueprint.ir.ops.base import numeric
from blueprint.ir.ops.constants import module_of
from blueprint.ir.patterns import partition_of
from blueprint.ir.traits import Reads


@dataclass(frozen=True)
class Cells(ops.MakesNodes):
    """(the first input). `blocks` has each stride that must divide the sizes, with its layer."""

    parameter: str
    boundaries: tuple[str, ...]
    channels: tuple[int, ...]
    size: tuple[int, ...]
    blocks: tuple[tuple[int, str], ...] = ()


@dataclass(frozen=True)
class Window(Op):
    """(cells)"""

    size: int
    reads = Reads.WINDOW

    def result_type(self, args: Sequence[Value]) -> Type:
        return Relation(args[0], args[0], has_loops=True)


@dataclass(frozen=True)
class Blocks(Op):
    """(fine cells), and with an adaptive phase, the `Phase`. A `trial` numbers one of the phases
    that it chooses from. If it `keeps_rest`, cells that are left over make a last block."""

    k: int
    trial: int | None = None
    keeps_rest: bool = False
    reads = Reads.WINDOW

    def result_type(self, args: Sequence[Value]) -> Type:
        return OPAQUE


class CoarseCells(ops.MakesNodes):
    """(blocks)"""


@dataclass(frozen=True)
class Phase(Op):
    """(fine cells, the `sources` that are pooled, and then the `fields` that each trial gives)"""

    k: int
    sources: int
    fields: int
    reads = Reads.WINDOW
    equivariant = True
    ties = "between the phases of adaptive blocks"

    def result_type(self, args: Sequence[Value]) -> Type:
        return OPAQUE


@dataclass(frozen=True)
class Coordinates(Op):
    """(cells)"""

    axes: int
    reads = Reads.ORDER
    whole = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0], self.axes)


@dataclass(frozen=True)
class Offset(Op):
    """(window): a `vector` under a point group, and otherwise a scalar for each axis."""

    axes: int
    vector: Rep | None
    reads = Reads.NEIGHBORS_IN_ORDER
    whole = equivariant = is_sliced_by_axis = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[0], 1, self.vector) if self.vector else Tensor(args[0], self.axes)


@dataclass(frozen=True)
class Board(Op):
    """(value, membership): the cells of each sample or block, as components that a turn moves."""

    sides: tuple[int, ...]
    rep: Rep
    blamed: str
    reads = Reads.NEIGHBORS_IN_ORDER
    equivariant = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[1].relation.target, args[0].width, self.rep)


@dataclass(frozen=True)
class Kernel(Op):
    """(edge value, window, submodule). If it `is_shared`, a finite group's layer holds it."""

    outputs: int
    rep: Rep
    is_shared: bool
    calls: bool = False
    reads = Reads.WINDOW
    equivariant = mixes_components = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[1], self.outputs, self.rep)


@dataclass(frozen=True)
class Conv(Op):
    """(value, its cells, submodule, the result's cells), and perhaps a bias."""

    outputs: int
    rep: Rep
    is_shared: bool
    size: int
    stride: int = 1
    dilation: int = 1
    groups: int = 1
    calls: bool = False
    is_direct: bool = False  # the layer's own padding and dilation are the right ones
    reads = Reads.WINDOW
    equivariant = mixes_components = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[3], self.outputs, self.rep)


@dataclass(frozen=True)
class NormedConv(Op):
    """(value, its cells, the convolution's layer, that of the batch norm after it)"""

    outputs: int
    reads = Reads.WINDOW
    calls = stochastic = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[1], self.outputs)


@dataclass(frozen=True)
class UnpooledConv(Op):
    """(layer, the membership of cells in blocks, the parts of its input). The part at `place` is
    on the blocks."""

    outputs: int
    place: int
    reads = Reads.WINDOW
    calls = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[1].relation.source, self.outputs)


@dataclass(frozen=True)
class WholeLayer(Op):
    """(value, a site, submodule): a layer that is always called."""

    outputs: int
    rep: Rep
    is_shared: bool
    reads = Reads.WINDOW
    equivariant = mixes_components = calls = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[1].pairs, self.outputs, self.rep)


class Spectral(WholeLayer):
    """Its site is the value's cells."""


class TransposedConv(WholeLayer):
    """Its site is the membership of fine cells in the value's blocks."""


class Interpolate(Op):
    """(a value on blocks, the membership of fine cells in them)"""

    reads = Reads.WINDOW
    linear = channelwise = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return numeric(args[0]).tensor.on(args[1].pairs)


def built_dilation(submodule: Value) -> object:
    return dict(module_of(submodule).settings).get("dilation", 1)


def blocks_of(value: Value) -> Value | None:
    """The blocks that this value pools over, or is copied back along."""
    partition = partition_of(value)
    return partition if partition and isinstance(partition.op, Blocks) else None


def coarsenings_above(site: Value) -> list[Value]:
    """The `Blocks` between the input's cells and these cells or blocks, finest first."""
    found = []
    while site.args and not isinstance(site.op, Cells | ops.Samples):
        if isinstance(site.op, Blocks):
            found.append(site)
        site = site.args[0]
    return found[::-1]


def boundaries_of(cells: Value) -> tuple[str, ...]:
    while not isinstance(cells.op, Cells):
        cells = cells.args[0]
    return cells.op.boundaries


def side_of(blocks: Value) -> int:
    assert isinstance(blocks.op, Blocks)
    return blocks.op.k


def stride_of(site: Value) -> int:
    """How many of the input's cells lie along the side of one of these."""
    return math.prod(map(side_of, coarsenings_above(site)))


def is_adaptive(blocks: Value) -> bool:
    assert isinstance(blocks.op, Blocks)
    return blocks.op.trial is not None or len(blocks.args) > 1
