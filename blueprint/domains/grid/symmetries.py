"""The point groups that a grid can claim. A new one is a row of generators."""

from __future__ import annotations

from collections.abc import Iterable

from blueprint.groups.permutations import Motion
from blueprint.ir.declarations import Claim

# By name, then by the number of axes.
GENERATORS: dict[str, dict[int, tuple[Motion, ...]]] = {
    "flip": {1: ((-1,),), 2: ((1, -2),), 3: ((1, 2, -3),)},
    "C4": {2: ((2, -1),)},
    "D4": {2: ((2, -1), (1, -2))},
    "octahedral": {3: ((2, -1, 3), (2, 3, 1))},
}
WALLPAPERS = {"p4": "C4", "p4m": "D4"}  # each with `translation`


def motions_of(claims: Iterable[Claim], axes: int) -> tuple[Motion, ...]:
    """The generators of the group that these claims make together."""
    groups = [GENERATORS[claim.name][axes] for claim in claims if claim.name in GENERATORS]
    return tuple(sorted({motion for group in groups for motion in group}))
