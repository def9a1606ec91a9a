"""The claims that are worth trying on a model, from its domain's own tables."""

from __future__ import annotations

import math
from collections.abc import Iterator

from blueprint import limits
from blueprint.checker.analysis import Model
from blueprint.checker.empty_claims import says_nothing
from blueprint.domains.base import SPACE_CLAIMS
from blueprint.frontend.diagnostics import Refusal
from blueprint.ir.declarations import Claim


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
                if str(claim) in own or not says_nothing(model.signature, model.program, claim):
                    found.setdefault(str(claim), claim)
    return list((found | own).values())
