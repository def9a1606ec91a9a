"""A grid's convolutions and kernels, as calls to their layers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from blueprint.domains.grid import operations as g
from blueprint.domains.grid.rules import as_aggregate, summed_kernel
from blueprint.domains.grid.shape import GridShape
from blueprint.ir.graph import Value
from blueprint.ir.ops.constants import module_of


def conv_as_call(conv: Value, boundaries: Sequence[str], at_any_cost: bool) -> Value | None:
    assert isinstance(conv.op, g.Conv)
    _, _, submodule, _, *bias = conv.args
    own_bias = [submodule] if module_of(submodule).has_bias else []
    if [x.args[0] for x in bias] != own_bias or conv.op.stride > 1:
        return None
    is_direct = conv.op.dilation == g.built_dilation(submodule) and set(boundaries) == {"zeros"}
    # To wrap a grid, or to run along one axis, torch's layers would put the channels first.
    if not (at_any_cost or conv.op.is_shared or (is_direct and len(boundaries) > 1)):
        return None
    return conv.changed(op=replace(conv.op, calls=True, is_direct=is_direct), args=conv.args[:4])


def grid_call(value: Value, grid: GridShape, at_any_cost: bool) -> Value | None:
    if isinstance(value.op, g.Conv) and not value.op.calls:
        return conv_as_call(value, grid.boundaries, at_any_cost)
    if not at_any_cost:
        return None
    if isinstance(value.op, g.Kernel):
        return value.changed(op=replace(value.op, calls=True))
    # A layer should see the same thing, a whole image, on every back end.
    if conv := summed_kernel(value):
        called = conv_as_call(conv, grid.boundaries, at_any_cost)
        return called and as_aggregate(called, value)
    return None
