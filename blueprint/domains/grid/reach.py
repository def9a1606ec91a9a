"""How far a model sees, and which sizes of grid it takes."""

from __future__ import annotations

import math

from blueprint.domains.base import Sizes
from blueprint.domains.grid import operations as g
from blueprint.domains.grid.shape import GridShape
from blueprint.ir import ops
from blueprint.ir.declarations import OWN
from blueprint.ir.graph import Value
from blueprint.ir.patterns import end_of, relation_read
from blueprint.ir.program import Program


def _reach(value: Value, reaches: dict[Value, int]) -> int:
    """How many input cells beyond its own a value depends on, or feels the border from."""
    op, args = value.op, value.args
    if isinstance(op, g.Window):
        return op.size // 2 * g.stride_of(value)
    if isinstance(op, ops.Reversed):
        return 2 * reaches[args[0]]  # what chose an edge is now seen from its other end
    if value.is_edge_set:
        return max(reaches[arg] for arg in args)
    if value.place not in ("node", "edge"):
        return 0
    reach = max((reaches[arg] for arg in args), default=0)
    if end_of(value) == "j" or isinstance(op, ops.OnReversed):
        return reaches[args[0]] + reaches[args[1]]
    if isinstance(op, g.Conv):
        return reach + op.size // 2 * op.dilation * g.stride_of(args[1])
    if blocks := g.blocks_of(value):
        coarse, fine = g.stride_of(blocks), g.stride_of(blocks.args[0])
        if relation_read(value):
            reach += -reach % coarse  # a block that feels the border at all counts as a whole
        if value.site is blocks.args[0]:
            reach += coarse - fine
        if isinstance(op, g.Interpolate):
            reach += coarse
    return reach


def receptive_radius(program: Program) -> int:
    """The R for which content 2R cells inside a zero boundary can be shifted freely.

    Then no cell feels both the border and the content. A shift moves the content's cells, keeps
    the border's, and swaps the rest, which are all alike. So whatever reads the whole grid without
    regard to order, be it pooling or attention, reads the same, and adds nothing to the radius.
    """
    reaches: dict[Value, int] = {}
    for value in program.values:
        reaches[value] = _reach(value, reaches)
    return max(reaches.values(), default=0)


def strides(program: Program) -> dict[Value, int]:
    return {x: g.stride_of(x) for x in program.values if isinstance(x.op, g.Blocks)}


def _indexed_cells(x: Value) -> Value | None:
    """The cells whose coordinates these are, or are one of."""
    x = x.args[0] if isinstance(x.op, ops.Slice) else x
    return x.site if isinstance(x.op, g.Coordinates) else None


def grid_sizes(program: Program, grid: GridShape) -> Sizes:
    nodes, extent, longest = None, grid.size or None, []
    for value in program.values:
        op = value.op
        if (
            isinstance(op, ops.Flatten)
            and value.place == "sample"
            and value.args[0].site_name == OWN
        ):
            nodes = op.count * g.stride_of(value.args[1]) ** grid.axes
        if isinstance(op, g.Board) and value.place == "sample":
            extent = extent or tuple(side * g.stride_of(value.args[1]) for side in op.sides)
        if isinstance(op, ops.AsCategory) and (cells := _indexed_cells(value.args[0])):
            longest.append(op.size * g.stride_of(cells))
    multiple = math.lcm(*strides(program).values())
    return Sizes(nodes, min(longest, default=None), multiple, receptive_radius(program), extent)
