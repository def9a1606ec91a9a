"""Between the caller's sampling, the working ones and whole samples."""

from __future__ import annotations

import math
from collections.abc import Sequence

from blueprint.domains.base import Coarsening
from blueprint.domains.layout import Layout, argument, required_node_input
from blueprint.domains.sphere import harmonics as sh
from blueprint.frontend.diagnostics import Refusal
from blueprint.ir import build, ops
from blueprint.ir import pointwise as pw
from blueprint.ir.declarations import Field
from blueprint.ir.graph import Tensor, Value
from blueprint.library.table import Call, Count, Table

COARSENINGS = Table()


class SphereLayout(Layout):
    """Node tensors are [B, c, nlat, nlon], projected on the way in and on the way out."""

    def __init__(self, inputs: Sequence[Field], bandwidth: int, rows: str | None) -> None:
        first = required_node_input(inputs)
        axes = 4 if first.count else 3
        self.given = sh.GivenSampling(first.name, axes, bandwidth, rows)(argument(first.name))
        super().__init__(self.given, first.name, ops.Axes.CHANNELS_FIRST)
        self.nodes = sh.Sampling(bandwidth)(self.given)

    def _projected(self, x: Value, nodes: Value) -> Value:
        return sh.synthesise(sh.analyse(x, self.samples, sh.bandwidth_of(self.given)), nodes)

    def read(
        self, field: Field, declared: Tensor, site: Value, within: tuple[int, int] | None = None
    ) -> Value:
        if site is not self.nodes:
            return super().read(field, declared, site, within)
        if declared.categories:
            raise Refusal(
                "labels at the sample points can't be rotated",
                "pass them one-hot, as scalar(n), or declare the category `per sample`",
            )
        return self._projected(super().read(field, declared, self.given), self.nodes)

    def write(self, field: Field, declared: Tensor, x: Value) -> Value:
        if x.site is not self.nodes:
            return super().write(field, declared, x)
        if x.categories:
            raise Refusal("on a sphere a category is per sample", "use one_hot(...) on it first")
        return self.output(field, declared, self._projected(x, self.given))


class WholeSphere(Coarsening):
    """`sum`, `mean` and `std` weigh by area."""

    def pool(self, call: Call, x: Value, how: str) -> Value:
        if how == "std":
            centred = build.sub(x, sh.area_mean(x, self.coarse))
            return build.pointwise(pw.ROOT, sh.area_mean(build.mul(centred, centred), self.coarse))
        if how == "mean":
            return sh.area_mean(x, self.coarse)
        return self._integral(x) if how == "sum" else super().pool(call, x, how)

    def _integral(self, x: Value) -> Value:
        return build.mul(sh.area_mean(x, self.coarse), 4 * math.pi)

    def weights(self, scores: Value) -> Value:
        """A density, whose integral is 1."""
        peak = build.reduce(scores, self.membership, "max")
        heights = build.pointwise(pw.EXP, build.sub(scores, peak))
        return build.div(heights, self._integral(heights))


class LowPass(Coarsening):
    def __init__(self, fine: Value, coarse: Value, samples: Value) -> None:
        super().__init__(fine, fine, coarse)
        self.samples = samples

    def _only_mean(self, what: str) -> Refusal:
        return Refusal(f"`bandwidth` drops degrees, so it takes no {what}", "write `pool: mean`")

    def pool(self, call: Call, x: Value, how: str) -> Value:
        if how != "mean":
            raise self._only_mean(how)
        return sh.synthesise(sh.analyse(x, self.samples, sh.bandwidth_of(self.coarse)), self.coarse)

    def flatten(self, call: Call, x: Value, n: int) -> Value:
        raise self._only_mean("flatten")

    def weights(self, scores: Value) -> Value:
        raise self._only_mean("attention")

    def unpool(self, x: Value) -> Value:
        whole = sh.analyse(x, self.samples, None, if_rough=sh.bandwidth_of(self.fine))
        return sh.synthesise(whole, self.fine)


@COARSENINGS.add("over")
def bandwidth(call: Call, L: Count) -> Coarsening:
    """With `mean`, drops the degrees from L up."""
    fine = call.nodes
    if sh.bandwidth_of(fine) < L:
        raise Refusal(
            f"pooling can't raise the bandwidth from {sh.bandwidth_of(fine)} to {L}",
            "`unpool` returns to a finer scale",
        )
    return LowPass(fine, sh.Sampling(L)(fine.args[0]), call.domain.layout.samples)
