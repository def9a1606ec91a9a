"""The claims that are worth trying on a model, from its domain's own tables."""

from __future__ import annotations

import math
from collections.abc import Iterator

from blueprint import limits
from blueprint.checker.analysis import Model
from blueprint.checker.signature import Signature
from blueprint.domains.base import SPACE_CLAIMS
from blueprint.domains.sequence.causal import per_step
from blueprint.frontend.diagnostics import Refusal
from blueprint.groups.representations import generators_of
from blueprint.ir import ops
from blueprint.ir.declarations import Claim
from blueprint.ir.graph import Tensor
from blueprint.proofs.space import LORENTZ, TRANSLATING, space_generators


def is_of_space(claim: Claim) -> bool:
    return claim.name in LORENTZ or f"{claim.name}(n)" in SPACE_CLAIMS


def _divisors(number: int) -> list[int]:
    small = [k for k in range(1, math.isqrt(number) + 1) if number % k == 0]
    return sorted({*small, *(number // k for k in small)})


def _written_as(form: str, model: Model) -> Iterator[Claim]:
    domain, span = model.signature.domain, model.signature.document.span(("symmetry",))
    name = form.removesuffix("(n)")
    if form in SPACE_CLAIMS:
        yield Claim(name, span, domain.dimension)
    elif form != name:
        # The size is a step, and the least that the model keeps divides its coarsest stride.
        stride = domain.sizes(model.program).multiple
        steps = _divisors(stride)[1:] if stride <= limits.WIDTH else []
        yield from (Claim(name, span, step) for step in steps)
    else:
        yield Claim(name, span)


def declared_types(signature: Signature) -> list[Tensor]:
    """Of the inputs and outputs. A claim may change them, as it does the size of a `vector`."""
    fields = [x for x in (*signature.inputs, *signature.outputs) if x.kind != "edges"]
    return [part for x in fields for part in signature.domain.declared_type(x).parts]


def says_nothing(model: Model, claim: Claim) -> bool:
    """Whether every model with these inputs and outputs has the claim."""
    domain = model.signature.domain
    # A mesh's positions are read without being declared.
    read = [x.tensor for x in model.program.values if isinstance(x.op, ops.Input)]
    types = declared_types(model.signature) + read
    acting = generators_of(x.rep for x in types)
    if claim.name in domain.groups:
        return acting.isdisjoint(domain.groups[claim.name].generators)
    if is_of_space(claim) and "position" in domain.kinds:
        is_shifted = claim.name in TRANSLATING and any(x.affine for x in types)
        return not is_shifted and acting.isdisjoint(space_generators(claim))
    return claim.name == "causal" and not per_step(model.program)


def candidates(model: Model) -> list[Claim]:
    """In the order of the domain's table. The spec's own claims are always among them."""
    domain = model.signature.domain
    own = {str(claim): claim for claim in domain.claims}
    found: dict[str, Claim] = {}
    for form in (*domain.claim_forms, *domain.groups, "permutation"):
        for written in _written_as(form, model):
            try:
                claims = [written] if str(written) in own else domain.accept(written)
            except Refusal:
                continue
            for claim in claims:
                if str(claim) in own or not says_nothing(model, claim):
                    found.setdefault(str(claim), claim)
    return list((found | own).values())
