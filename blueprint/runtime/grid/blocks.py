"""A grid's cells, grouped into the cells of a coarser grid."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from blueprint.runtime.core.checks import can_remember
from blueprint.runtime.core.groups import per_row, widened
from blueprint.runtime.core.maxima import shared_max
from blueprint.runtime.core.nodes import EqualSamples
from blueprint.runtime.grid.cells import Cells


class Blocks(EqualSamples):
    """Cubes of side k. The first one starts at cell number `phase` of the cube at the origin.

    Where k doesn't divide a size, the cells that are left over are dropped, as torch's pooling
    drops them. With `keeps_rest` they make a last block, as they do under a strided convolution.
    """

    def __init__(
        self, fine: Cells, k: int, phase: Tensor | int = 0, keeps_rest: bool = False
    ) -> None:
        axes = len(fine.extent)
        extent = tuple((n + k - 1 if keeps_rest else n) // k for n in fine.extent)
        if any(n == 0 for n in extent):
            sizes = list(fine.extent)
            raise ValueError(f"the input is too small: blocks({k}) meets a size of {sizes}")
        self.fine, self.k = fine, k
        self.coarse = Cells(fine.size, extent, fine.boundaries, fine.device, fine.winograd)
        super().__init__(self.coarse.rows, k**axes, fine.device)
        self.rows, self.covered = fine.rows, tuple(n * k for n in extent)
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

    def image(self, x: Tensor, step: int = 1) -> Tensor:
        """The cells that the blocks cover, as [sample, *size, ...]."""
        image = self.fine.unpack(self.shifted(x, 1))
        return image[(slice(None), *(slice(0, n, step) for n in self.covered))]

    def cubes(self, x: Tensor) -> Tensor:
        return self.image(x).reshape(*self.cube_shape, *x.shape[1:])

    def as_rows(self, image: Tensor) -> Tensor:
        """The inverse of `image`. A cell that is left over copies the nearest one in a block."""
        for axis, (n, covered) in enumerate(zip(self.fine.extent, self.covered, strict=True), 1):
            if n != covered:
                image = image.index_select(axis, self.fine.steps(n).clamp(max=covered - 1))
        return self.shifted(self.fine.pack(image), -1)

    def with_rest(self, x: Tensor, rest: Tensor | None) -> Tensor:
        """The rows, with this value or 0 on the cells that are left over."""
        if all(n <= covered for n, covered in zip(self.fine.extent, self.covered, strict=True)):
            return x
        like = self.fine.steps(0)
        is_covered = self.fine.coordinates(like) < torch.cat(
            [like.new_full((1,), n) for n in self.covered]
        )
        rest = x.new_zeros(()) if rest is None else rest.to(x.dtype)
        return torch.where(per_row(is_covered.all(1), x), x, rest)

    def pad(self, x: Tensor) -> Tensor:
        axes = len(self.across)
        cubes = self.cubes(x).movedim(self.across, tuple(range(1, axes + 1)))
        return cubes.reshape(self.size, self.length, *x.shape[1:])

    def unpad(self, padded: Tensor, rest: Tensor | None = None) -> Tensor:
        axes, channels = len(self.across), padded.shape[2:]
        cubes = padded.reshape(*self.coarse.shape, *[self.k] * axes, *channels)
        cubes = cubes.movedim(tuple(range(1, axes + 1)), self.across)
        image = cubes.reshape(self.fine.size, *self.covered, *channels)
        return self.with_rest(self.as_rows(image), rest)

    @property
    def index(self) -> Tensor:  # type: ignore[override]
        return self.spread(self.fine.steps(self.size))

    def rank(self) -> Tensor:
        return self.unpad(self.fine.steps(self.length).expand(self.size, -1))

    def spread(self, x: Tensor) -> Tensor:
        copies = self.coarse.unpack(x)
        is_image = x.dim() == 2 and len(self.covered) > 1 and x.is_floating_point()
        if is_image and x.is_cpu and can_remember() and x.numel():
            # One pass each way, where the axes one by one would take several.
            copies = F.interpolate(copies.movedim(-1, 1), self.covered, mode="nearest-exact")
            return self.as_rows(copies.movedim(1, -1))
        for axis in reversed(self.across):
            copies = copies.repeat_interleave(self.k, axis // 2 + 1)
        return self.as_rows(copies)

    def interpolate(self, x: Tensor) -> Tensor:
        """Between the blocks' centres. Past the last of these it is flat, unless the axis wraps."""
        image = self.coarse.unpack(x)
        for axis, n in reversed(list(enumerate(self.coarse.extent, 1))):
            places = self.fine.steps(n + 2) - 1
            wraps = self.fine.boundaries[axis - 1] == "periodic"
            padded = image.index_select(axis, places % n if wraps else places.clamp(0, n - 1))
            before, after = padded.narrow(axis, 0, n), padded.narrow(axis, 2, n)
            shifts = [(2 * cell + 1 - self.k) / (2 * self.k) for cell in range(self.k)]
            cells = [image.lerp(before if shift < 0 else after, abs(shift)) for shift in shifts]
            image = torch.stack(cells, axis + 1).flatten(axis, axis + 1)
        return self.as_rows(image)

    def through(self, layer: Any, x: Tensor) -> Tensor:
        """From coarse rows to fine ones, by a transposed convolution with `output_size`."""
        if self.is_shifted and self.k > 1 and 1 in self.coarse.extent:
            # Every phase then makes the same block, so none can say where a cell lies in it.
            raise ValueError(
                "`unpool: kernel` after an adaptive phase needs two blocks along each axis, "
                f"but blocks({self.k}) meets a size of {list(self.fine.extent)}"
            )
        image = self.coarse.unpack(x).movedim(-1, 1)
        sizes = [max(sides) for sides in zip(self.fine.extent, self.covered, strict=True)]
        image = layer(image) if tuple(sizes) == self.covered else layer(image, sizes)
        image = image.movedim(1, -1)[(slice(None), *map(slice, self.fine.extent))]
        return self.shifted(self.fine.pack(image), -1)

    def softmax(self, x: Tensor) -> Tensor:
        return self.unpad(self.pad(x).softmax(1))

    def middle(self, x: Tensor) -> Tensor:
        return self.pad(x).sort(1).values[:, (self.length - 1) // 2]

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
        return self.coarse.pack(self.image(x, self.k))

    def concatenate(self, x: Tensor, n: int, name: str) -> Tensor:
        return self.pad(x).movedim(1, -2).flatten(-2)

    def as_board(self, x: Tensor, sides: tuple[int, ...], name: str) -> Tensor:
        return self.pad(x).flatten(1, -2)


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
