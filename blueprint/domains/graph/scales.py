"""A graph's coarser scales: `over: clusters(c)` and `over: top(score, ratio)`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from fractions import Fraction

from blueprint.domains.base import Coarsening
from blueprint.domains.graph.operations import (
    AmongTop,
    Clusters,
    CoarseEdges,
    CoarseNodes,
    CommonLabel,
    Keep,
    KeptNodes,
    Restore,
)
from blueprint.frontend.diagnostics import Refusal
from blueprint.ir import build, ops
from blueprint.ir.graph import Op, Value, walk
from blueprint.ir.ops.base import numeric, one_column
from blueprint.library.table import Call, Number, Table
from blueprint.proofs.findings import Break, Finding

COARSENINGS = Table()
REASONS: dict[type[Op], str] = {
    Clusters: "nodes pool by their labels, not by their numbers",
    AmongTop: "nodes are kept by an invariant score, and a tie is never broken by their numbers",
    CoarseEdges: "coarse nodes are joined where the finer ones were",
    Restore: "kept nodes return to their own places, and dropped nodes get 0",
}

_FINEST_RATIO = 10**9


class _GraphCoarsening(Coarsening):
    def __init__(self, fine: Value, partition: Value) -> None:
        super().__init__(fine, partition, CoarseNodes()(partition))

    def coarse_edges(self, edges: Value) -> Value:
        return CoarseEdges()(self.coarse, self.partition, edges)


class _ByCluster(_GraphCoarsening):
    def carry(self, name: str, labels: Value) -> Value:
        return CommonLabel(name)(labels, self.partition, self.coarse)


class _ByScore(_GraphCoarsening):
    """Each kept node is a group of one."""

    def __init__(self, call: Call, score: Value, ratio: Fraction) -> None:
        is_kept = AmongTop(ratio.as_integer_ratio())(score, call.nodes)
        super().__init__(call.nodes, KeptNodes()(call.nodes, is_kept))
        self.call, self.score = call, score

    def _keep(self, x: Value) -> Value:
        return Keep()(x, self.partition, self.coarse)

    def carry(self, name: str, labels: Value) -> Value:
        return self._keep(labels)

    def pool(self, call: Call, x: Value, how: str) -> Value:
        if how != "std":
            return self._keep(x)
        zeros = ops.Zeros(x.width, x.rep.plain)()
        return build.to_site(zeros, self.coarse)

    def flatten(self, call: Call, x: Value, n: int) -> Value:
        if n != 1:
            raise Refusal(f"flatten({n}) needs {n} nodes, and top keeps each on its own", "use sum")
        return self._keep(x)

    def weights(self, scores: Value) -> Value:
        return build.to_site(build.literal(1), self.fine)

    def settle(self, pooled: Mapping[str, Value]) -> Mapping[str, Value]:
        untrained = set(walk([self.score], _is_choice)) - set(walk(pooled.values(), _is_choice))
        if any(isinstance(x.op, ops.Submodule) for x in untrained):
            self.call.warn(
                "choosing nodes gives the score's weights no gradient",
                "name the score s in an earlier layer, and pool h * tanh(s)",
            )
        return pooled

    def unpool(self, x: Value) -> Value:
        return Restore()(x, self.partition, self.fine)


def _is_choice(x: Value) -> bool:
    return isinstance(x.op, AmongTop)


def _per_node(call: Call, x: Value) -> Value:
    if x.place == "edge":
        raise Refusal(
            f"{call.name} takes a value on nodes, and this one is per edge",
            "aggregate it on to the nodes first, as in sum(weight)",
        )
    return build.to_site(x, call.nodes)


@COARSENINGS.add("over")
def clusters(call: Call, c: Value) -> Coarsening:
    """One node for each label in a sample. Two are joined, once, if any members were."""
    if not c.categories:
        raise Refusal(
            f"clusters takes labels, and this is {c.tensor}",
            "declare an input as `cluster`, and name it here",
        )
    return _ByCluster(call.nodes, Clusters()(call.nodes, _per_node(call, one_column(c))))


@COARSENINGS.add("over")
def top(call: Call, score: Value, ratio: Number) -> Coarsening:
    """The best `ratio` of a sample, rounded up, with all ties, and the edges among those."""
    if numeric(score).width != 1 or score.rep.has_components:
        fix = "norm(...)" if score.rep.has_components else "linear(..., 1)"
        raise Refusal(
            f"top ranks nodes by one number each, and this is {score.tensor}",
            f"reduce it with {fix}",
        )
    if not 0 < ratio <= 1:
        raise Refusal(f"the share of nodes to keep is above 0 and at most 1, but this is {ratio}")
    # In floats, a tenth of 30 nodes would round up to 4.
    exact = max(Fraction(ratio).limit_denominator(_FINEST_RATIO), Fraction(1, _FINEST_RATIO))
    return _ByScore(call, _per_node(call, score), exact)


def explain_dropped_nodes(findings: Iterable[Finding]) -> Iterable[Finding]:
    """The findings, with the particular reason why a position can't be unpooled after `top`."""
    for found in findings:
        if isinstance(found, Break) and isinstance(found.value.op, Restore):
            yield replace(
                found,
                reason="puts the nodes that top dropped at the origin, which doesn't move",
                help="unpool a difference of positions instead, and add that to the position",
            )
        else:
            yield found
