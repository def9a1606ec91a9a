"""Rigid motions of space, and Lorentz transformations of spacetime."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from blueprint.ir.declarations import Field
from blueprint.testing.choices import Choices
from blueprint.testing.worlds.base import Element, brief
from blueprint.testing.worlds.types import turned

_PARTS = {
    "T": ("translation",),
    "SO": ("rotation",),
    "O": ("rotation", "mirror"),
    "SE": ("translation", "rotation"),
    "E": ("translation", "rotation", "mirror"),
}
LORENTZ_PARTS = {
    "SO(1,3)": ("boost", "rotate", "invert space and time"),
    "O(1,3)": ("boost", "rotate", "mirror", "invert space and time"),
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
        x = turned(field, x, self.matrix)
        return x + self.shift if field.kind == "position" else x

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


@dataclass(frozen=True)
class Lorentz(Motion):
    parts: tuple[str, ...]

    def __str__(self) -> str:
        return f"{', then '.join(self.parts)}, by {brief(self.matrix)}"


def _draw_boost(choices: Choices) -> Tensor:
    """Moderate, as the rounding error of a `dot` grows with exp(2 rapidity)."""
    direction = choices.normal(3)
    generator = torch.zeros(4, 4, dtype=torch.float64)
    generator[0, 1:] = generator[1:, 0] = direction / direction.norm()
    rapidity = 0.2 + choices.uniform()
    return (
        torch.eye(4) + rapidity.sinh() * generator + (rapidity.cosh() - 1) * generator @ generator
    )


def draw_lorentz(choices: Choices, group: str) -> Lorentz:
    """As `draw_motion`. The inversion -I has determinant 1, so SO(1,3) holds it too."""
    whole = LORENTZ_PARTS[group]
    options = [*((part,) for part in whole), whole]
    parts = choices.pick_or(options, whole)
    choices.reseed()
    matrix = torch.eye(4, dtype=torch.float64)
    steps = {
        "boost": _draw_boost(choices),
        "rotate": torch.block_diag(matrix[:1, :1], draw_rotation(choices, 3)),
        "mirror": matrix.new_tensor([1, -1, 1, 1]).diag(),
        "invert space and time": 0 - matrix,
    }
    for part in parts:
        matrix = steps[part] @ matrix
    return Lorentz(matrix, matrix.new_zeros(4), parts)
