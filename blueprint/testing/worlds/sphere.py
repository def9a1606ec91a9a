"""Band-limited signals on the sphere, turned by evaluating their harmonics at turned points."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from blueprint.checker.signature import Signature
from blueprint.ir.program import Claim, Field
from blueprint.testing.choices import Choices
from blueprint.testing.worlds.base import Case, Element, Sample, brief
from blueprint.testing.worlds.points import draw_rotation
from blueprint.testing.worlds.raster import Rasters


def _colatitudes(rows: int) -> Tensor:
    return (torch.arange(rows, dtype=torch.float64) + 0.5) * math.pi / rows


def grid_points(rows: int, columns: int) -> Tensor:
    """[rows * columns, 3]."""
    longitudes = torch.arange(columns, dtype=torch.float64) * 2 * math.pi / columns
    theta, phi = torch.cartesian_prod(_colatitudes(rows), longitudes).T
    return torch.stack([theta.sin() * phi.cos(), theta.sin() * phi.sin(), theta.cos()], 1)


def _shares(rows: int, columns: int) -> Tensor:
    """Each point's share of the area, by Fejér's first rule."""
    k = torch.arange(1, rows // 2 + 1, dtype=torch.float64)
    series = (torch.cos(2 * k * _colatitudes(rows)[:, None]) / (4 * k**2 - 1)).sum(1)
    return ((1 - 2 * series) / (rows * columns)).repeat_interleave(columns)


def _harmonics(points: Tensor, bandwidth: int) -> Iterator[Tensor]:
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


def resampled(x: Tensor, bandwidth: int, rotation: Tensor | None = None) -> Tensor:
    """The degrees below `bandwidth` of a signal [rows, columns, ...], turned if asked."""
    rows, columns = x.shape[:2]
    bandwidth = max(1, min(bandwidth, rows // 2, columns // 2))
    points = grid_points(rows, columns)
    weighted = x.reshape(len(points), -1) * _shares(rows, columns)[:, None]
    sources = points if rotation is None else points @ rotation
    result = torch.zeros_like(weighted)
    for here, there in zip(
        _harmonics(points, bandwidth), _harmonics(sources, bandwidth), strict=True
    ):
        result += there.T @ (here @ weighted)
    return result.reshape(x.shape)


@dataclass(frozen=True)
class Rotation(Element):
    matrix: Tensor
    bandwidth: int
    approximate: bool  # then what an output has above the bandwidth is left out of account

    def move(self, field: Field, x: Tensor) -> Tensor:
        return resampled(x, self.bandwidth, self.matrix) if field.per == "node" else x

    def compare(self, field: Field, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        if self.approximate and field.per == "node":
            after = resampled(after, self.bandwidth)
        return self.move(field, before), after

    def __str__(self) -> str:
        return f"rotate by {brief(self.matrix)}"


class Spheres(Rasters):
    @classmethod
    def node_axes(cls, signature: Signature) -> int:
        return 2

    @property
    def bandwidth(self) -> int:
        return self.signature.domain.bandwidth  # type: ignore[attr-defined]

    def values(self, choices: Choices, field: Field, rows: Sequence[int], spread: float) -> Tensor:
        if field.per != "node":
            return super().values(choices, field, rows, spread)
        harmonics = _harmonics(grid_points(*rows), self.bandwidth)
        terms = (y.T @ choices.normal(len(y), field.count or 1) for y in harmonics)
        x = sum(terms, torch.zeros(())) / self.bandwidth
        if field.name in choices.positive:
            x = x / (2 * x.abs().max()) + 1
        return x.reshape(*rows, *self.channel_axes(field))

    def sample(self, choices: Choices, like: Sample | None = None) -> Sample:
        # Only Blueprint's own modules promise to take more than the fewest points.
        spare = 3 * self.bounds.strict
        size = tuple(2 * self.bandwidth + choices.integer(0, spare) for _ in range(2))
        size = like.size if like else self.bounds.size or size
        return Sample(size, self.features(choices, {"node": size}))

    def case(self, choices: Choices, claim: Claim) -> Case:
        sample = self.sample(choices)
        choices.reseed()
        approximate = claim.tolerance is not None
        return sample, Rotation(draw_rotation(choices, 3), self.bandwidth, approximate)
