"""What the `domain` and `symmetry` lines say of a grid."""

from __future__ import annotations

from dataclasses import dataclass

from blueprint.groups.finite import group_of_motions
from blueprint.groups.permutations import Motion
from blueprint.groups.representations import SCALAR, Rep


@dataclass(frozen=True)
class GridShape:
    axes: int
    periodic: bool
    motions: tuple[Motion, ...]  # that generate the point group; none if the claims are all shifts

    @property
    def field_rep(self) -> Rep:
        """Of what a convolution gives."""
        return group_of_motions(self.motions).regular if self.motions else SCALAR

    @property
    def order(self) -> int:
        return self.field_rep.size
