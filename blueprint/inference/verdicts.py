"""A verdict on each candidate claim.

A proof trusts that each learned layer has the form that its claim gives it: under `C4`, that `conv`
shares its kernel among four turns. So a candidate is checked as if the spec made it too, and that
proof counts only if the claim has changed nothing, and the program is the one that was built.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from blueprint.checker.analysis import Analysis, Model, analyse
from blueprint.checker.boundary import arguments
from blueprint.checker.empty_claims import declared_types
from blueprint.checker.guarantees import Guarantee, symmetry_error
from blueprint.checker.signature import Overrides, Signature
from blueprint.domains.base import Domain
from blueprint.frontend.diagnostics import Diagnostic
from blueprint.inference.candidates import candidates
from blueprint.inference.containment import implies, strongest_first
from blueprint.inference.results import Inference, NearMiss
from blueprint.inference.sameness import are_same, as_computed, finished_values, first_difference
from blueprint.ir.declarations import Claim
from blueprint.ir.graph import Value
from blueprint.proofs.findings import Break

# None: the claim speaks of other inputs than this model takes.
Verdict = Guarantee | NearMiss | None


def _interface(signature: Signature) -> object:
    """What the model takes and gives, and the space that it lies in."""
    types, domain = [as_computed(x) for x in declared_types(signature)], signature.domain
    return arguments(signature), types, domain.dimension, domain.is_spacetime


def _breaks(diagnostics: list[Diagnostic], claim: Claim) -> list[Diagnostic]:
    return [x for x in diagnostics if x.severity == "error" and x.symmetry == str(claim)]


def _as_checked(model: Model, claim: Claim) -> Verdict:
    for guarantee in model.guarantees:
        if str(guarantee.claim) == str(claim):
            return guarantee
    breaks = _breaks(model.diagnostics, claim)
    return NearMiss(str(claim), breaks) if breaks else None


class _Judge:
    def __init__(self, model: Model, params: Overrides) -> None:
        self.model, self.params = model, params

    @cached_property
    def finished(self) -> list[Value]:
        return finished_values(self.model)

    def verdict(self, claim: Claim) -> Verdict:
        signature = self.model.signature
        if claim in signature.domain.claims:
            return _as_checked(self.model, claim)
        trial = analyse(signature.spec.also_claiming(str(claim)), self.params)
        if trial.signature is None or _interface(trial.signature) != _interface(signature):
            return None
        if trial.model is None or not are_same(
            self.model.program.values, trial.model.program.values
        ):
            return self._changed(claim, trial, self.model.program.values, _lowered(trial))
        if not are_same(self.finished, finished := finished_values(trial.model)):
            return self._changed(claim, trial, self.finished, finished)
        return _as_checked(trial.model, claim)

    def _changed(
        self, claim: Claim, trial: Analysis, built: list[Value], under_claim: list[Value]
    ) -> NearMiss | None:
        """The first term that the claim would change, and whatever would break it even then."""
        changed = first_difference(built, under_claim) or first_difference(under_claim, built)
        if changed is None:
            return None
        reason = f"was built without {claim}, and takes another form under it"
        advice = f"add `{claim}` to the symmetries, which makes it another model"
        if any(x.severity == "error" for x in trial.diagnostics):
            advice = f"add `{claim}` to the symmetries, and mend what `check` then refuses"
        error = symmetry_error(Break(claim, changed, reason, advice))
        later = [x for x in _breaks(trial.diagnostics, claim) if x.span != error.span]
        return NearMiss(str(claim), sorted([error, *later], key=lambda x: x.place.start))


def _lowered(trial: Analysis) -> list[Value]:
    """Even an ill-typed spec has the values before its fault."""
    return trial.model.program.values if trial.model else trial.values


def _inherited(domain: Domain, claim: Claim, proved: Iterable[Guarantee]) -> Guarantee | None:
    """A subgroup needs no proof of its own."""
    stronger = (x for x in proved if implies(domain, x.claim, claim))
    return next((replace(x, claim=claim) for x in stronger), None)


def inferred(model: Model, params: Overrides = None) -> Inference:
    """`params` are those that the model was checked with."""
    domain, judge, tried = model.signature.domain, _Judge(model, params), candidates(model)
    proved: dict[Claim, Guarantee] = {}
    misses: list[NearMiss] = []
    for claim in strongest_first(domain, tried):
        # Of a family such as translation(k), only the least step that holds is listed.
        if claim not in domain.claims and any(x.name == claim.name for x in proved):
            continue
        verdict = judge.verdict(claim)
        if isinstance(verdict, Guarantee):
            proved[claim] = verdict
        elif inherited := _inherited(domain, claim, proved.values()):
            proved[claim] = inherited
        elif verdict:
            misses.append(verdict)
    holding = strongest_first(domain, [x for x in tried if x in proved])
    misses.sort(key=lambda miss: len({x.line for x in miss.diagnostics}))
    return Inference(f"{model.name}, on a {domain}", [proved[x] for x in holding], misses)
