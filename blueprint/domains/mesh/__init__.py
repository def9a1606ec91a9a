"""Triangle meshes: intrinsic geometry, and tangents in a frame at each vertex."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from blueprint.domains.base import SPACE_CLAIMS, SPACE_KINDS, Coarsening
from blueprint.domains.layout import BATCH_ARGUMENTS, Layout
from blueprint.domains.mesh.geometry import BUILTINS, MeshLayout, WholeMesh
from blueprint.domains.mesh.kernels import FUNCTIONS
from blueprint.domains.mesh.proof import prove_frames_stay, prove_gauge, prove_isometry, reason_for
from blueprint.domains.mesh.rules import RULES
from blueprint.domains.points import Points
from blueprint.frontend.diagnostics import Refusal
from blueprint.ir.declarations import Argument, Claim, Field
from blueprint.ir.graph import Value
from blueprint.ir.program import Program
from blueprint.proofs.findings import Finding

_RENUMBERING = "; a renumbering turns the frames, as each points to the lowest-numbered neighbour"


class Mesh(Points):
    name = "mesh"
    claim_forms = ("permutation", "isometry", "gauge", *SPACE_CLAIMS)
    kinds = (*SPACE_KINDS, "tangent")
    default_neighbors = "edges"
    structure = (
        Argument("pos", in_data=("pos",)),
        Argument("face", in_data=("face",)),
        *BATCH_ARGUMENTS,
        Argument("gauge", optional=True, in_data=("gauge",)),
    )
    builtins = BUILTINS
    functions = FUNCTIONS
    rules = RULES

    layout: MeshLayout

    def accept(self, claim: Claim) -> Sequence[Claim]:
        claims = super().accept(claim)
        if claim.size not in (None, 3):
            raise Refusal("a mesh lies in 3 dimensions", f"write {claim.name}(3)")
        return claims

    def enter(self, inputs: Sequence[Field]) -> Layout:
        return MeshLayout()

    def whole_sample(self, nodes: Value, samples: Value) -> Coarsening:
        return WholeMesh(self.layout)

    def prove_own(self, program: Program) -> Iterable[Finding]:
        if claim := self.claimed("gauge"):
            yield from prove_gauge(program, claim)
        yield from super().prove_own(program)
        if claim := self.claimed("permutation"):
            for found in prove_gauge(program, claim):
                yield replace(found, reason=found.reason + _RENUMBERING)
            yield from prove_frames_stay(program, claim, self.layout.pos)
        if claim := self.claimed("isometry"):
            yield from prove_isometry(program, claim, self.layout.pos)

    def why(self, value: Value) -> str:
        return reason_for(value) or super().why(value)


DOMAIN = Mesh
