"""Shifts, turns and mirrors of a grid.

Each renumbers the cells, so an operation is safe if it reads them in no order, or through a window
that moves with them. A turn or a mirror also reorders a regular field's components, which the
general proof looks after.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from blueprint.domains.grid import operations as g
from blueprint.domains.grid.reach import receptive_radius, strides
from blueprint.domains.grid.shape import GridShape
from blueprint.ir import ops
from blueprint.ir.declarations import Claim
from blueprint.ir.graph import Value
from blueprint.ir.patterns import relation_read
from blueprint.ir.program import Program
from blueprint.proofs.advice import UNORDERED
from blueprint.proofs.equivariance import prove_equivariance
from blueprint.proofs.findings import Break, Condition, Fault, Finding
from blueprint.proofs.order import is_ordered, order_read


def _is_shift(claim: Claim) -> bool:
    return claim.name == "translation"


def _under_adaptive_phase(site: Value) -> bool:
    return any(map(g.is_adaptive, g.coarsenings_above(site)))


def _cells_written(output: Value) -> list[Value]:
    sets = [x for x in output.args[1:] if not x.is_edge_set]
    return [part for x in sets for part in (x.args if isinstance(x.op, ops.Union) else [x])]


def _order_fault(value: Value, claim: Claim) -> Fault | None:
    if isinstance(value.op, g.Coordinates):
        advice = "pass the coordinates as an input, which moves with the rest, or drop the claim"
        if _is_shift(claim):
            advice += ". Within a window, `offset` says where j lies from i"
        return Fault("is the cell's place, which moving the grid changes", advice)
    relation = relation_read(value)
    if not (g.blocks_of(value) or (relation and isinstance(relation.op, g.Window))):
        reason = "reads cells in the order of their numbers, from one corner of the grid"
        return Fault(reason, UNORDERED)
    # A shift keeps the order within a block or a window.
    if _is_shift(claim):
        return None
    if isinstance(value.op, g.Offset):
        advice = "use kernel(h_j, n), which turns with it"
        return Fault(f"is a direction, which {claim} changes", advice)
    part = "block" if g.blocks_of(value) else "window"
    return Fault(f"reads each {part} from one corner, which {claim} moves to another", UNORDERED)


def _blocks_fault(blocks: Value, claim: Claim, grid: GridShape, program: Program) -> Fault | None:
    k, stride = g.side_of(blocks), g.stride_of(blocks)
    adaptive = f"write blocks({k}, phase=adaptive)"

    def kept() -> str:
        return f"translation({math.lcm(*strides(program).values())})"

    if g.is_adaptive(blocks):
        if grid.periodic:
            return None
        reason = "wraps its blocks around the border to choose their phase, and this grid has ends"
        advice = f"make it grid({grid.axes}, boundary=periodic), or write blocks({k})"
        return Fault(reason, f"{advice} and claim {kept()}" if _is_shift(claim) else advice)
    if k > 1 and _under_adaptive_phase(blocks):
        reason = "has a fixed phase, and the adaptive one before it moves cells by any step"
        return Fault(reason, adaptive)
    if not _is_shift(claim) or (claim.size or 1) % stride == 0:
        return None
    if not grid.periodic:
        adaptive += " on a grid with boundary=periodic"
    return Fault(
        f"keeps only shifts by multiples of {stride} cells",
        f"claim {kept()} in place of {claim}, or {adaptive}",
    )


def _fault(value: Value, claim: Claim, grid: GridShape, program: Program) -> Fault | None:
    op = value.op
    if isinstance(op, g.Blocks):
        return _blocks_fault(value, claim, grid, program)
    if isinstance(op, ops.Output) and any(map(_under_adaptive_phase, _cells_written(value))):
        return Fault(
            "is on coarse cells whose place depends on the adaptive phase",
            f"undo the phase with `- unpool: {op.field.name}`, or pool over the sample",
        )
    if is_ordered(value) and any("own" in x.kinds for x in order_read(value)):
        return _order_fault(value, claim)
    return None


def _margin(program: Program) -> str:
    radius = receptive_radius(program)
    text = f"content stays at least {2 * radius} cells from the border, with zeros around it"
    if radius and any(x.place == "node" for x in program.outputs.values()):
        cells = "1 cell" if radius == 1 else f"{radius} cells"
        text += f"; node outputs compare at least {cells} inside"
    return text


def prove_grid(program: Program, grid: GridShape, claims: Sequence[Claim]) -> Iterator[Finding]:
    for claim in claims:
        for value in program.values:
            if fault := _fault(value, claim, grid, program):
                yield Break(claim, value, *fault)
        if not _is_shift(claim):
            yield from prove_equivariance(program, claim, grid.field_rep.generators)
        elif not grid.periodic:
            yield Condition(claim, _margin(program))


def reason_for(value: Value, grid: GridShape) -> str:
    """Why one of the grid's own operations keeps the claims."""
    if isinstance(value.op, g.Window):
        return "every cell has the same window, centred on it"
    if isinstance(value.op, g.Kernel | g.Conv):
        reason = "every cell uses the same kernel"
        if grid.motions:
            reason += f", moved by each of the {grid.order} elements of the point group"
        return reason
    if isinstance(value.op, ops.ComponentMax):
        return "the point group only reorders the values that this takes the maximum of"
    if isinstance(value.op, g.Blocks):
        if g.is_adaptive(value):
            return "the blocks move with the input, so every shift survives"
        reason = f"translation({g.stride_of(value)}) survives"
        return f"{reason}, with the point group" if grid.motions else reason
    return ""
