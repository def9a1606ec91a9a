"""The spherical harmonic transform in C, on the samples that the sphere's mirrors leave."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from blueprint.runtime.core.tables import table_like
from blueprint.runtime.fused.kernel import FusedKernel
from blueprint.runtime.fused.tensors import materialised, unfilled
from blueprint.runtime.native.loops import CLoops
from blueprint.runtime.native.products import runs_as_written
from blueprint.runtime.sphere.samples import SphereSamples
from blueprint.runtime.sphere.tables import (
    fourier_means,
    fourier_table,
    legendre_quadrature,
    legendre_table,
)


def orbits_on_meridian(nlat: int) -> list[list[int]]:
    return [[row, nlat - 1 - row] for row in range((nlat + 1) // 2)]


def orbits_on_row(nlon: int) -> list[list[int]]:
    """A mirror negates the sines, and a half turn the odd orders."""
    if nlon % 2:
        return [[k, -k % nlon] for k in range(nlon // 2 + 1)]
    half = nlon // 2
    return [[k, -k % nlon, half + k, half - k] for k in range(half // 2 + 1)]


class MirroredTable:
    """`make(*sizes)`, as [order, term, sample], in the form that harmonics.c reads."""

    def __init__(self, make: Callable[..., Tensor], sizes: Any, dtype: torch.dtype) -> None:
        self.make, self.sizes, table = make, sizes, make(*sizes)
        orbits = (orbits_on_meridian if table.dim() == 3 else orbits_on_row)(table.shape[-1])
        table = table.reshape(-1, *table.shape[-2:])
        _, self.terms, self.samples = table.shape
        classes, kept = len(orbits[0]), len(orbits)
        rest = -self.terms % classes
        own = [F.pad(x[m:, :kept], (0, 0, 0, m + rest)).to(dtype) for m, x in enumerate(table)]
        self.folded = torch.stack(own).unflatten(1, (-1, classes)).permute(0, 2, 3, 1).contiguous()
        once = [[-1 if k in x[:n] else k for n, k in enumerate(x)] for x in orbits]
        self.orbits = torch.tensor(once, device="cpu")

    def in_torch(self, x: Tensor, goes_back: bool) -> Tensor:
        table = table_like(self.make, self.sizes, x).reshape(-1, self.terms, self.samples)
        return ((table if goes_back else table.mT) @ x.transpose(1, 2)).transpose(1, 2)


@functools.lru_cache(maxsize=64)
def mirrored_table(make: Callable[..., Tensor], sizes: Any, dtype: torch.dtype) -> MirroredTable:
    with torch.inference_mode(False):
        return MirroredTable(make, sizes, dtype)


class HarmonicTransform(FusedKernel):
    """Its site is a table, and the shape of the tensor that meets it."""

    def __init__(self, source: str) -> None:
        super().__init__([], [], CLoops(source))

    def sizes(self, site: Any) -> dict[str, int]:
        return {"node": site[1][0], "sender": 0, "edge": 0}

    def tables(self, site: Any) -> Sequence[Tensor | None]:
        table, shape = site
        stage = [table.terms, table.samples, *shape[2:], *table.folded.shape[1:]]
        return torch.tensor(stage, device="cpu"), table.orbits, None, None

    def suits(self, site: Any, inputs: Sequence[Tensor]) -> bool:
        (x,) = inputs
        if not runs_as_written(inputs) or x.dtype not in (torch.float32, torch.float64):
            return False
        return x.numel() > 0 and self.is_ready(None, inputs, 0)

    def analyse(self, nodes: SphereSamples, x: Tensor, bandwidth: int) -> Tensor:
        if not self.suits(None, [x]):
            return nodes.analyse(x, bandwidth)
        fourier = mirrored_table(fourier_means, (bandwidth, nodes.nlon), x.dtype)
        sizes = bandwidth, nodes.rings, nodes.nlat
        legendre = mirrored_table(legendre_quadrature, sizes, x.dtype)
        waves = MirroredProduct.apply(self, fourier, x.reshape(-1, nodes.nlon, 1, x.shape[1]), True)
        waves = waves.view(nodes.size, nodes.nlat, bandwidth, -1)
        return MirroredProduct.apply(self, legendre, waves, True).unflatten(3, (2, -1))

    def synthesise(self, nodes: SphereSamples, coefficients: Tensor) -> Tensor:
        if not self.suits(None, [coefficients]):
            return nodes.synthesise(coefficients)
        bandwidth, width, dtype = coefficients.shape[1], coefficients.shape[4], coefficients.dtype
        fourier = mirrored_table(fourier_table, (bandwidth, nodes.nlon), dtype)
        legendre = mirrored_table(legendre_table, (bandwidth, nodes.rings, nodes.nlat), dtype)
        waves = MirroredProduct.apply(self, legendre, coefficients.flatten(3), False)
        waves = waves.view(-1, 2 * bandwidth, 1, width)
        return MirroredProduct.apply(self, fourier, waves, False).view(-1, width)


class MirroredProduct(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, kernel: HarmonicTransform, table: MirroredTable, x: Tensor, goes_back: bool
    ) -> Tensor:
        ctx.call, x = (kernel, table, goes_back), materialised(x).contiguous()
        y = unfilled((len(x), table.terms if goes_back else table.samples, *x.shape[2:]), x)
        name, ends = ("backward", (y, x)) if goes_back else ("forward", (x, y))
        kernel.run(name, (table, x.shape), 0, [*ends, table.folded])
        return y

    @staticmethod
    def backward(ctx: Any, seed: Tensor) -> tuple[Tensor | None, ...]:
        kernel, table, went_back = ctx.call
        if not kernel.suits(None, [seed]):
            return None, None, table.in_torch(seed, not went_back), None
        return None, None, MirroredProduct.apply(kernel, table, seed, not went_back), None
