"""Rewrites that find the convolutions in a spec, and do less work before a pool."""

from __future__ import annotations

from dataclasses import replace

from blueprint.domains.grid import primitives as g
from blueprint.ir import build
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value
from blueprint.ir.patterns import is_additive, sent
from blueprint.ir.rewrite import Rule, Shared


def _pools_blocks(value: Value, how: str) -> bool:
    return value.op is p.POOL and value["how"] == how and value.args[1].op is g.BLOCKS


def summed_kernel(value: Value, shared: Shared | None = None) -> Value | None:
    if not is_additive(value):
        return None
    message, edges = value.args
    if message.op is not g.KERNEL:
        return None
    x, module = sent(message.args[0]), message.args[2]
    if x is None:
        return None
    attrs = {"size": edges["size"], "stride": 1, "dilation": 1, "groups": 1}
    total = replace(value, op=g.CONV, args=(x, edges.args[0], module), attrs=attrs)
    return total if value["how"] == "sum" else build.div(total, build.degree(edges))


def _convolution_bias(value: Value, shared: Shared) -> Value | None:
    if value.op is not pw.ADD:
        return None
    conv, bias = value.args
    if conv.op is not g.CONV or len(conv.args) > 3 or shared(conv):
        return None
    fits = bias.op is p.WEIGHT and bias.width == conv.width
    return replace(conv, args=(*conv.args, bias)) if fits else None


def _stride(value: Value, shared: Shared) -> Value | None:
    if not _pools_blocks(value, "first"):
        return None
    conv, blocks = value.args
    if conv.op is not g.CONV or conv["stride"] > 1 or g.is_adaptive(blocks) or shared(conv):
        return None
    return replace(conv, site=value.site, attrs={**conv.attrs, "stride": blocks["k"]})


def _subsample_early(value: Value, shared: Shared) -> Value | None:
    if not _pools_blocks(value, "first"):
        return None
    x, blocks = value.args
    if not x.op.rowwise or x.op.stochastic or shared(x):
        return None
    if any(arg.op.makes or arg.rep.categories for arg in x.args):
        return None
    assert value.site is not None
    args = [build.pool(arg, blocks, value.site, "first") if arg.site else arg for arg in x.args]
    return replace(x, args=tuple(args), site=value.site)


def _relu_late(value: Value, shared: Shared) -> Value | None:
    if not (value.op is g.GROUP_POOL or _pools_blocks(value, "max")):
        return None
    x, *others = value.args
    if x.op is not pw.RELU or shared(x):
        return None
    return build.pointwise(pw.RELU, replace(value, args=(x.args[0], *others)))


RULES = (
    Rule("convolution", "sum(kernel(x_j)) = conv(x)", summed_kernel),
    Rule("convolution bias", "conv(x) + b = conv(x, bias=b)", _convolution_bias),
    Rule("stride", "first(conv(x)) over blocks(k) = conv(x, stride=k)", _stride),
    Rule("subsample early", "first(f(x)) = f(first(x))", _subsample_early),
    Rule("relu late", "max(relu(x)) = relu(max(x))", _relu_late),
)
