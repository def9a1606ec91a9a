"""From typed IR to a verdict on each claim."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from blueprint.frontend.diagnostics import Diagnostic
from blueprint.ir.declarations import Claim
from blueprint.ir.origins import definition_calls
from blueprint.ir.program import Program
from blueprint.proofs.findings import Break, Condition, Finding
from blueprint.proofs.residues import Residues, near_cancellations
from blueprint.proofs.ties import near_ties

Status = Literal["exact", "conditional", "approximate"]


@dataclass(frozen=True)
class Guarantee:
    claim: Claim
    status: Status
    conditions: list[str]

    @property
    def symmetry(self) -> str:
        return str(self.claim)

    def to_dict(self) -> dict[str, Any]:
        return {"symmetry": self.symmetry, "status": self.status, "conditions": self.conditions}

    def __str__(self) -> str:
        return "\n".join([f"{self.symmetry}: {self.status}", *(f"  {x}" for x in self.conditions)])


def symmetry_error(found: Break) -> Diagnostic:
    origin = found.value.origin
    span, what = (origin.span, origin.what) if origin else (found.claim.span, "the model")
    message = f"{what if what[0].isalpha() else f'`{what}`'} breaks {found.claim}"
    calls = definition_calls(origin.calls) if origin else ()
    return Diagnostic(
        "symmetry", message, span, found.reason, found.help, str(found.claim), calls=calls
    )


def _guarantee(claim: Claim, findings: Sequence[Finding], ties: Sequence[str]) -> Guarantee:
    own = [x for x in findings if isinstance(x, Condition) and x.claim == claim]
    conditions = list(dict.fromkeys([*(x.text for x in own), *ties]))
    status: Status = "conditional" if conditions else "exact"
    return Guarantee(
        claim, "approximate" if any(x.approximate for x in own) else status, conditions
    )


def guarantees_of(
    program: Program, claims: Sequence[Claim], findings: Sequence[Finding], residues: Residues
) -> list[Guarantee]:
    """One for each claim that nothing breaks."""
    ties = [*near_ties(program, residues.steady), *near_cancellations(residues)]
    broken = {found.claim for found in findings if isinstance(found, Break)}
    return [_guarantee(claim, findings, ties) for claim in claims if claim not in broken]
