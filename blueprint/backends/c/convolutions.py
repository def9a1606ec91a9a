"""The convolutions that convolution.c may run: in a group's Fourier basis, or in Winograd's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import cast

from blueprint.domains.grid import operations as g
from blueprint.ir import build
from blueprint.ir.account import Firing
from blueprint.ir.graph import Op, Tensor, Type, Value
from blueprint.ir.ops.constants import module_of
from blueprint.ir.program import Program
from blueprint.ir.rewrite import Context, Rule, transform
from blueprint.ir.traits import Reads

_FEWEST_NUMBERS = 32  # in a cell, on either side. The layer itself weighs the cost more closely.
_FEWEST_FOR_WINOGRAD = 16


@dataclass(frozen=True)
class FourierConv(Op):
    """(value, its cells, submodule), with the layer's own bias."""

    outputs: int
    dilation: int
    reads = Reads.WINDOW
    calls = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return Tensor(args[1], self.outputs, args[0].rep)


def _in_fourier_basis(value: Value, context: Context) -> Value | None:
    op = value.op
    if not isinstance(op, g.Conv) or op.stride > 1 or op.groups > 1:
        return None
    x, cells, layer, _, *bias = value.args
    has_motions = any(own.name.startswith("motion") for own in x.rep.generators)
    if x.rep != value.rep or x.rep.plain_name != "regular" or not has_motions:
        return None
    if min(x.width, value.width) * x.rep.size < _FEWEST_NUMBERS:
        return None
    result = FourierConv(value.width, op.dilation)(x, cells, layer)
    return build.add(result, bias[0]) if bias and not module_of(layer).has_bias else result


_ALGEBRA = "a convolution of regular fields runs in the group's Fourier basis, if that is faster"
CONVOLUTION_RULES = (Rule("recognise", _ALGEBRA, _in_fourier_basis),)


class CellsWithWinograd(g.Cells):
    """These cells, and the coarser ones, run each convolution by winograd.c if that is faster."""


def _suits_winograd(value: Value) -> bool:
    if isinstance(op := value.op, g.Conv):
        if op.stride > 1 or op.groups > 1:
            return False
        size, widths = op.size, [x.width * x.rep.size for x in (value.args[0], value)]
    elif isinstance(op, g.NormedConv | g.UnpooledConv):
        layer = value.args[2 if isinstance(op, g.NormedConv) else 0]
        *widths, size = cast(tuple[int, ...], module_of(layer).arguments)
    else:
        return False
    assert value.site is not None
    boundaries = g.boundaries_of(value.site)
    fits = size % 3 == 0 and len(boundaries) > 1 and "reflect" not in boundaries
    return fits and min(widths) >= _FEWEST_FOR_WINOGRAD


def with_winograd(program: Program) -> tuple[Program, list[Firing]]:
    algebra = "a convolution runs by Winograd's minimal filtering, if that is faster"
    firings = [Firing("recognise", algebra, x.origin) for x in program.values if _suits_winograd(x)]

    def changed(_: Value, x: Value) -> Value:
        return x.changed(op=CellsWithWinograd(*astuple(x.op))) if isinstance(x.op, g.Cells) else x

    return transform(program, changed) if firings else program, firings
