"""Shifts, turns and mirrors of a grid.

Each renumbers the cells, so an operation is safe if it reads them in no order, or through a window
that moves with them. A turn or a mirror also reorders a regular field's components, which the
general proof looks after.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from blueprint.domains.grid import operations as g
from blueprint.domains.grid.filters import Filters
from blueprint.domains.grid.reach import receptive_radius, strides
from blueprint.domains.grid.shape import GridShape
from blueprint.domains.grid.symmetries import is_fine, moves_of
from blueprint.groups.actions import only_reorders
from blueprint.groups.finite import FiniteGroup
from blueprint.ir import ops
from blueprint.ir.declarations import Claim
from blueprint.ir.graph import Value
from blueprint.ir.origins import Origin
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
    relation, advice = relation_read(value), UNORDERED
    if isinstance(value.op, g.Board) and not _is_shift(claim):
        if value.place != "sample" or not _under_adaptive_phase(value.args[1].relation.source):
            return None
        return Fault(
            "reads coarse cells whose place depends on the adaptive phase",
            "use blocks of a fixed phase before a board",
        )
    if isinstance(value.op, ops.Flatten) and not (_is_shift(claim) or is_fine(claim.name)):
        advice = (
            "read it only with a linear to a type, as in linear(h, scalar(n)), which shares "
            "weights between cells. A board that is no cube needs its size: grid(2, size=(6, 7))"
        )
    if not (g.blocks_of(value) or (relation and isinstance(relation.op, g.Window))):
        reason = "reads cells in the order of their numbers, from one corner of the grid"
        return Fault(reason, advice)
    # A shift keeps the order within a block or a window.
    if _is_shift(claim):
        return None
    if isinstance(value.op, g.Offset):
        return None
    part = "block" if g.blocks_of(value) else "window"
    return Fault(f"reads each {part} from one corner, which {claim} moves to another", advice)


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


def _margin(program: Program, grid: GridShape) -> str:
    radius = receptive_radius(program)
    border = "the border where it doesn't wrap" if "periodic" in grid.boundaries else "the border"
    text = f"content stays at least {2 * radius} cells from {border}, with zeros around it"
    if radius and any(x.place == "node" for x in program.outputs.values()):
        cells = "1 cell" if radius == 1 else f"{radius} cells"
        text += f"; node outputs compare at least {cells} inside"
    if grid.takes_any_size and (multiple := math.lcm(*strides(program).values())) > 1:
        text += f"; a size counts as rounded down to a multiple of {multiple}"
    return text


def _unlike_axes(claim: Claim, grid: GridShape) -> Fault | None:
    """A point group may exchange two axes only if nothing tells them apart."""
    for move in moves_of(claim.name, grid.axes).values():
        sources = [abs(axis) - 1 for axis in move] if only_reorders((move,)) else [1, 0]
        for what, entries in (("boundaries", grid.boundaries), ("sizes", grid.size)):
            if entries and tuple(entries[axis] for axis in sources) != entries:
                instead = "D2 or flip" if grid.axes == 2 else "flip"
                return Fault(
                    f"has axes with different {what}, and {claim} turns one into another",
                    f"give them the same {what}, or claim {instead}",
                )
    return None


def _prove_point_group(
    program: Program, grid: GridShape, claim: Claim, filters: Filters
) -> Iterator[Finding]:
    moves = moves_of(claim.name, grid.axes)
    if program.values and (fault := _unlike_axes(claim, grid)):
        cells = next((x for x in program.values if isinstance(x.op, g.Cells)), program.values[0])
        yield Break(claim, cells.changed(origin=Origin(claim.span, "the grid", 0)), *fault)
    for offset in filters.breaking(moves):
        yield Break(
            claim,
            offset,
            f"is a direction, and {claim} changes the filter that is made of it here",
            "make it symmetric, as norm(offset) is, or use kernel(h_j, n), which turns with it",
        )
    yield from prove_equivariance(program, claim, frozenset(moves), filters.sources)
    if claim.tolerance is not None:
        text = (
            f"a relative error within {claim.tolerance:g} on smooth images, which `verify` measures"
        )
        yield Condition(claim, text, approximate=True)


def prove_grid(program: Program, grid: GridShape, claims: Sequence[Claim]) -> Iterator[Finding]:
    filters = Filters(program) if grid.moves else None
    for claim in claims:
        for value in program.values:
            if fault := _fault(value, claim, grid, program):
                yield Break(claim, value, *fault)
        if filters and not _is_shift(claim):
            yield from _prove_point_group(program, grid, claim, filters)
        elif not grid.periodic:
            yield Condition(claim, _margin(program, grid))


def reason_for(value: Value, group: FiniteGroup | None) -> str:
    """Why one of the grid's own operations keeps the claims."""
    op = value.op
    if isinstance(op, g.Window):
        return "every cell has the same window, centred on it"
    if isinstance(op, g.Kernel | g.Conv | g.WholeLayer):
        reason = "every cell uses the same kernel"
        if isinstance(op, g.Spectral):
            reason = "a shift only changes each frequency's phase, which commutes with its matrix"
        if isinstance(op, g.TransposedConv):
            reason = "every block uses the same kernel"
        if group and op.is_shared:
            reason += f", moved by each of the {group.order} elements of the point group"
        return reason
    if isinstance(op, g.Interpolate):
        return "a cell's weights depend only on its distances from the blocks' centres"
    if isinstance(op, g.Board):
        return "the point group permutes the flattened cells, and the linear after it follows that"
    if isinstance(op, g.Offset) and op.vector:
        return "an offset turns with the grid, and each filter of it was tried at every offset"
    if isinstance(op, g.Blocks):
        if g.is_adaptive(value):
            return "the blocks move with the input, so every shift survives"
        reason = f"translation({g.stride_of(value)}) survives"
        return f"{reason}, with the point group" if group else reason
    return ""
