"""A `linear` to a type knows which cell each channel of a `flatten` came from.

    linear(flatten(x, 9), scalar(1))   reads one channel of 9 components, which the group permutes

Any other reader of the flattened channels sees the cells from one corner, and the proof refuses it.
"""

from __future__ import annotations

import itertools
import math

from blueprint import limits
from blueprint.domains.grid import operations as g
from blueprint.domains.grid.shape import GridShape
from blueprint.frontend.diagnostics import Refusal
from blueprint.groups.actions import only_reorders, permutations_of
from blueprint.groups.finite import representation
from blueprint.groups.representations import tensor_product
from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.declarations import OWN
from blueprint.ir.graph import Value
from blueprint.ir.ops.constants import number_of
from blueprint.library.table import Call


def _sides(flat: Value, grid: GridShape) -> tuple[int, ...] | None:
    """A board is a cube, unless the domain gives its size."""
    assert isinstance(flat.op, ops.Flatten)
    sides = (round(flat.op.count ** (1 / grid.axes)),) * grid.axes
    if grid.size and flat.place == "sample":
        sides = tuple(n // g.stride_of(flat.args[1]) for n in grid.size)
    return sides if math.prod(sides) == flat.op.count else None


def _board(flat: Value, grid: GridShape) -> Value | None:
    assert isinstance(flat.op, ops.Flatten)
    x = flat.args[0]
    motions, sides = tuple(grid.moves.values()), _sides(flat, grid)
    if not sides or x.site_name != OWN or not only_reorders(motions):
        return None
    if flat.op.count * x.rep.size > limits.BOARD_COMPONENTS:
        message = f"a board's cells may have {limits.BOARD_COMPONENTS:,} components in all"
        raise Refusal(message, "pool over blocks first", "limit")
    if any(sides[abs(old) - 1] != sides[new] for move in motions for new, old in enumerate(move)):
        return None
    # Doubled, the offsets from the centre are whole.
    cells = list(itertools.product(*(range(1 - n, n, 2) for n in sides)))
    moves = dict(zip(grid.moves, permutations_of(motions, cells), strict=True))
    rep = tensor_product(representation("cells", "point", moves), x.rep, f"{x.rep.name}_board")
    return flat.changed(op=g.Board(sides, rep, flat.op.blamed))


def _as_board(x: Value, grid: GridShape) -> Value | None:
    """Also through functions of each number, such as `relu` and `dropout`."""
    if isinstance(x.op, ops.Flatten):
        return _board(x, grid)
    if not isinstance(x.op, pw.Pointwise | ops.Dropout):
        return None
    first, *others = x.args
    if any(number_of(other) is None for other in others):
        return None
    board = _as_board(first, grid)
    return board and x.changed(args=(board, *others))


def _pieces(x: Value) -> list[Value]:
    if x.op.bundles or type(x.op) is ops.Concat:
        return [piece for part in x.args for piece in _pieces(part)]
    return [x.args[0] if isinstance(x.op, ops.OnEachComponent) else x]


def as_boards(call: Call, x: Value) -> Value:
    grid, pieces = call.domain.shape, _pieces(x)
    boards = [_as_board(piece, grid) for piece in pieces] if grid.moves else []
    if not any(boards):
        return x
    call.takes_apart(x)
    typed = [board or piece for board, piece in zip(boards, pieces, strict=True)]
    return call.domain.bundle.of(typed) if len(typed) > 1 else typed[0]
