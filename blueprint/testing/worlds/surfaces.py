"""Irregular triangle meshes that can be bent without changing the length of an edge."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from blueprint.testing.choices import Choices


@dataclass(frozen=True)
class Surface:
    pos: Tensor
    face: Tensor
    bent: Tensor  # other positions with the same edge lengths
    bending: str


def _wobble(choices: Choices, *shape: int) -> Tensor:
    """Random offsets, which make a surface irregular."""
    return (choices.uniform(*shape) - 0.5) * (choices.blur if choices.style.ties else 1)


def _triangles(choices: Choices, lattice: Tensor) -> Tensor:
    """Each square of a lattice of vertex numbers, cut along one diagonal or the other."""
    corners = (lattice[:-1, :-1], lattice[1:, :-1], lattice[1:, 1:], lattice[:-1, 1:])
    squares = torch.stack(corners).flatten(1)
    if not choices.style.ties:
        squares = torch.where(choices.below(2, squares.shape[1]) == 0, squares, squares.roll(1, 0))
    return torch.cat([squares[[0, 1, 2]], squares[[0, 2, 3]]], 1)


def sheet(choices: Choices, rows: int, columns: int) -> Surface:
    """A bumpy open surface, with one straight row of edges to fold along."""
    crease = choices.integer(1, rows - 2)
    choices.reseed()
    lattice = torch.arange(rows * columns).view(rows, columns)
    row, column = (lattice // columns - crease).flatten(), (lattice % columns).flatten()
    offsets = _wobble(choices, rows * columns, 3) * torch.tensor([0.45, 0.45, 1.0])
    offsets[row == 0, ::2] = 0
    pos = torch.stack([row, column, torch.zeros_like(row)], 1) + offsets
    angle = 0.4 + 1.2 * float(choices.uniform())
    cos, sin = math.cos(angle), math.sin(angle)
    fold = pos.new_tensor([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])
    bent = torch.where(row[:, None] > 0, pos @ fold, pos)
    bending = f"fold by {math.degrees(angle):.0f} degrees along a line of edges"
    return Surface(pos, _triangles(choices, lattice), bent, bending)


def ball(choices: Choices, rings: int, around: int) -> Surface:
    """A lumpy closed surface, with one flat ring of edges to push its cap through."""
    crease = choices.integer(0, rings - 1)
    choices.reseed()
    lattice = torch.arange(rings * around).view(rings, around)
    ring, place = (lattice // around).flatten(), (lattice % around).flatten()
    wobble = _wobble(choices, 3, rings * around)
    theta = (ring + 1 + 0.4 * wobble[0] * (ring != crease)) * math.pi / (rings + 1)
    heights = [1.0, -1.5]
    if choices.style.ties:
        # With its rings staggered it is an octahedron, an icosahedron or the like.
        place, heights = place + ring.double() / 2, [1.0, -1.0]
        if (rings, around) == (2, 5):
            theta = theta + (math.atan(2) - math.pi / 3) * (1 - 2 * ring.double())
    phi = (place + 0.4 * wobble[1]) * 2 * math.pi / around
    reach = theta.sin() * (1 + 0.4 * wobble[2])
    poles = 0.4 * _wobble(choices, 2, 3) + torch.tensor([[0, 0, z] for z in heights])
    pos = torch.cat([torch.stack([reach * phi.cos(), reach * phi.sin(), theta.cos()], 1), poles])

    top, bottom = lattice[0], lattice[-1]
    north, south = (torch.full_like(top, rings * around + n) for n in range(2))
    faces = [
        torch.stack([north, top, top.roll(-1)]),
        _triangles(choices, torch.cat([lattice, lattice[:, :1]], 1)),
        torch.stack([south, bottom.roll(-1), bottom]),
    ]
    cap = torch.cat([ring < crease, torch.tensor([True, False])])
    bent = pos.clone()
    bent[cap, 2] = 2 * pos[crease * around, 2] - pos[cap, 2]
    return Surface(pos, torch.cat(faces, 1), bent, "push a cap in through a flat ring of edges")


def draw_surface(choices: Choices, vertices: int | None, most: int | None) -> Surface:
    """With about `vertices` vertices if that is given, and at most `most`."""
    style = choices.style
    if style.nodes and not (vertices or most):
        if style.elongated:
            return sheet(choices, 4, style.nodes // 4)
        return ball(choices, 2, style.hub)
    closed = choices.flag()
    across, along = choices.integer(0, 3), choices.integer(0, 4)
    if style.ties and closed:
        across, along = choices.pick(((0, 1), (1, 2), (across, along)))
    if vertices or most:
        limit = vertices or most or 0
        across = max(0, math.isqrt(limit) - 3) if vertices else across
        along = limit if vertices else along
        while (across or along) and _count(closed, across, along) > limit:
            across, along = (across, along - 1) if along else (across - 1, 0)
    return ball(choices, across + 1, along + 3) if closed else sheet(choices, across + 3, along + 2)


def _count(closed: bool, across: int, along: int) -> int:
    return (across + 1) * (along + 3) + 2 if closed else (across + 3) * (along + 2)
