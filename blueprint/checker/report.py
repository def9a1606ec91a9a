"""What `check` found."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from blueprint.checker.signature import Signature
from blueprint.checker.state import Note
from blueprint.domains.base import Sizes
from blueprint.frontend.diagnostics import Diagnostic
from blueprint.ir import primitives as p
from blueprint.ir.program import Claim, Program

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


@dataclass(frozen=True, repr=False)
class Report:
    """`diagnostics` holds warnings, and symmetry errors only if these were left unchecked."""

    signature: Signature
    program: Program
    guarantees: list[Guarantee]
    diagnostics: list[Diagnostic]
    notes: list[Note]

    @property
    def name(self) -> str:
        return self.program.name

    @property
    def ok(self) -> bool:
        return all(diagnostic.severity != "error" for diagnostic in self.diagnostics)

    @property
    def parameters(self) -> int:
        return sum(x["module"].size for x in self.program.values if x.op is p.MODULE)

    @property
    def sizes(self) -> Sizes:
        return self.signature.domain.sizes(self.program)

    @property
    def call(self) -> str:
        """How the model is called."""
        return f"model({', '.join(x.name + '=None' * x.optional for x in self.program.arguments)})"

    def __str__(self) -> str:
        lines = [f"{self.name}, on a {self.signature.domain}, with {self.parameters:,} parameters"]
        details = [str(guarantee) for guarantee in self.guarantees]
        details += ["no symmetry is claimed"] * (not self.signature.domain.claims)
        details += [f"line {note.span.line}: {note.text}" for note in self.notes]
        details.append(f"called as {self.call}")
        return "\n".join(lines + [f"  {line}" for text in details for line in text.split("\n")])

    __repr__ = __str__

    def _repr_svg_(self) -> str:
        """A notebook shows the model's diagram."""
        from blueprint.explain.diagram import as_svg

        return as_svg(self)
