"""A grid's convolutions and kernels, as calls to their layers."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from blueprint.domains.grid import primitives as g
from blueprint.domains.grid.rules import summed_kernel
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value

if TYPE_CHECKING:
    from blueprint.domains.grid import Grid


def _conv_as_call(conv: Value, grid: Grid, at_any_cost: bool) -> Value | None:
    x, cells, module, *bias = conv.args
    has_own_bias = [y.args[0] for y in bias] == ([module] if module["module"].has_bias else [])
    if not has_own_bias or conv["stride"] > 1:
        return None
    is_direct = conv["dilation"] == g.built_dilation(module) and not grid.periodic
    # To wrap a grid, or to run along one axis, torch's layers would put the channels first.
    if not (at_any_cost or conv.rep.has_components or (is_direct and grid.axes > 1)):
        return None
    attrs = {**conv.attrs, "is_direct": is_direct}
    return replace(conv, op=g.CALL_CONV, args=(x, cells, module), attrs=attrs)


def grid_call(value: Value, grid: Grid, at_any_cost: bool) -> Value | None:
    if value.op is g.CONV:
        return _conv_as_call(value, grid, at_any_cost)
    if not at_any_cost:
        return None
    if value.op is g.KERNEL:
        return replace(value, op=g.CALL_KERNEL)
    if value.op is p.AGGREGATE and value.args[0].op is g.CALL_KERNEL:
        # So that a layer sees the same thing, a whole image, on every back end.
        message = replace(value.args[0], op=g.KERNEL)
        total = summed_kernel(replace(value, args=(message, value.args[1])))
        if total and total.op is pw.DIV:
            conv = _conv_as_call(total.args[0], grid, at_any_cost)
            return conv and replace(total, args=(conv, total.args[1]))
        return total and _conv_as_call(total, grid, at_any_cost)
    return None
