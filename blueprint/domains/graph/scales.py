"""A graph's coarser scales: `over: clusters(c)` and `over: top(score, ratio)`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from fractions import Fraction

from blueprint.domains.base import Coarsening
from blueprint.frontend.diagnostics import Refusal
from blueprint.ir import build, reps
from blueprint.ir import primitives as p
from blueprint.ir.graph import Primitive, Value, walk
from blueprint.library.table import Call, Number, Table
from blueprint.proofs.findings import Break, Finding

CLUSTERS = Primitive("clusters", "Clusters({0}, {1})")
COMMON_LABEL = Primitive("common_label", "{1}.common_label({0}, {name!r})", copies=True)

# The choice is a value of its own, so that the proofs hold the score to the claims.
AMONG_TOP = Primitive("among_top", "among_top({0}, {1}, {ratio})", ties="at the cut of top")
KEPT = Primitive("kept", "KeptNodes({0}, {1})")
KEEP = Primitive("keep", "{1}.keep({0})", linear=True, copies=True)
RESTORE = Primitive("restore", "{1}.restore({0})", linear=True)  # no copy: it adds zeros

COARSE_NODES = Primitive("coarse_nodes", "{0}.coarse", makes="node")
COARSE_EDGES = Primitive("coarse_edges", "{1}.coarse_edges({2})", makes="edge")

COARSENINGS = Table()
REASONS = {
    CLUSTERS: "nodes pool by their labels, not by their numbers",
    AMONG_TOP: "nodes are kept by an invariant score, and a tie is never broken by their numbers",
    COARSE_EDGES: "coarse nodes are joined where the finer ones were",
    RESTORE: "kept nodes return to their own places, and dropped nodes get 0",
}

_FINEST_RATIO = 10**9


class _GraphCoarsening(Coarsening):
    def __init__(self, fine: Value, groups: Value) -> None:
        super().__init__(fine, groups, Value(COARSE_NODES, (groups,)))

    def coarse_edges(self, edges: Value) -> Value:
        return build.edge_set(COARSE_EDGES, self.coarse, self.groups, edges)


class _ByCluster(_GraphCoarsening):
    def carry(self, name: str, labels: Value) -> Value:
        args = (labels, self.groups)
        return Value(COMMON_LABEL, args, self.coarse, 1, labels.rep, {"name": name})


class _ByScore(_GraphCoarsening):
    """Each kept node is a group of one."""

    def __init__(self, call: Call, score: Value, ratio: Fraction) -> None:
        nodes, attrs = call.nodes, {"ratio": ratio.as_integer_ratio()}
        is_kept = Value(AMONG_TOP, (score, nodes), nodes, 1, reps.category(2), attrs)
        super().__init__(nodes, Value(KEPT, (nodes, is_kept)))
        self.call, self.score = call, score

    def _keep(self, x: Value) -> Value:
        return Value(KEEP, (x, self.groups), self.coarse, x.width, x.rep)

    def carry(self, name: str, labels: Value) -> Value:
        return self._keep(labels)

    def pool(self, call: Call, x: Value, how: str) -> Value:
        if how != "std":
            return self._keep(x)
        zeros = Value(p.ZEROS, width=x.width, rep=replace(x.rep, odd=False, affine=False))
        return build.to_site(zeros, self.coarse)

    def flatten(self, call: Call, x: Value, n: int) -> Value:
        if n != 1:
            raise Refusal(f"flatten({n}) needs {n} nodes, and top keeps each on its own", "use sum")
        return self._keep(x)

    def weights(self, scores: Value) -> Value:
        return build.to_site(build.literal(1), self.fine)

    def settle(self, pooled: Mapping[str, Value]) -> Mapping[str, Value]:
        trained = set(walk(pooled.values(), _is_choice))
        if any(x.op is p.MODULE and x not in trained for x in walk([self.score], _is_choice)):
            self.call.warn(
                "choosing nodes gives the score's weights no gradient",
                "name the score s in an earlier layer, and pool h * tanh(s)",
            )
        return pooled

    def unpool(self, x: Value) -> Value:
        return Value(RESTORE, (x, self.groups), self.fine, x.width, x.rep)


def _is_choice(x: Value) -> bool:
    return x.op is AMONG_TOP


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
    if not c.rep.categories:
        raise Refusal(
            f"clusters takes labels, and this is {c.type_name}",
            "declare an input as `cluster`, and name it here",
        )
    return _ByCluster(call.nodes, Value(CLUSTERS, (call.nodes, _per_node(call, c))))


@COARSENINGS.add("over")
def top(call: Call, score: Value, ratio: Number) -> Coarsening:
    """The best `ratio` of a sample, rounded up, with all ties, and the edges among those."""
    if build.numeric(score).width != 1 or score.rep.has_components:
        fix = "norm(...)" if score.rep.has_components else "linear(..., 1)"
        raise Refusal(
            f"top ranks nodes by one number each, and this is {score.type_name}",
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
        if isinstance(found, Break) and found.value.op is RESTORE:
            yield replace(
                found,
                reason="puts the nodes that top dropped at the origin, which doesn't move",
                help="unpool a difference of positions instead, and add that to the position",
            )
        else:
            yield found
