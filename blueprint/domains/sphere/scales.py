"""Between the caller's sampling, the working ones and whole samples."""

from __future__ import annotations

import math
from collections.abc import Sequence

from blueprint.domains.base import Coarsening
from blueprint.domains.layout import Layout, argument, output, required_node_input
from blueprint.domains.sphere import harmonics as sh
from blueprint.frontend.diagnostics import Refusal
from blueprint.ir import build
from blueprint.ir import pointwise as pw
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value
from blueprint.ir.program import Field
from blueprint.ir.reps import Rep
from blueprint.library.table import Call, Count, Table

COARSENINGS = Table()


class SphereLayout(Layout):
    """Node tensors are [B, c, nlat, nlon], projected on the way in and on the way out."""

    def __init__(self, inputs: Sequence[Field], bandwidth: int, rows: str | None) -> None:
        first = required_node_input(inputs)
        axes = 4 if first.count else 3
        attrs = {"name": first.name, "axes": axes, "bandwidth": bandwidth, "rows": rows}
        self.given = Value(sh.GIVEN_SAMPLING, (argument(first.name),), attrs=attrs)
        super().__init__(self.given, first.name)
        self.nodes = sh.sampling(self.given, bandwidth)

    def _projected(self, x: Value, nodes: Value) -> Value:
        return sh.synthesise(sh.analyse(x, self.samples, self.given["bandwidth"]), nodes)

    def read(self, field: Field, rep: Rep, site: Value) -> Value:
        if site is not self.nodes:
            return super().read(field, rep, site)
        if rep.categories:
            raise Refusal(
                "labels at the sample points can't be rotated",
                "pass them one-hot, as scalar(n), or declare the category `per sample`",
            )
        channels = f"{field.count}, " if field.count else ""
        form = f"floats({{0}}, {field.name!r}, ({{1}}.size, {channels}*{{1}}.shape[1:]), like)"
        form = f"{{1}}.pack({form}.{'movedim(1, -1)' if field.count else 'unsqueeze(-1)'})"
        args = (argument(field.name), self.given)
        given = Value(p.INPUT, args, self.given, field.count or 1, rep, {"form": form})
        return self._projected(given, self.nodes)

    def write(self, field: Field, x: Value) -> Value:
        if x.site is not self.nodes:
            return super().write(field, x)
        if x.rep.categories:
            raise Refusal("on a sphere a category is per sample", "use one_hot(...) on it first")
        axis = "movedim(-1, 1).contiguous()" if field.count else "squeeze(-1)"
        return output(field, self._projected(x, self.given), f"{{1}}.unpack({{0}}).{axis}")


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
        peak = build.pool(scores, self.groups, self.coarse, "max")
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
        return sh.synthesise(sh.analyse(x, self.samples, self.coarse["bandwidth"]), self.coarse)

    def flatten(self, call: Call, x: Value, n: int) -> Value:
        raise self._only_mean("flatten")

    def weights(self, scores: Value) -> Value:
        raise self._only_mean("attention")

    def unpool(self, x: Value) -> Value:
        whole = sh.analyse(x, self.samples, None, if_rough=self.fine["bandwidth"])
        return sh.synthesise(whole, self.fine)


@COARSENINGS.add("over")
def bandwidth(call: Call, L: Count) -> Coarsening:
    """With `mean`, drops the degrees from L up."""
    fine = call.nodes
    if fine["bandwidth"] < L:
        raise Refusal(
            f"pooling can't raise the bandwidth from {fine['bandwidth']} to {L}",
            "`unpool` returns to a finer scale",
        )
    return LowPass(fine, sh.sampling(fine.args[0], L), call.domain.layout.samples)
