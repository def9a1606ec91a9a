"""What sets, graphs and meshes share: unordered nodes that may lie in space."""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar

from blueprint.domains.base import NEIGHBORHOODS, SPACE_CLAIMS, Domain
from blueprint.ir.graph import Value
from blueprint.ir.program import Program
from blueprint.library.gradients import DERIVATIVES
from blueprint.library.sampling import SAMPLING, on_sampled
from blueprint.library.searches import SEARCHES
from blueprint.library.table import Table
from blueprint.proofs.findings import Finding
from blueprint.proofs.order import prove_permutation
from blueprint.proofs.space import prove_space


class Points(Domain):
    claim_forms: ClassVar[tuple[str, ...]] = ("permutation", *SPACE_CLAIMS)
    neighborhoods = Table(NEIGHBORHOODS | SEARCHES | SAMPLING)
    functions = Table(DERIVATIVES)

    def inherit(self, x: Value, edges: Value) -> Value | None:
        return on_sampled(x, edges)

    def prove_own(self, program: Program) -> Iterable[Finding]:
        if claim := self.claimed("permutation"):
            yield from prove_permutation(program, claim)
        for claim in self.space_claims:
            yield from prove_space(program, claim)
