"""Shifts, turns and mirrors of a grid.

Each renumbers the cells, and a turn or a mirror also reorders a regular field's components. So a
primitive is safe if it ignores both orders, or is a kernel, whose weights are shared to match.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from blueprint.domains.grid import primitives as g
from blueprint.domains.grid.reach import receptive_radius, strides
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value
from blueprint.ir.pointwise import Pointwise
from blueprint.ir.program import Claim, Program
from blueprint.library.sampling import ON_SAMPLED, SAMPLED
from blueprint.library.searches import KNN, RADIUS
from blueprint.proofs.findings import Break, Condition, Finding
from blueprint.proofs.order import is_ordered

if TYPE_CHECKING:
    from blueprint.domains.grid import Grid

Fault = tuple[str, str]  # what is wrong, and a fix

_SAFE = {
    *(p.ARGUMENT, p.INPUT, p.OUTPUT, p.LITERAL, p.ZEROS, p.RANGE, p.MODULE, p.WEIGHT, p.SAMPLES),
    *(p.ALL, p.OTHERS, p.WITH_LOOPS, p.EXTEND, p.DROP_LOOPS, p.DEGREE, p.NOISE),
    *(p.BROADCAST, p.SPREAD, p.GATHER, p.AGGREGATE, p.POOL, p.GROUP_SOFTMAX),
    *(p.LINEAR, p.CONCAT, p.SLICE, p.REPEAT, p.TILE, p.SUM_BLOCKS, p.SUM_TILES),
    *(p.SOFTMAX, p.LOG_SOFTMAX, p.SINUSOID, p.ON_EACH_COMPONENT),
    *(p.EMBED, p.ONE_HOT, p.AS_NUMBER, p.AS_CATEGORY, p.LAYER_NORM, p.BATCH_NORM, p.DROPOUT),
    *(KNN, RADIUS, SAMPLED, ON_SAMPLED),
    *(g.CELLS, g.COARSE, g.WINDOW, g.PHASE, g.KERNEL, g.CONV, g.GROUP_POOL),
}
_UNORDERED = "use an aggregator that ignores order: sum, mean, max, min or std"


def _is_shift(claim: Claim) -> bool:
    return claim.name == "translation"


def _under_adaptive_phase(site: Value) -> bool:
    return any(map(g.is_adaptive, g.coarsenings_above(site)))


def _order_fault(value: Value, claim: Claim) -> Fault | None:
    if value.op is g.COORDINATES:
        advice = "pass the coordinates as an input, which moves with the rest, or drop the claim"
        if _is_shift(claim):
            advice += ". Within a window, `offset` says where j lies from i"
        return "is the cell's place, which moving the grid changes", advice
    region = value.args[1].op if len(value.args) > 1 else None
    if region not in (g.WINDOW, g.BLOCKS):
        return "reads cells in the order of their numbers, from one corner of the grid", _UNORDERED
    if _is_shift(claim):
        return None
    part = "block" if region is g.BLOCKS else "window"
    return f"reads each {part} from one corner, which {claim} moves to another", _UNORDERED


def _blocks_fault(blocks: Value, claim: Claim, grid: Grid, program: Program) -> Fault | None:
    k, stride = blocks["k"], g.stride_of(blocks)
    adaptive = f"write blocks({k}, phase=adaptive)"
    if g.is_adaptive(blocks):
        if grid.periodic:
            return None
        return (
            "wraps its blocks around the border to choose their phase, and this grid has ends",
            f"make it grid({grid.axes}, boundary=periodic), or write blocks({k})"
            + f" and claim translation({math.lcm(*strides(program).values())})" * _is_shift(claim),
        )
    if k > 1 and _under_adaptive_phase(blocks):
        return "has a fixed phase, and the adaptive one before it moves cells by any step", adaptive
    if not _is_shift(claim) or (claim.size or 1) % stride == 0:
        return None
    kept = f"translation({math.lcm(*strides(program).values())})"
    if not grid.periodic:
        adaptive += " on a grid with boundary=periodic"
    return (
        f"keeps only shifts by multiples of {stride} cells",
        f"claim {kept} in place of {claim}, or {adaptive}",
    )


def _fault(value: Value, claim: Claim, grid: Grid, program: Program) -> Fault | None:
    if value.op is g.BLOCKS:
        return _blocks_fault(value, claim, grid, program)
    if value.op is p.OUTPUT and value.place == "node" and _under_adaptive_phase(value.args[1]):
        return (
            "is on coarse cells whose place depends on the adaptive phase",
            f"undo the phase with `- unpool: {value['field'].name}`, or pool over the sample",
        )
    if value.op is g.OFFSET:
        if _is_shift(claim):
            return None
        return f"is a direction, which {claim} changes", "use kernel(h_j, n), which turns with it"
    if is_ordered(value):
        return _order_fault(value, claim)
    if value.op in _SAFE or isinstance(value.op, Pointwise):
        return None
    return "is not known to commute with the motions of a grid", "leave it out, or drop the claim"


def _margin(program: Program) -> str:
    radius = receptive_radius(program)
    text = f"content stays at least {2 * radius} cells from the border, with zeros around it"
    if radius and any(x.place == "node" for x in program.outputs.values()):
        text += f"; node outputs compare at least {radius} cell{'s' * (radius > 1)} inside"
    return text


def prove_grid(program: Program, grid: Grid) -> Iterator[Finding]:
    for claim in grid.claims:
        for value in program.values:
            if fault := _fault(value, claim, grid, program):
                yield Break(claim, value, *fault)
        if _is_shift(claim) and not grid.periodic:
            yield Condition(claim, _margin(program))


def reason_for(value: Value, grid: Grid) -> str:
    """Why one of the grid's own primitives keeps the claims."""
    if value.op is g.WINDOW:
        return "every cell has the same window, centred on it"
    if value.op in (g.KERNEL, g.CONV):
        turned = f", moved by each of the {grid.order} elements of the point group"
        return "every cell uses the same kernel" + turned * bool(grid.generators)
    if value.op is g.GROUP_POOL:
        return "the point group only reorders the values that this takes the maximum of"
    if value.op is g.BLOCKS and g.is_adaptive(value):
        return "the blocks move with the input, so every shift survives"
    if value.op is g.BLOCKS:
        kept = f"translation({g.stride_of(value)})"
        return f"{kept} survives" + ", with the point group" * bool(grid.generators)
    return ""
