"""The sphere: band-limited signals, sampled as finely as their products need."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from blueprint.domains.base import Coarsening, Domain
from blueprint.domains.layout import Layout
from blueprint.domains.sphere import degrees, harmonics
from blueprint.domains.sphere.functions import FUNCTIONS
from blueprint.domains.sphere.proof import REASONS, prove_sphere
from blueprint.domains.sphere.scales import COARSENINGS, SphereLayout, WholeSphere
from blueprint.frontend.diagnostics import Refusal, suggest
from blueprint.ir import ops
from blueprint.ir import pointwise as pw
from blueprint.ir.declarations import Claim, Field
from blueprint.ir.graph import Value
from blueprint.ir.program import Program
from blueprint.library.table import Call, Count, Table, Word
from blueprint.proofs.findings import Finding

LARGEST_BANDWIDTH = 256
ROWS = ("centres", "poles", "gauss")

NEIGHBORHOODS = Table()


@NEIGHBORHOODS.add("neighbors", "all")
def no_neighbors(call: Call) -> Value:
    """Refused on a sphere, which has no edges."""
    raise Refusal(
        "a sphere has no edges to pass messages along",
        "use conv(h, n) to mix nearby values, or `pool` to read the whole sphere",
    )


class Sphere(Domain):
    name = "sphere"
    claim_forms = ("SO(3)",)
    kinds = ("scalar", "category")
    neighborhoods = NEIGHBORHOODS
    coarsenings = COARSENINGS
    functions = FUNCTIONS
    rules = harmonics.RULES

    def __init__(self, bandwidth: Count, rows: Word | None = None) -> None:
        if bandwidth > LARGEST_BANDWIDTH:
            raise Refusal(f"the bandwidth may be at most {LARGEST_BANDWIDTH}", kind="limit")
        if rows is not None and rows not in ROWS:
            advice = suggest(rows, ROWS, "it is centres, poles or gauss")
            raise Refusal(f"unknown rows `{rows}`", advice, "name")
        self.bandwidth, self.rows = bandwidth, rows

    def __str__(self) -> str:
        rows = f", rows={self.rows}" if self.rows else ""
        return f"sphere(bandwidth={self.bandwidth}{rows})"

    def accept(self, claim: Claim) -> Sequence[Claim]:
        if str(claim) != "SO(3)":
            return super().accept(claim)
        if self.claims and claim not in self.claims:
            raise Refusal("SO(3) is claimed twice, with different tolerances", "keep one")
        return [claim]

    @property
    def tolerance(self) -> float | None:
        return self.claims[0].tolerance if self.claims else None

    def check_group_name(self, name: str) -> None:
        raise Refusal("a sphere carries only scalars, so it takes no `groups`", "leave them out")

    def enter(self, inputs: Sequence[Field]) -> Layout:
        if self.sets:
            raise Refusal("a sphere has no edges, so it takes no further `nodes`", "use `pool`")
        return SphereLayout(inputs, self.bandwidth, self.rows)

    def whole_sample(self, nodes: Value, samples: Value) -> Coarsening:
        return WholeSphere(nodes, nodes, samples)

    def prove_own(self, program: Program) -> Iterable[Finding]:
        spectra = degrees.find_spectra(program)
        # A polynomial too high for any sampling is refused here, before a back end meets it.
        degrees.choose_samplings(program, spectra, self.tolerance)
        return prove_sphere(program, spectra, self.claimed("SO"))

    def as_call(self, value: Value, at_any_cost: bool) -> Value | None:
        if isinstance(value.op, harmonics.AreaBatchNorm) and at_any_cost:
            return value.changed(op=harmonics.AreaBatchNorm(stays=True))
        return None

    def why(self, value: Value) -> str:
        if value.op is pw.MUL and all(
            not isinstance(x.op, ops.Gather) and x.place == "node" for x in value.args
        ):
            return "a product has bounded degree, and is sampled finely enough to hold it"
        return REASONS.get(type(value.op)) or super().why(value)

    def finish(self, program: Program) -> Program:
        return degrees.with_samplings(program, self.tolerance)


DOMAIN = Sphere
