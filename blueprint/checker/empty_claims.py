"""Claims that say nothing, as every model with the same inputs and outputs has them."""

from __future__ import annotations

from collections.abc import Iterator

from blueprint.checker.signature import Signature
from blueprint.domains.base import SPACE_CLAIMS
from blueprint.domains.sequence.causal import per_step
from blueprint.frontend.diagnostics import Diagnostic
from blueprint.groups.representations import generators_of
from blueprint.ir import ops
from blueprint.ir.declarations import Claim
from blueprint.ir.graph import Tensor
from blueprint.ir.program import Program
from blueprint.proofs.findings import Fault
from blueprint.proofs.space import LORENTZ, TRANSLATING, space_generators


def is_of_space(claim: Claim) -> bool:
    return claim.name in LORENTZ or f"{claim.name}(n)" in SPACE_CLAIMS


def declared_types(signature: Signature) -> list[Tensor]:
    """Of the inputs and outputs. A claim may change them, as it does the size of a `vector`."""
    fields = [x for x in (*signature.inputs, *signature.outputs) if x.kind != "edges"]
    return [part for x in fields for part in signature.domain.declared_type(x).parts]


def says_nothing(signature: Signature, program: Program, claim: Claim) -> Fault | None:
    """Why every model with these inputs and outputs has the claim, if that is so."""
    domain = signature.domain
    # A mesh's positions are read without being declared.
    read = [x.tensor for x in program.values if isinstance(x.op, ops.Input)]
    types = declared_types(signature) + read
    acting = generators_of(x.rep for x in types)
    if claim.name in domain.groups:
        if acting.isdisjoint(domain.groups[claim.name].generators):
            advice = f"give an input one of the types of `{claim}`, or leave the claim out"
            return Fault("acts on no input or output", advice)
    elif is_of_space(claim) and "position" in domain.kinds:
        is_shifted = claim.name in TRANSLATING and any(x.affine for x in types)
        if not is_shifted and acting.isdisjoint(space_generators(claim)):
            kinds = "`position`" if claim.name == "T" else "`position` or `vector`"
            advice = f"if an input holds coordinates, declare it {kinds}; else leave the claim out"
            return Fault("moves no input or output", advice)
    elif claim.name == "causal" and not per_step(program):
        advice = (
            "add an output for each step, or leave the claim out\n"
            "the method `step` goes with the claim, but it too gives only outputs for each step"
        )
        return Fault("speaks of outputs for each step, and there is none", advice)
    return None


def empty_claims(signature: Signature, program: Program) -> Iterator[Diagnostic]:
    """A warning on each."""
    for claim in signature.domain.claims:
        if fault := says_nothing(signature, program, claim):
            message = f"{claim} says nothing of this model"
            yield Diagnostic("symmetry", message, claim.span, *fault, str(claim), "warning")
