"""Which claim's group holds another's."""

from __future__ import annotations

from collections.abc import Hashable

from blueprint.checker.empty_claims import is_of_space
from blueprint.domains.base import Domain
from blueprint.domains.grid import Grid
from blueprint.domains.grid.symmetries import moves_of
from blueprint.groups.finite import products_of
from blueprint.ir.declarations import Claim
from blueprint.proofs.space import LORENTZ, TRANSLATING, space_generators


def _motions(domain: Domain, claim: Claim) -> set[Hashable]:
    """What the claim's group is made of, or nothing if it can't be compared with another's."""
    if claim.tolerance is not None or claim.name in domain.groups:
        return set()
    if isinstance(domain, Grid):
        return {*products_of(list(moves_of(claim.name, domain.axes).values()))}
    if not is_of_space(claim):
        return set()
    # A turn of spacetime is no turn of a space of four dimensions.
    turns = {(x, claim.size, claim.name in LORENTZ) for x in space_generators(claim)}
    return {*turns, ("shift", claim.size)} if claim.name in TRANSLATING else {*turns}


def implies(domain: Domain, claim: Claim, other: Claim) -> bool:
    """Whether every model that has the first claim has the second."""
    if claim.name == other.name == "translation":
        return (other.size or 1) % (claim.size or 1) == 0
    motions = _motions(domain, other)
    return bool(motions) and motions <= _motions(domain, claim)


def strongest_first(domain: Domain, claims: list[Claim]) -> list[Claim]:
    """Each comes after all that imply it, and approximations last. The rest keep their order."""

    def rank(claim: Claim) -> tuple[bool, int]:
        stronger = sum(implies(domain, other, claim) for other in claims if other != claim)
        return claim.tolerance is not None, stronger

    return sorted(claims, key=rank)
