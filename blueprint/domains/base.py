"""What a domain tells the checker."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from blueprint.domains.layout import Layout
from blueprint.frontend.diagnostics import Refusal, suggest
from blueprint.ir import build, reps
from blueprint.ir import primitives as p
from blueprint.ir.graph import Value
from blueprint.ir.program import Argument, Claim, Field, Program
from blueprint.ir.reps import Rep
from blueprint.ir.rewrite import Rule
from blueprint.library.table import Call, Table
from blueprint.proofs.findings import Finding
from blueprint.proofs.reasons import common_reason

SPACE_CLAIMS = ("E(n)", "SE(n)", "O(n)", "SO(n)", "T(n)")
SPACE_KINDS = ("scalar", "category", "pseudoscalar", "position", "vector", "pseudovector")

BUILTINS = Table()
NEIGHBORHOODS = Table()


@BUILTINS.add("built-in")
def degree(call: Call) -> Value:
    """How many nodes send to this one in this layer."""
    return build.degree(call.edges())


@BUILTINS.add("built-in")
def index(call: Call) -> Value:
    """The node's number in its sample, from 0."""
    return Value(p.INDEX, (call.nodes,), call.nodes, 1)


@NEIGHBORHOODS.add("neighbors", "all")
def all_nodes(call: Call) -> Value:
    """Every node of the sample."""
    return build.edge_set(p.ALL, call.nodes)


@NEIGHBORHOODS.add("neighbors")
def others(call: Call) -> Value:
    """Every node of the sample but i."""
    return build.edge_set(p.OTHERS, call.nodes)


@dataclass(frozen=True)
class Sizes:
    """The inputs that a model can take, for tools that draw them."""

    nodes: int | None = None  # a sample has exactly this many
    most_nodes: int | None = None  # in a sample; on a grid, along an axis
    multiple: int = 1  # a grid's sizes divide by this
    radius: int = 0  # how many cells of a grid an output can see in each direction


class Coarsening:
    """A step to a coarser node set, as an `over` function returns it.

    `groups` is a runtime `Groups` of the fine nodes, with one group for each coarse node.
    """

    def __init__(self, fine: Value, groups: Value, coarse: Value) -> None:
        self.fine, self.groups, self.coarse = fine, groups, coarse

    def pool(self, call: Call, x: Value, how: str) -> Value:
        return build.pool(x, self.groups, self.coarse, how)

    def flatten(self, call: Call, x: Value, n: int) -> Value:
        attrs = {"n": n, "name": call.domain.layout.first_input}
        return replace(
            build.like(x, p.FLATTEN, self.groups, width=n * x.width), attrs=attrs, site=self.coarse
        )

    def weights(self, scores: Value) -> Value:
        """The softmax of node scores within each group, for `attention`."""
        return build.like(scores, p.GROUP_SOFTMAX, self.groups, rep=build.carrier([scores]))

    def settle(self, pooled: Mapping[str, Value]) -> Mapping[str, Value]:
        """A last look at all the pooled fields together. It may change `coarse`."""
        return pooled

    def carry(self, name: str, labels: Value) -> Value:
        """A `cluster` field on the coarse nodes, so that they can be clustered in turn."""
        raise NotImplementedError

    def coarse_edges(self, edges: Value) -> Value:
        """What a named edge set becomes."""
        raise Refusal("this edge set does not exist at the coarser scale")

    def unpool(self, x: Value) -> Value:
        return build.spread(x, self.groups, self.fine)


