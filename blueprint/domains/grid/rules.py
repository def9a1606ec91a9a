"""Rewrites that find the convolutions in a spec, and do less work before a pool."""

from __future__ import annotations

from dataclasses import replace

from blueprint.domains.grid import operations as g
from blueprint.groups.representations import SCALAR
from blueprint.ir import build, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.graph import Value
from blueprint.ir.patterns import aggregator, is_additive, sent
from blueprint.ir.rewrite import Context, Rule


def _pools_blocks(value: Value, how: str) -> Value | None:
    return g.blocks_of(value) if aggregator(value) == how else None


def summed_kernel(value: Value) -> Value | None:
    """The convolution that adds up these messages, if the value aggregates `kernel(x_j)`."""
    if not is_additive(value):
        return None
    message, window = value.args
    if not isinstance(message.op, g.Kernel) or (x := sent(message.args[0])) is None:
        return None
    assert isinstance(window.op, g.Window)
    cells = window.relation.target
    op = g.Conv(message.width, message.rep, message.op.is_shared, window.op.size)
    return op(x, cells, message.args[2], cells)


def as_aggregate(total: Value, aggregate: Value) -> Value:
    if aggregator(aggregate) == "sum":
        return total
    return build.div(total, ops.Degree()(aggregate.args[1]))


def _convolution(value: Value, context: Context) -> Value | None:
    conv = summed_kernel(value)
    if conv is None or value.args[0].op.calls:
        return None
    return as_aggregate(conv, value)


def _open_conv(x: Value, context: Context) -> g.Conv | None:
    """The operation, if x is a convolution that can take in what reads it."""
    if isinstance(x.op, g.Conv) and not x.op.calls and not context.is_shared(x):
        return x.op
    return None


def _convolution_bias(value: Value, context: Context) -> Value | None:
    if value.op is not pw.ADD:
        return None
    conv, bias = value.args
    # Any other type's own bias is no number for each channel.
    if conv.rep is not SCALAR and conv.rep.plain_name != "regular":
        return None
    fits = isinstance(bias.op, ops.Weight) and bias.width == conv.width and len(conv.args) == 4
    return conv.changed(args=(*conv.args, bias)) if fits and _open_conv(conv, context) else None


def _stride(value: Value, context: Context) -> Value | None:
    blocks = _pools_blocks(value, "first")
    if blocks is None or g.is_adaptive(blocks):
        return None
    conv = value.args[0]
    op = _open_conv(conv, context)
    if op is None or op.stride > 1:
        return None
    args = (*conv.args[:3], value.site, *conv.args[4:])
    return conv.changed(op=replace(op, stride=g.side_of(blocks)), args=args)


def _subsample_early(value: Value, context: Context) -> Value | None:
    if not _pools_blocks(value, "first"):
        return None
    x, relation = value.args
    if not x.op.rowwise or x.op.stochastic or context.is_shared(x):
        return None
    if any(arg.is_structure or arg.categories for arg in x.args):
        return None
    return x.changed(args=tuple(value.op(arg, relation) if arg.site else arg for arg in x.args))


def _relu_late(value: Value, context: Context) -> Value | None:
    if not (isinstance(value.op, ops.ComponentMax) or _pools_blocks(value, "max")):
        return None
    x, *others = value.args
    if x.op is not pw.RELU or context.is_shared(x):
        return None
    return pw.RELU(value.op(x.args[0], *others))


RULES = (
    Rule("convolution", "sum(kernel(x_j)) = conv(x)", _convolution),
    Rule("convolution bias", "conv(x) + b = conv(x, bias=b)", _convolution_bias),
    Rule("stride", "first(conv(x)) over blocks(k) = conv(x, stride=k)", _stride),
    Rule("subsample early", "first(f(x)) = f(first(x))", _subsample_early),
    Rule("relu late", "max(relu(x)) = relu(max(x))", _relu_late),
)
