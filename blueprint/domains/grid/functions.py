"""Windows, and the functions and built-in values that a grid adds to the language."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

from blueprint.domains import base
from blueprint.domains.grid import operations as g
from blueprint.domains.grid.shape import GridShape
from blueprint.frontend.diagnostics import Refusal
from blueprint.frontend.syntax.tree import Expr
from blueprint.ir import build, ops
from blueprint.ir.declarations import OWN, Module
from blueprint.ir.graph import Value
from blueprint.ir.ops.base import numeric
from blueprint.library import learned
from blueprint.library.channels import require_divisible
from blueprint.library.sampling import SAMPLING
from blueprint.library.searches import SEARCHES
from blueprint.library.table import Call, Count, Flag, Table

MOST_WINDOW_CELLS = 2**14

BUILTINS = Table(base.BUILTINS)
NEIGHBORHOODS = Table(base.NEIGHBORHOODS | SEARCHES | SAMPLING)
FUNCTIONS = Table()


def grid_of(call: Call) -> GridShape:
    return call.domain.shape


def _check_size(call: Call, size: int) -> None:
    if size % 2 == 0:
        raise Refusal(
            f"a window is centred on its cell, so its size is odd, not {size}",
            f"use {size + 1}; for patches, pool with flatten over blocks({size})",
        )
    if size ** grid_of(call).axes > MOST_WINDOW_CELLS:
        raise Refusal(f"a window may have {MOST_WINDOW_CELLS:,} cells", "use `all`", "limit")


def _window(call: Call, what: str) -> Value:
    edges = call.edges()
    if not isinstance(edges.op, g.Window):
        message = f"{what} needs to know where j lies from i, which only a window says"
        raise Refusal(message, "write `neighbors: window(3)`")
    return edges


@NEIGHBORHOODS.add("neighbors")
def window(call: Call, k: Count) -> Value:
    """The k cells along each axis around i, and i itself. None lie beyond a `zeros` boundary."""
    _check_size(call, k)
    return g.Window(k)(call.node_set(OWN))


@BUILTINS.add("built-in")
def index(call: Call) -> Value:
    """The cell's coordinates at the current scale, from 0."""
    return g.Coordinates(grid_of(call).axes)(call.node_set(OWN))


@BUILTINS.add("built-in")
def offset(call: Call) -> Value:
    """On a window's edges, where j lies from i, in cells along each axis."""
    edges = _window(call, "offset")
    return g.Offset(grid_of(call).axes)(edges)


def _kernel_weights(
    call: Call,
    x: Value,
    n: int,
    size: int,
    groups: int,
    bias: bool,
    init: Expr | None,
    dilation: int = 1,
) -> Value:
    """The submodule that the claims allow."""
    grid = grid_of(call)
    keywords, arguments = learned.layer_keywords(groups, bias), (x.width, n, size)
    parameters = n * x.width // groups * x.rep.size * size**grid.axes + (n if bias else 0)
    start = learned.initialisation(call, init)
    module = Module(f"nn.Conv{grid.axes}d", arguments, parameters, keywords, start, has_bias=bias)
    if grid.motions:
        call.note(
            f"takes {x.tensor} to regular({n}), "
            f"with one kernel for all {grid.order} elements of the point group"
        )
        if not x.rep.has_components:
            keywords = (("lifts", True), *keywords)
        return call.module(
            replace(
                module, kind="GroupKernel", arguments=(*arguments, grid.motions), keywords=keywords
            )
        )
    settings: dict[str, object] = {"padding": size // 2 * dilation}
    if dilation > 1:
        settings["dilation"] = dilation
    if grid.periodic:
        settings["padding_mode"] = "circular"
    return call.module(replace(module, settings=tuple(settings.items())))


@FUNCTIONS.add("learned")
def kernel(call: Call, x: Value, n: Count, *, init: Expr | None = None) -> Value:
    """A matrix for each offset of the window. Under a point group it gives `regular(n)`."""
    edges = _window(call, "kernel")
    if x.place == "node":
        advice = "write kernel(h_j, n) as a `message`, or conv(h, n) here"
        raise Refusal("kernel takes a value on edges, and this one is per node", advice)
    x = build.to_site(numeric(x), edges)
    assert isinstance(edges.op, g.Window)
    module = _kernel_weights(call, x, n, edges.op.size, 1, False, init)
    return g.Kernel(n, grid_of(call).field_rep)(x, edges, module)


@FUNCTIONS.add("learned")
def conv(
    call: Call,
    x: Value,
    n: Count,
    size: Count = 3,
    *,
    bias: Flag = True,
    groups: Count = 1,
    dilation: Count = 1,
    init: Expr | None = None,
) -> Value:
    """`nn.Conv1d`, `2d` or `3d`, keeping the size. Under a point group it gives `regular(n)`."""
    _check_size(call, size)
    require_divisible(numeric(x).width, groups, "groups")
    require_divisible(n, groups, "groups")
    if x.place == "edge":
        advice = "in a message, write kernel(h_j, n)"
        raise Refusal("conv takes a value on nodes, and this one is per edge", advice)
    learned.warn_of_split_groups(call, x, groups)
    x = x if x.place == "node" else build.to_site(x, call.nodes)
    if x.site_name != OWN:
        raise Refusal(f"conv takes a value on the grid's cells, and this one is per {x.site_name}")
    assert x.site is not None
    module = _kernel_weights(call, x, n, size, groups, bias, init, dilation)
    biases = [ops.Weight("bias", n)(module)] if bias else []
    op = g.Conv(n, grid_of(call).field_rep, size, dilation=dilation, groups=groups)
    return op(x, x.site, module, x.site, *biases)


@FUNCTIONS.add("geometry")
def group_pool(call: Call, x: Value) -> Value:
    """Each regular field's maximum over the point group. Scalars pass through."""
    return ops.ComponentMax()(x) if x.rep.has_components else x


def _noting_regular(name: str, form: str) -> None:
    """A common function, which also says what it does to regular fields."""
    common = learned.FUNCTIONS[name]

    @functools.wraps(common.lower)
    def lower(call: Call, x: Value, *args: Any, **keywords: Any) -> Value:
        if x.rep.has_components:
            call.note(form.format(x.tensor))
        return common.lower(call, x, *args, **keywords)

    FUNCTIONS.add(common.section, name)(lower)


_noting_regular("linear", "mixes the fields of {}, alike for every element of the point group")
_noting_regular("layer_norm", "normalises across the fields of {}, for each group element")
_noting_regular("dropout", "drops each field of {} as a whole")
