"""A `linear` to a type knows which cell each channel of a `flatten` came from.

    linear(flatten(x, 9), scalar(1))   reads one channel of 9 components, which the group permutes

Any other reader of the flattened channels sees the cells from one corner, and the proof refuses it.
"""

from __future__ import annotations

import itertools
import math
from weakref import WeakKeyDictionary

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
from blueprint.ir.graph import Value, walk
from blueprint.ir.ops.constants import number_of
from blueprint.library.table import Call

# Two layers that read one `dropout` must see one mask.
_THROUGH_FUNCTIONS: WeakKeyDictionary[Value, list[Value]] = WeakKeyDictionary()


def _sides(flat: Value, grid: GridShape) -> tuple[int, ...] | None:
    """A board is a cube, unless the domain gives its size."""
    assert isinstance(flat.op, ops.Flatten)
    sides = (round(flat.op.count ** (1 / grid.axes)),) * grid.axes
    if grid.size and flat.place == "sample":
        sides = tuple(n // g.stride_of(flat.args[1]) for n in grid.size)
        if math.prod(sides) != flat.op.count and flat.args[0].site_name == OWN:
            raise Refusal(f"this board has {math.prod(sides)} cells, not {flat.op.count}")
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
    name = f"{x.rep.name}_board_{'x'.join(map(str, sides))}"
    rep = tensor_product(representation("cells", "point", moves), x.rep, name)
    return flat.changed(op=g.Board(sides, rep, flat.op.blamed))


def _is_flat(x: Value) -> bool:
    return isinstance(x.op, ops.Flatten)


def _is_joined(x: Value) -> bool:
    return x.op.bundles or type(x.op) is ops.Concat


def _is_function(x: Value) -> bool:
    return isinstance(x.op, pw.Pointwise | ops.Dropout) and x.place != "constant"


def _applied(function: Value, pieces: dict[Value, Value]) -> Value:
    """The function of a piece of each argument. It goes before a `flatten`, on the cells."""
    first = next(iter(pieces.values()))
    if not _is_flat(first):
        return function.changed(args=tuple(pieces.get(x, x) for x in function.args))
    cells = function.changed(
        args=tuple(pieces[x].args[0] if x in pieces else x for x in function.args)
    )
    return first.changed(args=(cells, *first.args[1:]))


def _outline(pieces: list[Value]) -> list[object]:
    return [(x.tensor, x.args[1] if _is_flat(x) else None) for x in pieces]


def _pieces(x: Value) -> list[Value]:
    """What is concatenated in x, also through functions of each number, such as `dropout`."""
    if _is_joined(x):
        return [piece for part in x.args for piece in _pieces(part)]
    if _is_function(x):
        if x not in _THROUGH_FUNCTIONS:
            _THROUGH_FUNCTIONS[x] = _through_function(x)
        return _THROUGH_FUNCTIONS[x] or [x]
    return [x.args[0] if isinstance(x.op, ops.OnEachComponent) else x]


def _through_function(x: Value) -> list[Value]:
    split = {arg: _pieces(arg) for arg in x.args if number_of(arg) is None}
    first, *others = split.values()
    if not any(map(_is_flat, first)) or any(_outline(other) != _outline(first) for other in others):
        return []
    columns = zip(*split.values(), strict=True)
    return [_applied(x, dict(zip(split, column, strict=True))) for column in columns]


def _may_hold_board(x: Value) -> bool:
    """This looks without recursion, since a deep network's sums reach far back."""
    met = walk([x], stop=lambda y: not (_is_function(y) or _is_joined(y) or _is_flat(y)))
    return any(map(_is_flat, met))


def as_boards(call: Call, x: Value) -> Value:
    grid = call.domain.shape
    pieces = _pieces(x) if grid.moves and _may_hold_board(x) else []
    boards = [_board(x, grid) if _is_flat(x) else None for x in pieces]
    if not any(boards):
        return x
    call.takes_apart(x)
    typed = [board or piece for board, piece in zip(boards, pieces, strict=True)]
    return call.domain.bundle.of(typed) if len(typed) > 1 else typed[0]
