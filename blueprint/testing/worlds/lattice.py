"""`lattice`: atoms move by lattice vectors, and the lattice gets another basis."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from blueprint.ir.declarations import OWN, Field
from blueprint.testing.choices import Choices
from blueprint.testing.worlds.base import Element, brief
from blueprint.testing.worlds.cells import CELL, PBC, atoms_of
from blueprint.testing.worlds.sample import Sample


@dataclass(frozen=True)
class LatticeChange(Element):
    cell: Tensor
    moves: Mapping[str, Tensor]  # for each set of atoms, [atoms, 3] multiples of the old rows
    basis: Tensor  # the new rows, as multiples of the old

    def move(self, field: Field, x: Tensor) -> Tensor:
        if field == CELL:
            return self.basis.double() @ x
        if field.kind != "position" or field.per not in self.moves:
            return x
        shifts = self.moves[field.per].double() @ self.cell
        return x + shifts.view(len(shifts), *[1] * (x.dim() - 2), 3)

    def tolerates(self, field: Field, after: Tensor) -> bool:
        """A position on an edge may move with either end."""
        return field.kind == "position" and field.per not in (*self.moves, "sample")

    def __str__(self) -> str:
        steps = [
            f"move {'the atoms' if site == OWN else site} by {brief(x)} lattice vectors"
            for site, x in self.moves.items()
            if x.any()
        ]
        if not torch.equal(self.basis, torch.eye(3, dtype=torch.long)):
            steps.append(f"take {brief(self.basis)} @ cell as the cell")
        return ", then ".join(steps) or "leave the crystal as it is"


def _unimodular(choices: Choices, axes: list[int]) -> Tensor:
    """Shears, an exchange and a reversal, among these rows alone."""
    basis = torch.eye(3, dtype=torch.long)
    for _ in range(choices.integer(1, 3) if len(axes) > 1 else 0):
        row = choices.pick(axes)
        other = choices.pick([axis for axis in axes if axis != row])
        basis[row] += choices.pick((1, -1, 2, -3)) * basis[other]
    if choices.flag():
        basis[axes] = basis[axes].roll(1, 0)
    if len(axes) == 1 or choices.flag():
        basis[axes[:1]] *= -1
    return basis


def draw_lattice_change(choices: Choices, sample: Sample) -> LatticeChange:
    """One of the two changes alone, so that a failure names it, or both."""
    how = choices.pick_or(("atoms", "basis", "both"), if_large="both")
    pbc = sample.tensors[PBC]
    basis = _unimodular(choices, [] if how == "atoms" else pbc.nonzero()[:, 0].tolist())
    reach = 0 if how == "basis" else choices.pick((1, 3)) * max(1, round(choices.style.scale))
    choices.reseed()
    moves = {
        field.per: (choices.below(2 * reach + 1, len(x), 3) - reach) * pbc
        for field, x in atoms_of(sample).items()
    }
    return LatticeChange(sample.tensors[CELL], moves, basis)
