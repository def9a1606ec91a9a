"""What acts on the nodes of sets, graphs and meshes alike: rigid motion."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from blueprint.ir.declarations import Claim, Field
from blueprint.testing.choices import Choices
from blueprint.testing.styles import Style
from blueprint.testing.worlds.base import Case, Element, World, brief
from blueprint.testing.worlds.renumbering import renumbering_case
from blueprint.testing.worlds.values import IN_SPACE

_PARTS = {
    "T": ("translation",),
    "SO": ("rotation",),
    "O": ("rotation", "mirror"),
    "SE": ("translation", "rotation"),
    "E": ("translation", "rotation", "mirror"),
}


@dataclass(frozen=True)
class Motion(Element):
    """Takes the position x to `matrix @ x + shift`."""

    matrix: Tensor
    shift: Tensor

    @property
    def mirrors(self) -> bool:
        return bool(torch.linalg.det(self.matrix) < 0)

    def move(self, field: Field, x: Tensor) -> Tensor:
        if field.kind in IN_SPACE:
            # A matrix product could round two equal rows differently.
            x = sum((x[..., n, None] * column for n, column in enumerate(self.matrix.T)), x * 0)
        if field.kind == "position":
            return x + self.shift
        return -x if field.kind.startswith("pseudo") and self.mirrors else x

    def __str__(self) -> str:
        steps = []
        if not torch.equal(self.matrix, torch.eye(len(self.matrix), dtype=self.matrix.dtype)):
            steps.append(f"{'mirror' if self.mirrors else 'rotate'} by {brief(self.matrix)}")
        if self.shift.any():
            steps.append(f"translate by {brief(self.shift)}")
        return ", then ".join(steps) or "leave space as it is"


def draw_rotation(choices: Choices, dimension: int) -> Tensor:
    """Uniform over SO(n)."""
    q, r = torch.linalg.qr(choices.normal(dimension, dimension))
    q = q * r.diagonal().sign()
    q[:, 0] *= torch.linalg.det(q).sign()
    return q


def draw_motion(choices: Choices, group: str, dimension: int) -> Motion:
    """One part of the group alone, so that a failure names it, or all of them at once."""
    parts = choices.pick_or([*((part,) for part in _PARTS[group]), _PARTS[group]], _PARTS[group])
    choices.reseed()
    matrix, shift = draw_rotation(choices, dimension), 2 * choices.normal(dimension)
    shift *= choices.style.scale
    if "rotation" not in parts:
        matrix = torch.eye(dimension, dtype=torch.float64)
    if "mirror" in parts:
        matrix[0] = 0 - matrix[0]
    return Motion(matrix, shift if "translation" in parts else torch.zeros_like(shift))


class Points(World):
    def draws(self, style: Style) -> bool:
        return not style.elongated

    def case(self, choices: Choices, claim: Claim) -> Case:
        if claim.name == "permutation":
            return renumbering_case(self, choices)
        return self.sample(choices), draw_motion(choices, claim.name, self.dimension)
