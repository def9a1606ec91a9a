"""The forms that learned layers take on the sphere."""

from __future__ import annotations

from blueprint.domains.sphere import harmonics as sh
from blueprint.frontend.diagnostics import Refusal
from blueprint.ir import build, ops
from blueprint.ir.declarations import Module
from blueprint.ir.graph import Value
from blueprint.ir.ops.base import numeric
from blueprint.library import learned, norms
from blueprint.library.channels import require_divisible
from blueprint.library.table import Call, Count, Flag, Number, Table

FUNCTIONS = Table()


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
) -> Value:
    """One matrix for each degree below the bandwidth, plus a bias. Higher degrees are dropped."""
    if (size, dilation) != (3, 1):
        raise Refusal("a filter on the sphere covers all of it", "leave out `size` and `dilation`")
    require_divisible(numeric(x).width, groups, "groups")
    require_divisible(n, groups, "groups")
    learned.warn_of_split_groups(call, x, groups)
    bandwidth, samples = sh.bandwidth_of(call.nodes), call.domain.layout.samples
    call.note(f"holds one matrix for each of {bandwidth} degrees")
    size = n * bandwidth * x.width // groups + (n if bias else 0)
    keywords = (("bandwidth", bandwidth), *learned.layer_keywords(groups, bias))
    module = call.module(Module("SphereConv", (x.width, n), size, keywords))
    coefficients = sh.analyse(build.to_site(x, call.nodes), samples, bandwidth)
    mixed = sh.MixDegrees(n, bandwidth)(coefficients, module)
    return sh.synthesise(mixed, call.nodes)


@FUNCTIONS.add("learned")
def batch_norm(call: Call, x: Value) -> Value:
    """`nn.BatchNorm1d`, with statistics that weigh by area."""
    if x.place == "sample":
        return norms.batch_norm(call, x)
    call.note("weighs its statistics by area")
    module = call.module(Module("SphereBatchNorm", (numeric(x).width,), 2 * x.width))
    return sh.AreaBatchNorm()(build.to_site(x, call.nodes), module, call.nodes)


@FUNCTIONS.add("learned")
def layer_norm(call: Call, x: Value, *, eps: Number = norms.EPSILON) -> Value:
    """Under an exact SO(3), over the channels and the whole sphere. Otherwise `nn.LayerNorm`."""
    claim = call.claimed("SO")
    if claim is None or claim.tolerance is not None:
        return norms.layer_norm(call, x, eps=eps)
    module = norms.scalar_norm(call, "SphereLayerNorm", numeric(x).width, eps)
    if x.place != "node":
        return ops.LayerNorm()(x, module)
    call.note("takes its statistics over the whole sphere, to stay a polynomial")

    def overall_mean(y: Value) -> Value:
        pooled = sh.area_mean(y, call.domain.layout.samples)
        return build.div(build.sum_blocks(pooled, 1), y.width)

    mean = overall_mean(x)
    centred = build.sub(x, mean)
    variance = overall_mean(build.mul(centred, centred))
    assert x.site is not None
    return sh.AreaLayerNorm()(x, module, mean, variance, x.site)


@FUNCTIONS.add("random")
def dropout(call: Call, x: Value, p: Number = 0.5) -> Value:
    """In training, zeroes each channel with probability p, over the whole sphere at once."""
    if x.place != "node":
        return learned.dropped(x, p)
    call.note("drops a channel over the whole sphere at once")
    ones = build.to_site(build.tile(build.literal(1), x.width), call.domain.layout.samples)
    return build.mul(x, learned.dropped(ones, p))
