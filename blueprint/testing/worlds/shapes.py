"""Symmetric arrangements of points. Their bonds make stars, cycles, lattices and regular graphs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from blueprint.testing.choices import Choices

# It has few bits, so a lattice's distances tie exactly, and it is no model's cutoff.
SPACING = 19 / 16


@dataclass(frozen=True)
class Shape:
    points: Tensor  # about the origin
    species: Tensor  # the shape's symmetries keep these
    is_pure: bool = True  # whether the other inputs have those symmetries too

    def bonds(self, shells: int) -> Tensor:
        """The edges, both ways, whose lengths are among the `shells` shortest."""
        lengths = (self.points[:, None] - self.points).norm(dim=-1).round(decimals=6)
        longest = lengths.unique()[: shells + 1].max()
        return ((lengths > 0) & (lengths <= longest)).nonzero().T.flip(0)


def _molecule(outer: Tensor, has_centre: bool) -> Shape:
    points = torch.cat([outer.new_zeros(int(has_centre), outer.shape[1]), outer]).double()
    return Shape(points, points.any(1).long())


def _axes(count: int, dimension: int) -> Tensor:
    """One axis gives carbon dioxide, and three give sulphur hexafluoride."""
    ends = torch.eye(dimension)[:count]
    return torch.cat([ends, 0 - ends])


def _polygon(sides: int) -> Tensor:
    angles = torch.arange(sides, dtype=torch.float64) * 2 * math.pi / sides
    return torch.stack([angles.cos(), angles.sin()], 1)


def _tetrahedron() -> Tensor:
    return torch.tensor([x for x in product((0.5, -0.5), repeat=3) if math.prod(x) > 0])


def _icosahedron() -> Tensor:
    golden = (1 + math.sqrt(5)) / 2
    corners = [(0, a, b * golden) for a, b in product((0.5, -0.5), repeat=2)]
    rectangle = torch.tensor(corners, dtype=torch.float64)
    return torch.cat([rectangle.roll(n, 1) for n in range(3)])


def rock_salt(side: int, dimension: int) -> Shape:
    cells = torch.tensor(list(product(range(side), repeat=dimension)))
    return Shape(cells.double() - (side - 1) / 2, cells.sum(1) % 2)


def _any_shape(choices: Choices, dimension: int) -> Shape:
    kind = choices.pick(("line", "axes", "tetrahedron", "polygon", "icosahedron", *["lattice"] * 3))
    if kind == "lattice":
        return rock_salt(choices.integer(2, 5), min(dimension, choices.pick((1, 2, 3, 3))))
    if kind == "polygon" and dimension >= 2:
        outer = _polygon(choices.integer(3, 8))
    elif kind == "tetrahedron" and dimension >= 3:
        outer = _tetrahedron()
    elif kind == "icosahedron" and dimension >= 3:
        outer = _icosahedron()
    else:
        outer = _axes(1 if kind == "line" else dimension, dimension)
    return _molecule(outer, choices.pick((True, True, False)))


def draw_shape(choices: Choices, dimension: int, nodes: int | None, most: int | None) -> Shape:
    """With exactly `nodes` points if that is given, and at most `most`."""
    shape = _any_shape(choices, dimension)
    count = nodes or min(len(shape.points), most or len(shape.points))
    if count != len(shape.points):
        axes = min(dimension, 3)
        shape = rock_salt(math.ceil(count ** (1 / axes)), axes)
    points = torch.nn.functional.pad(shape.points, (0, dimension - shape.points.shape[1]))
    spacing = SPACING * choices.pick((1, 1, 0.25, 2))
    return Shape(points[:count] * spacing, shape.species[:count], is_pure=not choices.flag())
