"""Convolutions between regular fields, which group_convolution.c may run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from blueprint.domains.grid import operations as g
from blueprint.ir import build
from blueprint.ir.graph import Op, Tensor, Type, Value
from blueprint.ir.ops.constants import module_of
from blueprint.ir.rewrite import Context, Rule
from blueprint.ir.traits import Reads

_FEWEST_NUMBERS = 32  # in a cell, on either side. The layer itself weighs the cost more closely.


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