class Domain:
    """A subclass's constructor takes the options of the `domain` line, typed as a function's."""

    name: ClassVar[str]
    claim_forms: ClassVar[tuple[str, ...]]  # "(n)" marks a claim that takes a size
    kinds: ClassVar[tuple[str, ...]] = SPACE_KINDS  # of inputs and outputs
    default_neighbors: ClassVar[str] = "all"
    structure: ClassVar[tuple[Argument, ...]] = ()
    builtins: ClassVar[Table] = BUILTINS
    neighborhoods: ClassVar[Table] = NEIGHBORHOODS
    coarsenings: ClassVar[Table] = Table()
    functions: ClassVar[Table] = Table()  # beside or in place of the common ones
    rules: ClassVar[tuple[Rule, ...]] = ()  # rewrites of its own primitives
    native_rules: ClassVar[tuple[Rule, ...]] = ()  # further ones, where C can be compiled

    claims: tuple[Claim, ...] = ()  # set by the checker, from `accept`
    layout: Layout  # set by the checker, from `enter`

    def __str__(self) -> str:
        return self.name

    def accept(self, claim: Claim) -> Sequence[Claim]:
        """The claims that a written one stands for."""
        form = claim.name + "(n)" * (claim.size is not None)
        if form not in self.claim_forms and str(claim) not in self.claim_forms:
            listed = f"a {self.name} takes {', '.join(self.claim_forms)}, or none"
            is_motion = claim.name.lower().startswith(("rot", "refl", "mirr", "eucl"))
            spelling = listed if is_motion else suggest(form, self.claim_forms, listed)
            raise Refusal(f"`{claim}` is not a symmetry of a {self.name}", spelling, "name")
        if claim.tolerance is not None:
            raise Refusal(f"{claim} is exact or false on a {self.name}", "leave out `within`")
        return [claim]

    def claimed(self, name: str) -> Claim | None:
        return next((claim for claim in self.claims if claim.name == name), None)

    @property
    def space_claims(self) -> list[Claim]:
        forms = set(SPACE_CLAIMS) & set(self.claim_forms)
        return [claim for claim in self.claims if f"{claim.name}(n)" in forms]

    @property
    def dimension(self) -> int:
        """Of the space that positions and vectors lie in."""
        return next((claim.size or 3 for claim in self.space_claims), 3)

    def rep(self, kind: str, count: int | None) -> Rep:
        return {
            "scalar": reps.SCALAR,
            "pseudoscalar": reps.PSEUDOSCALAR,
            "category": reps.category(count or 1),
            "cluster": reps.category(-1),
            "position": reps.position(self.dimension),
            "vector": reps.vector(self.dimension),
            "pseudovector": reps.vector(self.dimension, odd=True),
            "tangent": reps.TANGENT,
        }[kind]

    def enter(self, inputs: Sequence[Field]) -> Layout:
        """The finest node set, and how the caller's tensors map on to its rows."""
        raise NotImplementedError

    def whole_sample(self, nodes: Value, samples: Value) -> Coarsening:
        """Pooling over each sample."""
        return Coarsening(nodes, nodes, samples)

    def inherit(self, x: Value, edges: Value) -> Value | None:
        """A field of `edges.args[0]` on `edges`, if this domain's `edges` are a subset of those."""
        return None

    def as_call(self, value: Value, at_any_cost: bool) -> Value | None:
        """A primitive of this domain's that reads a layer's weights, as a call to that layer."""
        return None

    def check_output(self, field: Field, x: Value) -> None:
        """Refuses a value of a type that exists only inside a model."""

    def prove(self, program: Program) -> Iterable[Finding]:
        """Whatever stands between the program and the claims. Near ties are found elsewhere."""
        raise NotImplementedError

    def why(self, value: Value) -> str:
        """For `explain`: why this operation keeps the claims, where that is worth a line."""
        return common_reason(value)

    def sizes(self, program: Program) -> Sizes:
        nodes = most = None
        for value in program.values:
            if value.op is p.FLATTEN and value.args[1] is self.layout.nodes:
                nodes = value["n"]
            if value.op is p.AS_CATEGORY and value.args[0].op is p.INDEX:
                most = min(value["size"], most or value["size"])
        return Sizes(nodes, most)

    def finish(self, program: Program) -> Program:
        """The last step before any back end: choices that need the whole program."""
        return program
