"""Windows, and the functions and built-in values that a grid adds to the language."""

from __future__ import annotations

import functools
from typing import Any

from blueprint.domains import base
from blueprint.domains.grid import operations as g
from blueprint.domains.grid.boards import as_boards
from blueprint.domains.grid.shape import GridShape
from blueprint.frontend.diagnostics import Refusal
from blueprint.ir.declarations import OWN
from blueprint.ir.graph import Tensor, Value
from blueprint.library import learned
from blueprint.library.sampling import SAMPLING
from blueprint.library.searches import SEARCHES
from blueprint.library.table import Call, Count, Table

MOST_WINDOW_CELLS = 2**14

BUILTINS = Table(base.BUILTINS)
NEIGHBORHOODS = Table(base.NEIGHBORHOODS | SEARCHES | SAMPLING)
FUNCTIONS = Table()


def grid_of(call: Call) -> GridShape:
    return call.domain.shape


def check_size(call: Call, size: int) -> None:
    if size % 2 == 0:
        raise Refusal(
            f"a window is centred on its cell, so its size is odd, not {size}",
            f"use {size + 1}; for patches, pool with flatten over blocks({size})",
        )
    if size ** grid_of(call).axes > MOST_WINDOW_CELLS:
        raise Refusal(f"a window may have {MOST_WINDOW_CELLS:,} cells", "use `all`", "limit")


def window_of(call: Call, what: str) -> Value:
    edges = call.edges()
    if not isinstance(edges.op, g.Window):
        message = f"{what} needs to know where j lies from i, which only a window says"
        raise Refusal(message, "write `neighbors: window(3)`")
    return edges


@NEIGHBORHOODS.add("neighbors")
def window(call: Call, k: Count) -> Value:
    """The k cells along each axis around i, and i itself. None lie beyond a `zeros` boundary."""
    check_size(call, k)
    return g.Window(k)(call.node_set(OWN))


@BUILTINS.add("built-in")
def index(call: Call) -> Value:
    """The cell's coordinates at the current scale, from 0."""
    return g.Coordinates(grid_of(call).axes)(call.node_set(OWN))


@BUILTINS.add("built-in")
def offset(call: Call) -> Value:
    """On a window's edges, where j lies from i, in cells along each axis. Under a point group it
    is a `vector`, and `offset[k]` is still its coordinate k."""
    grid = grid_of(call)
    return g.Offset(grid.axes, grid.vector if grid.moves else None)(window_of(call, "offset"))


def _on_regular_fields(name: str, form: str) -> None:
    """A common function, which also says what it does to regular fields."""
    common = learned.FUNCTIONS[name]

    @functools.wraps(common.lower)
    def lower(call: Call, x: Value, *args: Any, **keywords: Any) -> Value:
        if any(isinstance(arg, Tensor) for arg in (*args, *keywords.values())):
            x = as_boards(call, x)
        elif x.rep.has_components and not x.rep.has_length:
            call.note(form.format(x.tensor))
        return common.lower(call, x, *args, **keywords)

    FUNCTIONS.add(common.section, name)(lower)


_on_regular_fields("linear", "mixes the fields of {}, alike for every element of the point group")
_on_regular_fields("layer_norm", "normalises across the fields of {}, for each group element")
_on_regular_fields("dropout", "drops each field of {} as a whole")
