"""What the `domain` and `symmetry` lines say of a grid."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from blueprint.domains.grid.symmetries import generator_of, is_mirror
from blueprint.groups.finite import Move, representation
from blueprint.groups.representations import Generator, Rep


@dataclass(frozen=True)
class GridShape:
    boundaries: tuple[str, ...]  # one for each axis
    size: tuple[int, ...]  # if it is fixed
    moves: Mapping[Generator, Move]  # of the point group; none if the claims are all shifts

    @property
    def axes(self) -> int:
        return len(self.boundaries)

    @property
    def periodic(self) -> bool:
        return set(self.boundaries) == {"periodic"}

    @property
    def takes_any_size(self) -> bool:
        """Cells that no block covers lie on one side, which a turn or a wrap would move."""
        return not self.moves and "periodic" not in self.boundaries

    @cached_property
    def mirrors(self) -> frozenset[Generator]:
        return frozenset(x for x, move in self.moves.items() if is_mirror(move))

    @cached_property
    def vector(self) -> Rep:
        """With no point group it still has a direction, under a generator that nothing claims."""
        inversion = tuple(range(-1, -self.axes - 1, -1))
        return representation("vector", "point", self.moves or {generator_of(inversion): inversion})
