"""How far a model sees, and which sizes of grid it takes."""

from __future__ import annotations

import math

from blueprint.domains.base import Sizes
from blueprint.domains.grid import primitives as g
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value
from blueprint.ir.program import Program


def _reach(value: Value, reaches: dict[Value, int]) -> int:
    """How many input cells beyond its own a value depends on, or feels the border from."""
    op, args = value.op, value.args
    if op is g.WINDOW:
        return value["size"] // 2 * g.stride_of(value)
    if value.place not in ("node", "edge"):
        return 0
    reach = max((reaches[arg] for arg in args), default=0)
    if op is p.GATHER and value["end"] == "j":
        return reaches[args[0]] + reaches[args[1]]
    if op is g.CONV:
        return reach + value["size"] // 2 * value["dilation"] * g.stride_of(args[1])
    if op is p.SPREAD and args[1].op is g.BLOCKS:
        return reach + g.stride_of(args[1]) - g.stride_of(args[1].args[0])
    if op in (p.POOL, p.FLATTEN, p.GROUP_SOFTMAX) and args[1].op is g.BLOCKS:
        # A block that feels the border at all counts as a whole.
        coarse, fine = g.stride_of(args[1]), g.stride_of(args[1].args[0])
        return reach + -reach % coarse + (coarse - fine) * (op is p.GROUP_SOFTMAX)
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
    return {x: g.stride_of(x) for x in program.values if x.op is g.BLOCKS}


def _indexed_cells(value: Value) -> Value | None:
    """The cells whose coordinates this value looks up in a table, if it does."""
    x = value.args[0] if value.op is p.AS_CATEGORY else value
    x = x.args[0] if x is not value and x.op is p.SLICE else x
    return x.site if x is not value and x.op is g.COORDINATES else None


def grid_sizes(program: Program, axes: int) -> Sizes:
    nodes, longest = None, []
    for value in program.values:
        if value.op is p.FLATTEN and value.place == "sample":
            nodes = value["n"] * g.stride_of(value.args[1]) ** axes
        if cells := _indexed_cells(value):
            longest.append(value["size"] * g.stride_of(cells))
    multiple = math.lcm(*strides(program).values())
    return Sizes(nodes, min(longest, default=None), multiple, receptive_radius(program))
