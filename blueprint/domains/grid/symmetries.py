"""The point groups that a grid can claim. A new one is a row of generators."""

from __future__ import annotations

import math
import re

from blueprint.groups.actions import Motion
from blueprint.groups.finite import Move
from blueprint.groups.representations import Generator

QUARTER_TURN, HALF_TURN, MIRROR = (2, -1), (-1, -2), (1, -2)
# By name, then by the number of axes.
GENERATORS: dict[str, dict[int, tuple[Motion, ...]]] = {
    "flip": {1: ((-1,),), 2: (MIRROR,), 3: ((1, 2, -3),)},
    "C2": {2: (HALF_TURN,)},
    "C4": {2: (QUARTER_TURN,)},
    "D1": {2: (MIRROR,)},
    "D2": {2: (HALF_TURN, MIRROR)},
    "D4": {2: (QUARTER_TURN, MIRROR)},
    "octahedral": {3: ((2, -1, 3), (2, 3, 1))},
}
WALLPAPERS = {"p4": "C4", "p4m": "D4"}  # each with `translation`
MOST_TURNS = 16


def turns_of(name: str) -> int:
    """The n of `Cn` or `Dn`, and otherwise 1."""
    found = re.fullmatch(r"[CD]([1-9][0-9]{0,5})", name)
    return int(found[1]) if found else 1


def is_fine(name: str) -> bool:
    """Whether it has a turn that doesn't map the grid to itself."""
    return 4 % turns_of(name) > 0


def exact_subgroup(name: str) -> str | None:
    """Of a fine group."""
    own = f"{name[0]}{math.gcd(turns_of(name), 4)}"
    return own if own in GENERATORS else None


def generator_of(motion: Motion) -> Generator:
    return Generator("point", f"motion {motion}")


def moves_of(name: str, axes: int) -> dict[Generator, Move]:
    """How the generators of the group with this name, if it is a point group, move an offset."""
    if not is_fine(name):
        return {generator_of(x): x for x in GENERATORS.get(name, {}).get(axes, ())}
    cos, sin = (f(2 * math.pi / turns_of(name)) for f in (math.cos, math.sin))
    turn = {Generator("point", f"turn by 1/{turns_of(name)}"): ((cos, sin), (-sin, cos))}
    return {**turn, generator_of(MIRROR): MIRROR} if name[0] == "D" else turn


def is_mirror(move: Move) -> bool:
    if not isinstance(move[0], int):
        return False
    swaps = sum(abs(a) > abs(b) for n, a in enumerate(move) for b in move[n:])
    return (swaps + sum(axis < 0 for axis in move)) % 2 == 1
