"""A `group_norm` of scalars, found again in its formula, which group_norm.c may run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Op, Type, Value
from blueprint.ir.ops.constants import number_of
from blueprint.ir.rewrite import Context, Rule
from blueprint.ir.traits import Reads

_WIDEST = 4096  # a few rows of sums lie on the stack


@dataclass(frozen=True)
class GroupNormByKernel(Op):
    """(value, its nodes, the submodule that scales and shifts)"""

    groups: int
    eps: float
    in_planes: bool = False  # its value lies as the caller's images do, with the channels first
    reads = Reads.ORDER
    calls = True

    def result_type(self, args: Sequence[Value]) -> Type:
        return args[0].tensor


def _inside(x: Value | None, kind: type[Op]) -> Value | None:
    return x.args[0] if x and isinstance(x.op, kind) else None


def _averaged(x: Value | None) -> tuple[Value, int] | None:
    """y and n, if x is the mean of y over each sample and each of n groups of channels."""
    if x is None:
        return None
    means = _inside(x, ops.RepeatChannels) or x
    size, sums = x.width // means.width, means
    if means.op is pw.DIV and number_of(means.args[1]) == size:
        sums = means.args[0]
    elif size > 1:
        return None
    pooled = _inside(sums, ops.SumBlocks) or sums
    if pooled.op != ops.Reduce("mean") or pooled.place != "sample" or pooled.width != x.width:
        return None
    return pooled.args[0], means.width


def _by_kernel(value: Value, context: Context) -> Value | None:
    scaled = _inside(value, ops.ScaleAndShift)
    if not scaled or scaled.op is not pw.MUL or scaled.place != "node" or context.is_shared(scaled):
        return None
    centred, factor = scaled.args[0], _inside(scaled.args[1], ops.Gather)
    if centred.op is not pw.SUB or not factor or factor.op is not pw.INV_SQRT:
        return None
    x, total = centred.args[0], factor.args[0]
    if total.op is not pw.ADD or (eps := number_of(total.args[1])) is None:
        return None
    mean, variance = _averaged(_inside(centred.args[1], ops.Gather)), _averaged(total.args[0])
    if not mean or not variance or mean != (x, variance[1]):
        return None
    is_square = variance[0].op is pw.MUL and variance[0].args == (centred, centred)
    if not is_square or x.rep.has_components or x.width > _WIDEST or not x.site:
        return None
    return GroupNormByKernel(mean[1], eps)(x, x.site, value.args[1])


NORM_RULES = (Rule("recognise", "a group norm is one loop over each sample", _by_kernel),)
