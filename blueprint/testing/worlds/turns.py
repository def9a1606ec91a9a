"""A grid's turns and mirrors: exact ones of any image, and finer ones of smooth images."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import permutations, product

import torch
from torch import Tensor

from blueprint.ir.declarations import Field
from blueprint.testing.choices import Choices
from blueprint.testing.worlds.base import Element
from blueprint.testing.worlds.sample import Sample
from blueprint.testing.worlds.types import turned

BLOB_WIDTH = 3.0  # in cells: the standard deviation of a smooth image's blobs
_TAPS = 8


@dataclass(frozen=True)
class Turn(Element):
    """Reorders the axes, then reverses some of them."""

    order: tuple[int, ...]
    reverse: tuple[int, ...]
    rounds = False

    @property
    def matrix(self) -> Tensor:
        matrix = torch.eye(len(self.order), dtype=torch.float64)[list(self.order)]
        matrix[list(self.reverse)] *= -1
        return matrix

    @property
    def mirrors(self) -> bool:
        return bool(torch.linalg.det(self.matrix) < 0)

    def move(self, field: Field, x: Tensor) -> Tensor:
        if field.per == "node":
            x = x.permute(*self.order, *range(len(self.order), x.dim())).flip(self.reverse)
        return turned(field, x, self.matrix)

    def act(self, sample: Sample) -> Sample:
        return replace(super().act(sample), size=tuple(sample.size[n] for n in self.order))

    def __str__(self) -> str:
        steps = []
        if self.order != tuple(sorted(self.order)):
            steps.append(f"put the axes in the order {list(self.order)}")
        if self.reverse:
            steps.append(f"reverse the axes {list(self.reverse)}")
        return f"{'mirror' if self.mirrors else 'rotate'}: {', then '.join(steps)}"


def point_group(name: str, axes: int) -> list[Turn]:
    """All of its elements but the identity."""
    if name in ("flip", "D1"):
        return [Turn(tuple(range(axes)), (axes - 1,))]
    turns = [
        Turn(order, tuple(n for n in range(axes) if reverse[n]))
        for order in permutations(range(axes))
        for reverse in product((False, True), repeat=axes)
    ]
    if name in ("C2", "D2"):
        turns = [turn for turn in turns if turn.order == (0, 1)]
    return [turn for turn in turns[1:] if name[0] == "D" or not turn.mirrors]


def centred_cells(size: tuple[int, ...]) -> Tensor:
    """[*size, 2]: where each cell lies from the image's centre."""
    steps = [torch.arange(n, dtype=torch.float64) - (n - 1) / 2 for n in size]
    return torch.stack(torch.meshgrid(steps, indexing="ij"), -1)


def _lagrange_weights(places: Tensor, cells: int) -> Tensor:
    """[place, cell], for the polynomial through the nearest few. The last cell goes on forever."""
    knots = places.floor()[:, None] + torch.arange(_TAPS) - (_TAPS // 2 - 1)
    gaps = torch.arange(_TAPS)[:, None] - torch.arange(_TAPS)
    factors = torch.where(gaps == 0, 1, (places[:, None] - knots)[:, None] / gaps)
    weights = places.new_zeros(len(places), cells)
    return weights.scatter_add(1, knots.long().clamp(0, cells - 1), factors.prod(2))


@dataclass(frozen=True)
class FineTurn(Element):
    """About the centre. Node outputs are compared on a disk that spans this `share` of the grid."""

    degrees: float
    mirrors: bool
    share: float

    @property
    def matrix(self) -> Tensor:
        cos, sin = (f(math.radians(self.degrees)) for f in (math.cos, math.sin))
        sign = -1 if self.mirrors else 1
        return torch.tensor([[cos, -sign * sin], [sin, sign * cos]], dtype=torch.float64)

    def move(self, field: Field, x: Tensor) -> Tensor:
        if field.per == "node":
            last = torch.tensor(x.shape[:2]) - 1
            sources = (centred_cells(x.shape[:2]) @ self.matrix + last / 2).flatten(0, 1)
            if x.is_floating_point():
                rows, columns = map(_lagrange_weights, sources.T, x.shape[:2])
                across = (rows @ x.flatten(1)).unflatten(1, (x.shape[1], -1))
                x = (columns[:, None] @ across).reshape(x.shape)
            else:
                x = x[sources.round().long().clamp(0 * last, last).unbind(1)].reshape(x.shape)
        return turned(field, x, self.matrix)

    def compare(self, field: Field, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        expected = self.move(field, before)
        if field.per != "node":
            return expected, after
        radii = centred_cells(before.shape[:2]).norm(dim=-1)
        inside = radii <= max(1, self.share * min(before.shape[:2]) / 2)
        return expected[inside], after[inside]

    def __str__(self) -> str:
        mirror = "mirror, then " if self.mirrors else ""
        return f"{mirror}rotate by {self.degrees:.4g} degrees"


def draw_fine_turn(choices: Choices, name: str, share: float) -> FineTurn:
    turns = int(name[1:])
    degrees = choices.pick([360 * n / turns for n in range(turns) if 4 * n % turns])
    return FineTurn(degrees, name[0] == "D" and choices.flag(), share)


def smoothed(field: Field, noise: Tensor, radius: float) -> Tensor:
    """Blobs of about the noise's size, which fade out towards this distance from the centre."""
    size, x = noise.shape[:2], noise.double()
    if not noise.is_floating_point():
        x = x - x.mean()
    fade = (1 - (centred_cells(size).norm(dim=-1) / radius).square()).clamp(min=0).square()
    x = x.reshape(*size, -1) * fade[..., None]
    for n in size:
        steps = torch.arange(n, dtype=torch.float64)
        blur = torch.exp(-((steps[:, None] - steps) / BLOB_WIDTH).square() / 2)
        x = torch.einsum("ab,bcd->cad", blur / blur[n // 2].norm(), x)
    x = x.reshape(noise.shape)
    if noise.is_floating_point():
        return x
    return ((x / x.abs().max().clamp(min=1e-9)).abs() * noise.amax((0, 1))).round().long()
