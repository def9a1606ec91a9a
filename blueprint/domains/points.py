"""What sets, graphs and meshes share: unordered nodes that may lie in space."""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar

from blueprint.domains.base import NEIGHBORHOODS, SPACE_CLAIMS, Domain
from blueprint.domains.crystals.images import with_images
from blueprint.domains.crystals.proof import prove_lattice
from blueprint.ir.program import Program
from blueprint.library.gradients import DERIVATIVES
from blueprint.library.sampling import SAMPLING
from blueprint.library.searches import SEARCHES
from blueprint.library.table import Table
from blueprint.proofs.findings import Finding
from blueprint.proofs.space import LORENTZ, prove_space


class Points(Domain):
    claim_forms: ClassVar[tuple[str, ...]] = ("permutation", *SPACE_CLAIMS, *LORENTZ, "lattice")
    neighborhoods = Table(NEIGHBORHOODS | SEARCHES | SAMPLING)
    functions = Table(DERIVATIVES)

    def prove_own(self, program: Program) -> Iterable[Finding]:
        for claim in self.space_claims:
            yield from prove_space(program, claim)
        if lattice := self.claimed("lattice"):
            yield from prove_lattice(program, lattice)

    def finish(self, program: Program) -> Program:
        return super().finish(with_images(program) if self.claimed("lattice") else program)
