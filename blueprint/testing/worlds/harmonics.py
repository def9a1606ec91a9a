"""Real spherical harmonics, and the matrices that turn them, fitted on sample points."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache

import torch
from torch import Tensor


def harmonics(points: Tensor, bandwidth: int) -> Iterator[Tensor]:
    """For each degree l, its 2 l + 1 real harmonics at the points, each of mean square 1."""
    x, y, z = points.T
    m = torch.arange(bandwidth, dtype=torch.float64)[:, None]
    angles, ring = m * torch.atan2(y, x), torch.hypot(x, y)
    cos, sin = math.sqrt(2) * angles.cos(), math.sqrt(2) * angles.sin()
    cos[0] = 1
    older, legendre = points.new_zeros(2, bandwidth, len(points))
    legendre[0] = 1
    for n in range(bandwidth):
        if n:
            a = ((4 * n**2 - 1) / (n**2 - m[:n] ** 2)).sqrt()
            b = (((n - 1) ** 2 - m[:n] ** 2) / (4 * (n - 1) ** 2 - 1)).sqrt()
            older[:n] = a * (z * legendre[:n] - b * older[:n])
            older[n] = math.sqrt(1 + 0.5 / n) * ring * legendre[n - 1]
            older, legendre = legendre, older
        yield torch.cat([legendre[: n + 1] * cos[: n + 1], legendre[1 : n + 1] * sin[1 : n + 1]])


def _components(points: Tensor, degree: int) -> Tensor:
    """[components, points] of an `irrep`. In space they are e3nn's: about y, from m = -l to l."""
    if points.shape[1] == 2:
        angles = degree * torch.atan2(points[:, 1], points[:, 0])
        return torch.stack([angles.cos(), angles.sin()])
    *_, last = harmonics(points.roll(1, 1), degree + 1)
    return torch.cat([last[degree + 1 :].flip(0), last[: degree + 1]])


@cache
def _fit(dimension: int, degree: int) -> tuple[Tensor, Tensor]:
    """Many more directions than components, which keeps the fit well conditioned."""
    generator = torch.Generator().manual_seed(0)
    points = torch.randn(16 * degree + 8, dimension, generator=generator, dtype=torch.float64)
    points /= points.norm(dim=1, keepdim=True)
    return points, torch.linalg.pinv(_components(points, degree))


def degree_matrix(matrix: Tensor, degree: int) -> Tensor:
    """The D with Y(matrix @ x) = D @ Y(x), for the harmonics Y of this degree."""
    if degree < 2:
        return matrix if degree else matrix.new_ones(1, 1)
    points, inverse = _fit(len(matrix), degree)
    return _components(points @ matrix.T, degree) @ inverse
