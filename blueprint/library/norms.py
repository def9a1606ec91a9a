"""Normalisation. What turns or changes sign is scaled by its length, and never shifted."""

from __future__ import annotations

from functools import partial

from blueprint.frontend.diagnostics import Refusal
from blueprint.groups.representations import SCALAR
from blueprint.ir import build, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.declarations import Module
from blueprint.ir.graph import Value
from blueprint.ir.ops.base import numeric
from blueprint.library.channels import require_divisible
from blueprint.library.learned import constants
from blueprint.library.parts import part_by_part
from blueprint.library.table import FUNCTIONS, Call, Count, Number

EPSILON = 1e-5


def _positive(eps: float) -> float:
    if eps <= 0:
        raise Refusal(f"eps must be above 0, but is {eps}")
    return eps


def scalar_norm(call: Call, name: str, width: int, eps: float) -> Value:
    keywords = () if _positive(eps) == EPSILON else (("eps", eps),)
    return call.module(Module(name, (width,), 2 * width, keywords))


@FUNCTIONS.add("learned")
def layer_norm(call: Call, x: Value, *, eps: Number = EPSILON) -> Value:
    """`nn.LayerNorm`. On vectors, divides by the root mean square length, with no shift."""
    if x.op.bundles:
        return part_by_part(call, x, partial(layer_norm, eps=eps))
    if numeric(x).rep.permutes:
        if x.width == 1:
            call.warn("layer_norm of one channel is a constant", "it normalises across channels")
        return ops.LayerNorm()(x, scalar_norm(call, "nn.LayerNorm", x.width, eps))
    call.note(f"scales {x.tensor} by its root mean square length, with no shift")
    gain = constants(call, x.width, start=1)
    mean_square = build.div(build.sum_blocks(build.squared_length(x), 1), x.width)
    length = build.pointwise(pw.ROOT, build.add(mean_square, _positive(eps)))
    return build.mul(x, build.div(gain, length))


@FUNCTIONS.add("learned")
def batch_norm(call: Call, x: Value) -> Value:
    """`nn.BatchNorm1d` over real rows. On vectors, divides by each channel's typical length."""
    if x.op.bundles:
        return part_by_part(call, x, batch_norm)
    x = build.to_site(numeric(x), x.site or call.nodes)
    is_causal = call.claimed("causal") is not None
    if is_causal and x.place != "sample":
        call.note("takes its causal form: in training, its statistics are of the steps so far")
    if x.rep.permutes:
        if is_causal:
            module = scalar_norm(call, "CausalBatchNorm", x.width, EPSILON)
            return ops.BatchNorm("CausalBatchNorm")(x, module)
        if x.rep.has_components:
            call.note("shares its statistics and affine terms across the group")
        return ops.BatchNorm()(x, scalar_norm(call, "BatchNorm", x.width, EPSILON))
    call.note(f"scales each channel of {x.tensor} by its typical length, with no shift")
    module = call.module(Module("LengthNorm", (x.width,), x.width))
    return build.mul(x, ops.BatchNorm("LengthNorm")(build.squared_length(x), module))


@FUNCTIONS.add("learned")
def rms_norm(call: Call, x: Value, *, eps: Number | None = None) -> Value:
    """`nn.RMSNorm`. On vectors it is `layer_norm`."""
    if x.op.bundles:
        return part_by_part(call, x, partial(rms_norm, eps=eps))
    if not numeric(x).rep.permutes:
        return layer_norm(call, x, eps=EPSILON if eps is None else eps)
    keywords = () if eps is None else (("eps", _positive(eps)),)
    return ops.RmsNorm()(x, call.module(Module("nn.RMSNorm", (x.width,), x.width, keywords)))


def _sample_mean(call: Call, x: Value) -> Value:
    """Over the sample's nodes and a regular field's components."""
    if x.rep.has_components:
        shares = tuple(((n, 0), 1) for n in range(x.rep.size))
        x = build.div(ops.Contract(shares, SCALAR)(x), x.rep.size)
    if x.site is None or x.place == "sample":
        return x
    return call.domain.pooling(x.site).pool(call, x, "mean")


@FUNCTIONS.add("learned")
def group_norm(call: Call, x: Value, groups: Count, *, eps: Number = EPSILON) -> Value:
    """`nn.GroupNorm`, with its statistics over each sample. On vectors it only scales."""
    if x.op.bundles:
        return part_by_part(call, x, partial(group_norm, groups=groups, eps=eps))
    require_divisible(numeric(x).width, groups, "groups")
    if x.place == "edge":
        raise Refusal(
            "group_norm takes a value on nodes, and this one is per edge", "use layer_norm"
        )
    size, is_shifted = x.width // groups, x.rep.permutes

    def group_mean(y: Value) -> Value:
        return build.repeat(build.div(build.sum_blocks(_sample_mean(call, y), groups), size), size)

    centred = build.sub(x, group_mean(x)) if is_shifted else x
    variance = group_mean(build.mul(centred, centred) if is_shifted else build.squared_length(x))
    scaled = build.mul(centred, build.pointwise(pw.INV_SQRT, build.add(variance, _positive(eps))))
    if is_shifted:
        module = call.module(Module("ScaleAndShift", (x.width,), 2 * x.width))
        return ops.ScaleAndShift()(scaled, module)
    call.note(f"scales {x.tensor} by its root mean square length, with no shift")
    return build.mul(scaled, constants(call, x.width, start=1))
