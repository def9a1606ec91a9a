"""A grid's cells, grouped into the cells of a coarser grid."""

from collections.abc import Sequence

import torch
from torch import Tensor

from blueprint.runtime.core.groups import widened
from blueprint.runtime.core.nodes import EqualSamples
from blueprint.runtime.grid.cells import Cells
from blueprint.runtime.grid.maxima import shared_max


class Blocks(EqualSamples):
    """Cubes of side k. The first one starts at cell number `phase` of the cube at the origin."""

    def __init__(self, fine: Cells, k: int, phase: Tensor | int = 0) -> None:
        axes = len(fine.extent)
        extent = tuple(n // k for n in fine.extent)
        self.fine, self.k = fine, k
        self.coarse = Cells(fine.size, extent, fine.periodic, fine.device)
        super().__init__(self.coarse.rows, k**axes, fine.device)
        # In `cubes`, the axes that count blocks alternate with those that run within one.
        self.across, self.within = tuple(range(1, 2 * axes, 2)), tuple(range(2, 2 * axes + 1, 2))
        self.cube_shape = (fine.size, *(side for n in extent for side in (n, k)))
        self.is_shifted = isinstance(phase, Tensor) or phase != 0
        self.start = [phase // k**axis % k for axis in reversed(range(axes))]

    def shifted(self, x: Tensor, sign: int) -> Tensor:
        if not self.is_shifted:
            return x
        starts = zip(self.fine.extent, self.start, strict=True)
        return x.index_select(
            0, self.fine.rows_at([self.fine.steps(n) + sign * s for n, s in starts])
        )

    def cubes(self, x: Tensor) -> Tensor:
        return self.shifted(x, 1).reshape(*self.cube_shape, *x.shape[1:])

    def pad(self, x: Tensor) -> Tensor:
        axes = len(self.across)
        cubes = self.cubes(x).movedim(self.across, tuple(range(1, axes + 1)))
        return cubes.reshape(self.size, self.length, *x.shape[1:])

    def unpad(self, padded: Tensor) -> Tensor:
        axes, rest = len(self.across), padded.shape[2:]
        cubes = padded.reshape(*self.coarse.shape, *[self.k] * axes, *rest)
        cubes = cubes.movedim(tuple(range(1, axes + 1)), self.across)
        return self.shifted(cubes.reshape(self.rows, *rest), -1)

    @property
    def index(self) -> Tensor:  # type: ignore[override]
        return self.spread(self.fine.steps(self.size))

    def rank(self) -> Tensor:
        return self.unpad(self.fine.steps(self.length).expand(self.size, -1))

    def spread(self, x: Tensor) -> Tensor:
        copies = self.coarse.unpack(x)
        for axis in reversed(self.across):
            copies = copies.repeat_interleave(self.k, axis // 2 + 1)
        return self.shifted(self.fine.pack(copies), -1)

    def sum(self, x: Tensor) -> Tensor:
        # One axis at a time is ten times faster than all at once.
        x = self.cubes(x)
        for axis in self.within:
            x = x.sum(axis, keepdim=True)
        return self.coarse.pack(x.squeeze(self.within))

    def mean(self, x: Tensor) -> Tensor:
        return (self.sum(widened(x)) / self.length).to(x.dtype)

    def max(self, x: Tensor) -> Tensor:
        return self.coarse.pack(shared_max(self.cubes(x), *self.within))

    def first(self, x: Tensor) -> Tensor:
        corner: list[slice | int] = [slice(None), 0] * len(self.across)
        return self.coarse.pack(self.cubes(x)[(slice(None), *corner)])

    def concatenate(self, x: Tensor, n: int, name: str) -> Tensor:
        return self.pad(x).movedim(1, -2).flatten(-2)


def cell_energy(*fields: Tensor) -> Tensor:
    """Each row's sum of squares."""
    return torch.stack([widened(x.detach()).flatten(1).square().sum(1) for x in fields]).sum(0)


def best_phase(
    cells: Cells, k: int, sources: Sequence[Tensor], *trials: Sequence[Tensor]
) -> Tensor:
    """For each sample, the phase whose trial's pooled fields have the largest sum of squares.

    Two phases often pick the same maxima. Their order must not decide, as a shift changes it,
    so the one wins whose blocks gather the `sources` of those fields more unevenly.
    """
    every = [Blocks(cells, k, phase) for phase in range(len(trials))]
    coarse, source = every[0].coarse, cell_energy(*sources)
    energy = torch.stack([coarse.sum(cell_energy(*fields)) for fields in trials], 1)
    uneven = torch.stack([coarse.sum(blocks.sum(source).square()) for blocks in every], 1)
    loses = energy < energy.amax(1, keepdim=True) * (1 - 8 * torch.finfo(energy.dtype).eps)
    return uneven.masked_fill(loses, -1).argmax(1, keepdim=True)
