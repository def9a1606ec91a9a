"""Images have their channels first, and rows have them last. Torch is slow to change that."""

from __future__ import annotations

from dataclasses import dataclass, replace

from blueprint.backends.c.norms import GroupNormByKernel
from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Op, Value
from blueprint.ir.ops.constants import number_of
from blueprint.ir.program import Program
from blueprint.ir.rewrite import transform
from blueprint.ir.traits import Reads

_FEWEST_CHANNELS = 16  # they fill a vector


@dataclass(frozen=True)
class ChangeLayout(Op):
    """(value, its cells), by layouts.c: from images to rows, or back."""

    to_rows: bool
    reads = Reads.LINKED_ROW


def _is_plain_image(x: Value) -> bool:
    if isinstance(x.op, ops.Input):
        is_plain = x.op.has_channel_axis and not (x.op.components or x.op.within or x.categories)
    elif isinstance(x.op, ops.Output):
        is_plain = x.op.field.count is not None and not (
            x.op.field.parts or x.op.field.component_axes
        )
    else:
        return False
    return is_plain and x.op.axes is ops.Axes.CHANNELS_FIRST and not x.rep.has_components


def _takes_any_layout(x: Value) -> bool:
    if isinstance(x.op, pw.Pointwise) or x.op.changes_dtype:
        return all(y.site or number_of(y) is not None for y in x.args)
    return _is_plain_image(x) or isinstance(x.op, GroupNormByKernel)


def _as_given(_: Value, x: Value) -> Value:
    if isinstance(x.op, ops.Input | ops.Output):
        return x.changed(op=replace(x.op, axes=ops.Axes.AS_GIVEN))
    if isinstance(x.op, GroupNormByKernel):
        return x.changed(op=replace(x.op, in_planes=True))
    return x


def _changed_in_c(old: Value, x: Value) -> Value:
    if not _is_plain_image(x) or x.width < _FEWEST_CHANNELS:
        return x
    given, cells = _as_given(old, x), x.args[1]
    if isinstance(x.op, ops.Input):
        return ChangeLayout(to_rows=True)(given, cells)
    return given.changed(args=(ChangeLayout(to_rows=False)(x.args[0], cells), cells))


def with_cheap_layouts(program: Program) -> Program:
    """It runs last, since other passes take every value for rows."""
    with_rows = (x for x in program.values if x.site or isinstance(x.op, ops.Output))
    needs_no_rows = all(map(_takes_any_layout, with_rows))
    if needs_no_rows and any(isinstance(x.op, GroupNormByKernel) for x in program.values):
        return transform(program, _as_given)
    return transform(program, _changed_in_c)
