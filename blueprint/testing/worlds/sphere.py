"""Band-limited signals on the sphere, turned by evaluating their harmonics at turned points."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from blueprint.checker.signature import Signature
from blueprint.ir.declarations import Claim, Field
from blueprint.testing.choices import Choices
from blueprint.testing.worlds.base import Case, Element, brief
from blueprint.testing.worlds.harmonics import harmonics
from blueprint.testing.worlds.motions import draw_rotation
from blueprint.testing.worlds.raster import Rasters
from blueprint.testing.worlds.sample import Sample


def _colatitudes(rings: str, rows: int) -> Tensor:
    if rings == "poles":
        return torch.linspace(0, math.pi, rows, dtype=torch.float64)
    if rings == "gauss":
        return torch.from_numpy(np.polynomial.legendre.leggauss(rows)[0]).acos().flip(0)
    return (torch.arange(rows, dtype=torch.float64) + 0.5) * math.pi / rows


def grid_points(rings: str, rows: int, columns: int) -> Tensor:
    """[rows * columns, 3]."""
    longitudes = torch.arange(columns, dtype=torch.float64) * 2 * math.pi / columns
    theta, phi = torch.cartesian_prod(_colatitudes(rings, rows), longitudes).T
    return torch.stack([theta.sin() * phi.cos(), theta.sin() * phi.sin(), theta.cos()], 1)


def _shares(rings: str, rows: int) -> Tensor:
    """Each row's share of the area: the weights that average cos(k theta) exactly, for k < rows."""
    k = torch.arange(rows, dtype=torch.float64)
    means = torch.where(k % 2 == 0, 1 / (1 - k * k), 0)
    return torch.linalg.solve(torch.cos(k[:, None] * _colatitudes(rings, rows)), means)


def _coefficients(x: Tensor, rings: str, bandwidth: int) -> Iterator[Tensor]:
    """For each degree, the multiples of `harmonics` that best fit x [rows, columns, channels]."""
    rows = len(x)
    meridian = torch.zeros(bandwidth, rows, bandwidth, dtype=torch.float64)  # order, row, degree
    for n, values in enumerate(harmonics(grid_points(rings, rows, 1), bandwidth)):
        meridian[: n + 1, :, n] = values[: n + 1]
    waves = torch.fft.rfft(x.double(), dim=1, norm="forward").transpose(0, 1)[:bandwidth]
    waves[1:] *= 2
    weights = _shares(rings, rows).sqrt()
    fit = torch.linalg.pinv(meridian * weights[:, None], rtol=1e-8) * weights
    cos, sin = fit @ waves.real, -fit @ waves.imag
    for n in range(bandwidth):
        yield torch.cat([cos[: n + 1, n], sin[1 : n + 1, n]])


def resampled(x: Tensor, rings: str, bandwidth: int, rotation: Tensor | None = None) -> Tensor:
    """The degrees below `bandwidth` of a signal [rows, columns, ...], turned if asked."""
    rows, columns = x.shape[:2]
    held = rows - 1 if rings == "poles" else rows
    bandwidth = max(1, min(bandwidth, held, (columns + 1) // 2))
    points = grid_points(rings, rows, columns)
    sources = points if rotation is None else points @ rotation
    coefficients = _coefficients(x.reshape(rows, columns, -1), rings, bandwidth)
    terms = zip(harmonics(sources, bandwidth), coefficients, strict=True)
    return sum((y.T @ c for y, c in terms), torch.zeros(())).reshape(x.shape)


@dataclass(frozen=True)
class Rotation(Element):
    matrix: Tensor
    rings: str
    bandwidth: int
    approximate: bool  # then what an output has above the bandwidth is left out of account

    def move(self, field: Field, x: Tensor) -> Tensor:
        return resampled(x, self.rings, self.bandwidth, self.matrix) if field.per == "node" else x

    def compare(self, field: Field, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        if self.approximate and field.per == "node":
            after = resampled(after, self.rings, self.bandwidth)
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

    @property
    def declared_rows(self) -> str | None:
        return self.signature.domain.rows  # type: ignore[attr-defined]

    @property
    def rings(self) -> str:
        return self.declared_rows or "centres"

    def values(self, choices: Choices, field: Field, rows: Sequence[int], spread: float) -> Tensor:
        if field.per != "node":
            return super().values(choices, field, rows, spread)
        degrees = harmonics(grid_points(self.rings, *rows), self.bandwidth)
        terms = (y.T @ choices.normal(len(y), field.count or 1) for y in degrees)
        x = sum(terms, torch.zeros(())) / self.bandwidth
        if field.name in choices.positive:
            x = x / (2 * x.abs().max()) + 1
        return x.reshape(*rows, *self.channel_axes(field))

    def size(self, choices: Choices) -> tuple[int, ...]:
        rows = columns = 2 * self.bandwidth
        if not self.bounds.strict:  # only Blueprint's own modules promise to take other sizes
            return rows, columns
        if self.declared_rows:
            fewest = self.bandwidth + 1 if self.rings == "poles" else self.bandwidth
            return choices.integer(fewest, rows + 3), choices.integer(columns - 1, columns + 3)
        rows, columns = rows + choices.integer(0, 3), columns + choices.integer(0, 3)
        if columns == 2 * (rows - 1):  # this shape needs `rows=`
            columns += 1
        return rows, columns

    def sample(self, choices: Choices, same_size_as: Sample | None = None) -> Sample:
        size = same_size_as.size if same_size_as else self.bounds.size or self.size(choices)
        return Sample(size, self.features(choices, {"node": size}))

    def case(self, choices: Choices, claim: Claim) -> Case:
        sample = self.sample(choices)
        choices.reseed()
        approximate = claim.tolerance is not None
        return sample, Rotation(draw_rotation(choices, 3), self.rings, self.bandwidth, approximate)
