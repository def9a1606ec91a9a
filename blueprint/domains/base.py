"""What a domain tells the checker."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import ClassVar

from blueprint import limits
from blueprint.domains.layout import CELL_ARGUMENTS, Layout, further_arguments
from blueprint.frontend.diagnostics import Refusal, suggest
from blueprint.groups.finite import (
    LARGEST_ORDER,
    DeclaredGroup,
    FiniteGroup,
    TooManyElements,
    generated,
    types_of,
)
from blueprint.groups.irreps import irrep
from blueprint.groups.orthogonal import (
    FOUR_VECTOR,
    FRAME_TURNS,
    MIRRORS,
    PSEUDOSCALAR,
    TANGENT,
)
from blueprint.groups.representations import SCALAR, Generator, Rep, generators_of
from blueprint.ir import build, ops
from blueprint.ir.bundles import Bundle, sum_of_types
from blueprint.ir.cells import close_loops
from blueprint.ir.declarations import Argument, Claim, Field, SetDeclaration, SetKind
from blueprint.ir.graph import Tensor, Value
from blueprint.ir.patterns import partition_of
from blueprint.ir.program import Program
from blueprint.ir.rewrite import Rule
from blueprint.library.geometry import square_of
from blueprint.library.relations import RELATIONS
from blueprint.library.table import Call, Table
from blueprint.proofs.equivariance import prove_equivariance
from blueprint.proofs.findings import Finding
from blueprint.proofs.order import conditions_on_modules, prove_permutation, refuse_undeclared
from blueprint.proofs.reasons import common_reason
from blueprint.proofs.space import (
    LORENTZ,
    MIRRORING,
    ROTATING,
    conditions_on_centres,
    space_generators,
)

SPACE_CLAIMS = ("E(n)", "SE(n)", "O(n)", "SO(n)", "T(n)")
SPACE_KINDS = (
    *("scalar", "category", "pseudoscalar", "position", "vector", "pseudovector"),
    *("irrep", "irreps", "matrix"),
)
ALL_KINDS = (*SPACE_KINDS, "tangent", "regular", "edges", "cluster", "bundle")  # on any domain
# Claims that functions and proofs look for on every domain.
_COMMON_CLAIMS = ("none", "permutation", "causal", "time_warp", "lattice")

BUILTINS = Table()
NEIGHBORHOODS = Table(RELATIONS)


@BUILTINS.add("built-in")
def degree(call: Call) -> Value:
    """How many nodes send to this one in this layer."""
    return ops.Degree()(call.edges())


@BUILTINS.add("built-in")
def index(call: Call) -> Value:
    """The node's number in its sample, from 0."""
    return ops.Index()(call.nodes)


@dataclass(frozen=True)
class Sizes:
    """The inputs that a model can take, for tools that draw them."""

    nodes: int | None = None  # a sample has exactly this many
    most_nodes: int | None = None  # in a sample; on a grid, along an axis
    multiple: int = 1  # a grid's sizes divide by this
    radius: int = 0  # how many cells of a grid an output can see in each direction
    extent: tuple[int, ...] | None = None  # a grid's, if it is fixed


def _is_own_index(x: Value) -> bool:
    while isinstance(x.op, ops.Gather):
        x = x.args[0]
    return isinstance(x.op, ops.Index) and x.args[0].node_set.kind == "own"


class Coarsening:
    """A step to a coarser node set, as an `over` function returns it.

    `partition` puts each fine node with one coarse node.
    """

    def __init__(self, fine: Value, partition: Value, coarse: Value) -> None:
        self.fine, self.partition, self.coarse = fine, partition, coarse

    @property
    def membership(self) -> Value:
        return ops.Membership()(self.partition, self.fine, self.coarse)

    def pool(self, call: Call, x: Value, how: str) -> Value:
        return build.reduce(x, self.membership, how)

    def flatten(self, call: Call, x: Value, n: int) -> Value:
        return build.within_limit(
            ops.Flatten(n, call.domain.layout.first_input)(x, self.membership)
        )

    def weights(self, scores: Value) -> Value:
        """The softmax of node scores within each group, for `attention`."""
        return ops.GroupSoftmax()(scores, self.membership)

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
        return build.gather(x, self.membership, "i")


class Domain:
    """A subclass's constructor takes the options of the `domain` line, typed as a function's."""

    name: ClassVar[str]
    claim_forms: ClassVar[tuple[str, ...]]  # "(n)" marks a claim that takes a size
    approximate_forms: ClassVar[tuple[str, ...]] = ()  # further claims, as a message lists them
    kinds: ClassVar[tuple[str, ...]] = SPACE_KINDS  # of inputs and outputs
    default_neighbors: ClassVar[str] = "all"
    structure: ClassVar[tuple[Argument, ...]] = ()
    builtins: ClassVar[Table] = BUILTINS
    neighborhoods: Table = NEIGHBORHOODS
    coarsenings: ClassVar[Table] = Table()
    functions: Table = Table()  # beside or in place of the common ones
    rules: ClassVar[tuple[Rule, ...]] = ()  # rewrites of its own operations
    refinements: ClassVar[Table] = Table()  # ways to unpool, other than by copying

    # Set by the checker. Each group acts on the values alone, is a claim, and brings its types.
    groups: Mapping[str, DeclaredGroup] = {}
    finite_group: FiniteGroup | None = None  # set by the checker, from `claimed_group`
    sets: Mapping[str, SetDeclaration] = {}  # set by the checker, from `nodes`
    claims: tuple[Claim, ...] = ()  # set by the checker, from `accept`
    layout: Layout  # set by the checker, from `enter`

    def __str__(self) -> str:
        return self.name

    @property
    def own_claims(self) -> list[Claim]:
        """Those that `prove_own` is about."""
        return [x for x in self.claims if x.name != "permutation" and x.name not in self.groups]

    def accept(self, claim: Claim) -> Sequence[Claim]:
        """The claims that a written one stands for."""
        form = claim.name if claim.size is None else f"{claim.name}(n)"
        known = (*self.claim_forms, *self.groups)
        if self.renumbered and "permutation" not in known:
            known += ("permutation",)
        if form not in known and str(claim) not in known:
            forms = ", ".join((*known, *self.approximate_forms))
            listed = f"a {self.name} takes {forms}, a group from `groups`, or none"
            is_motion = claim.name.lower().startswith(("rot", "refl", "mirr", "eucl", "icos"))
            spelling = listed if is_motion else suggest(form, known, listed)
            raise Refusal(f"`{claim}` is not a symmetry of a {self.name}", spelling, "name")
        if claim.tolerance is not None:
            raise Refusal(f"{claim} is exact or false on a {self.name}", "leave out `within`")
        if form in SPACE_CLAIMS and (claim.size or 0) > limits.DIMENSION:
            raise Refusal(f"space may have {limits.DIMENSION:,} dimensions", kind="limit")
        return [claim]

    @property
    def renumbered(self) -> set[SetKind]:
        """The kinds of this model's node sets that `permutation` renumbers."""
        kinds: set[SetKind] = {x.kind for x in self.sets.values() if x.kind in ("graph", "set")}
        return kinds | {"own"} if "permutation" in self.claim_forms else kinds

    def claimed(self, name: str) -> Claim | None:
        return next((claim for claim in self.claims if claim.name == name), None)

    @property
    def space_claims(self) -> list[Claim]:
        forms = {*SPACE_CLAIMS, *LORENTZ} & set(self.claim_forms)
        return [claim for claim in self.claims if {claim.name, f"{claim.name}(n)"} & forms]

    @property
    def is_spacetime(self) -> bool:
        return any(claim.name in LORENTZ for claim in self.claims)

    def check_space(self) -> None:
        """Refuses claims that can't speak of one space."""
        sizes = {claim.size or 4 for claim in self.space_claims}
        if len(sizes) > 1:
            raise Refusal("the space groups differ in their number of dimensions")
        if self.is_spacetime and any(x.name in ROTATING for x in self.space_claims if x.size):
            advice = "for translations of spacetime, add T(4)"
            raise Refusal("a vector lies in space or in spacetime, not in both", advice)
        if self.claimed("lattice") and sizes - {3}:
            raise Refusal("a lattice lies in 3 dimensions", "for a slab or a wire, pass `pbc`")

    @property
    def all_structure(self) -> list[Argument]:
        """The domain's own arguments, and then those of its further sets."""
        return [*self.structure, *(y for x in self.sets.values() for y in further_arguments(x))]

    @property
    def last_arguments(self) -> tuple[Argument, ...]:
        """Those that a claim adds to `forward`."""
        return CELL_ARGUMENTS if self.claimed("lattice") else ()

    @property
    def dimension(self) -> int:
        """Of the space that positions and vectors lie in."""
        return next((claim.size or 4 for claim in self.space_claims), 3)

    @property
    def bundle(self) -> Bundle:
        return Bundle(has_parity=any(x.name in MIRRORING for x in self.space_claims))

    @property
    def pseudoscalar(self) -> Rep:
        return PSEUDOSCALAR

    def irrep(self, degree: int, is_natural: bool = True) -> Rep:
        if degree > limits.DEGREE:
            raise Refusal(f"a degree may be at most {limits.DEGREE}", kind="limit")
        if degree > 1 and self.dimension not in (2, 3):
            space = "spacetime" if self.is_spacetime else f"{self.dimension} dimensions"
            raise Refusal(f"degrees above 1 exist in 2 and 3 dimensions, not in {space}")
        if degree == 1 and self.is_spacetime:
            return FOUR_VECTOR if is_natural else FOUR_VECTOR.with_flips(MIRRORS)
        return irrep(self.dimension, degree, is_natural)

    def check_group_name(self, name: str) -> None:
        if name in (*_COMMON_CLAIMS, *(form.partition("(")[0] for form in self.claim_forms)):
            raise Refusal(f"`{name}` is a built-in claim", "choose another name", "name")

    @cached_property
    def declared_types(self) -> dict[str, Rep]:
        return types_of(self.groups.values())

    @property
    def group_kinds(self) -> tuple[str, ...]:
        return (*self.declared_types, "regular") if self.groups else ()

    def generated_by(self, generators: Iterable[Generator], types: Iterable[Rep]) -> FiniteGroup:
        try:
            return generated(tuple(generators), tuple(types))
        except TooManyElements:
            raise Refusal(
                f"these generators make more than {LARGEST_ORDER:,} elements",
                "a turn must be by a whole fraction of 2 * pi. For turns by any angle, claim SO(n)",
                "limit",
            ) from None

    @property
    def claimed_generators(self) -> list[Generator]:
        """Of the claimed ones among `groups`."""
        claimed = (group for name, group in self.groups.items() if self.claimed(name))
        return [generator for group in claimed for generator in group.generators]

    def claimed_group(self) -> FiniteGroup | None:
        """What all the finite groups that are claimed make together."""
        if not self.claimed_generators:
            return None
        return self.generated_by(self.claimed_generators, self.declared_types.values())

    @property
    def regular(self) -> Rep:
        """Of the claimed group, or else of the declared one, so that a claim can be dropped."""
        if self.finite_group or not self.groups:
            return self.finite_group.regular if self.finite_group else SCALAR
        declared = (x for group in self.groups.values() for x in group.generators)
        return self.generated_by(declared, self.declared_types.values()).regular

    def type_of(self, kind: str, count: int | None) -> Tensor:
        """The type that is written `kind(count)`, on no site yet."""
        if kind in ("category", "cluster"):
            return Tensor(categories=(count or 1) if kind == "category" else -1)
        if kind in ("position", "vector", "pseudovector"):
            rep = self.irrep(1, is_natural=kind != "pseudovector")
        elif kind == "matrix":
            rep = square_of(self.irrep(1))
        elif kind == "regular":
            rep = self.regular
        else:
            fixed = {"scalar": SCALAR, "pseudoscalar": self.pseudoscalar, "tangent": TANGENT}
            rep = (fixed | self.declared_types)[kind]
        return Tensor(None, count or 1, rep, affine=kind == "position")

    def declared_type(self, field: Field) -> Tensor:
        if field.columns:
            return Tensor(
                None, len(field.columns), categories=max(field.columns), columns=field.columns
            )
        if field.parts:
            return sum_of_types([self.declared_type(part) for part in field.parts])
        if field.kind == "irrep":
            is_natural = field.parity in ("", "odd" if field.degree % 2 else "even")
            return Tensor(None, field.count or 1, self.irrep(field.degree, is_natural))
        return self.type_of(field.kind, field.count)

    def generators(self, reps: Iterable[Rep]) -> frozenset[Generator]:
        """Those that a learned map must commute with. A group counts only if it is claimed."""
        claimed = {x for claim in self.space_claims for x in space_generators(claim)}
        claimed.update(self.finite_group.generators if self.finite_group else ())
        return generators_of(reps) & (claimed | FRAME_TURNS)

    def enter(self, inputs: Sequence[Field]) -> Layout:
        """The finest node set, and how the caller's tensors map on to its rows."""
        raise NotImplementedError

    def whole_sample(self, nodes: Value, samples: Value) -> Coarsening:
        """Pooling the domain's own set over each sample."""
        return Coarsening(nodes, nodes, samples)

    def adopt_sets(self, sets: Mapping[str, SetDeclaration]) -> None:
        """A further set brings the neighbourhoods and functions of its own kind of domain."""
        self.sets = sets
        for kind in dict.fromkeys(x.kind for x in sets.values() if not (x.size or x.parts)):
            other = import_module(f"{__package__}.{kind}").DOMAIN
            self.neighborhoods = Table(other.neighborhoods | self.neighborhoods)
            if kind == "sequence":
                self.functions = Table(other.functions | self.functions)

    def pooling(self, nodes: Value) -> Coarsening:
        """Over each sample, for any set."""
        if nodes.node_set.kind == "own":
            return self.whole_sample(nodes, self.layout.samples)
        return Coarsening(nodes, nodes, self.layout.samples)

    def as_call(self, value: Value, at_any_cost: bool) -> Value | None:
        """An operation of this domain's that reads a layer's weights, as a call to that layer."""
        return None

    def remark_on(self, field: Field) -> str:
        """A note on an input whose type may not be what was meant."""
        if field.kind != "position" or field.count != self.dimension:
            return ""
        return (
            f"{field.name} holds {field.count} points in each row, as the count is of channels. "
            "For one point, declare it `position`"
        )

    def check_output(self, field: Field, x: Value) -> None:
        """Refuses a value of a type that exists only inside a model."""

    def prove(self, program: Program) -> Iterable[Finding]:
        """Whatever stands between the program and the claims. Near ties are found elsewhere."""
        for claim in self.claims:
            yield from refuse_undeclared(program, claim)
            yield from conditions_on_modules(program, claim)
            if claim.name == "permutation":
                yield from prove_permutation(program, claim, self.renumbered)
            if self.sets:
                yield from conditions_on_centres(program, claim)
            if group := self.groups.get(claim.name):
                yield from prove_equivariance(program, claim, frozenset(group.generators))
        yield from self.prove_own(program)

    def prove_own(self, program: Program) -> Iterable[Finding]:
        """The part of `prove` that is about the claims in `claim_forms`, but for `permutation`."""
        raise NotImplementedError

    def why(self, value: Value) -> str:
        """For `explain`: why this operation keeps the claims, where that is worth a line."""
        return common_reason(value)

    def sizes(self, program: Program) -> Sizes:
        nodes = most = None
        for value in program.values:
            op = value.op
            if isinstance(op, ops.Flatten) and partition_of(value) is self.layout.nodes:
                nodes = op.count
            if isinstance(op, ops.AsCategory) and _is_own_index(value.args[0]):
                most = min(op.size, most or op.size)
        return Sizes(nodes, most)

    def finish(self, program: Program) -> Program:
        """Before any rewrite: choices that need the whole program."""
        return close_loops(program)
