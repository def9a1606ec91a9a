"""The cells of a batch of grids. As rows, their values are channels-last images."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.checks import require_tensor
from blueprint.runtime.core.nodes import EqualSamples
from blueprint.runtime.grid.bands import called_on, convolved


def inside(places: Tensor, n: int, boundary: str) -> Tensor:
    """The cell that each place reads, on an axis of n cells. A mirror stands on the last cell."""
    if boundary != "reflect" or n == 1:
        return places % n
    return n - 1 - (places % (2 * n - 2) - (n - 1)).abs()


class Cells(EqualSamples):
    """`size` grids of `extent` cells each, in row-major order. Each axis has a boundary.
    `winograd` runs some convolutions faster than torch does."""

    def __init__(
        self,
        size: int,
        extent: tuple[int, ...],
        boundaries: tuple[str, ...],
        device: torch.device,
        winograd: Any = None,
    ) -> None:
        super().__init__(size, math.prod(extent), device)
        self.extent, self.boundaries, self.winograd = extent, boundaries, winograd
        self.shape = (size, *extent)

    def steps(self, n: int) -> Tensor:
        return torch.arange(n, device=self.device)

    def rows_at(self, places: Sequence[Tensor]) -> Tensor:
        """The rows of the sub-grid with these coordinates, [m] or [size, m], along each axis."""
        rows = self.steps(self.size)[:, None]
        for n, boundary, place in zip(self.extent, self.boundaries, places, strict=True):
            rows = (rows[:, :, None] * n + inside(place, n, boundary).unsqueeze(-2)).flatten(1)
        return rows.flatten()

    def coordinates(self, like: Tensor) -> Tensor:
        axes = torch.meshgrid([self.steps(n) for n in self.extent], indexing="ij")
        return torch.stack(axes, -1).flatten(0, -2).to(like.dtype).repeat(self.size, 1)

    def concatenate(self, x: Tensor, n: int, name: str) -> Tensor:
        if self.length != n:
            raise ValueError(f"{name}: flatten({n}) needs {n} cells, but gets {list(self.extent)}")
        return self.pad(x).movedim(1, -2).flatten(-2)

    def as_board(self, x: Tensor, sides: tuple[int, ...], name: str) -> Tensor:
        """Each sample's cells, as further components."""
        if self.extent != sides:
            raise ValueError(
                f"{name}: flatten takes a board of {list(sides)} cells, but gets "
                f"{list(self.extent)}. Another shape is declared as in grid(2, size=(6, 7))"
            )
        return self.pad(x).flatten(1, -2)

    def through(self, layer: Any, x: Tensor) -> Tensor:
        """From rows to rows, by a layer that takes and gives [batch, channels, *extent]."""
        if self.winograd is not None and (y := self.winograd.through(self, layer, x)) is not None:
            return y
        image = called_on(layer, self.unpack(x).movedim(-1, 1))
        if image.shape[2:] != self.extent:
            sizes = f"{list(self.extent)} into {list(image.shape[2:])}"
            raise ValueError(f"a convolution must keep the grid's size, but one turns {sizes}")
        return self.pack(image.movedim(1, -1))

    def convolve(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: int = 1,
        dilation: int = 1,
        groups: int = 1,
    ) -> Tensor:
        """A centred convolution, from rows to rows."""
        is_dense = self.winograd is not None and stride == groups == 1
        if is_dense and (y := self.winograd.convolve(self, x, weight, bias, dilation)) is not None:
            return y
        return self.convolve_in_torch(x, weight, bias, stride, dilation, groups)

    def convolve_in_torch(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        stride: int,
        dilation: int,
        groups: int,
    ) -> Tensor:
        margin = weight.shape[-1] // 2 * dilation
        extent = self.extent
        padding = [margin if boundary == "zeros" else 0 for boundary in self.boundaries]
        if min(padding) < margin:
            # Unlike F.pad, this keeps the channels last, and may wrap around more than once.
            copied = [margin - zeros for zeros in padding]
            extent = tuple(n + 2 * more for n, more in zip(extent, copied, strict=True))
            places = [self.steps(n) - more for n, more in zip(extent, copied, strict=True)]
            x = x.index_select(0, self.rows_at(places))
        if len(extent) == 1:
            # conv1d would copy its input to put the channels first.
            extent, weight, padding = (1, *extent), weight.unsqueeze(2), [0, *padding]
        image = x.reshape(self.size, *extent, x.shape[-1]).movedim(-1, 1)
        image = convolved(image, weight, bias, stride, padding, dilation, groups)
        return image.movedim(1, -1).flatten(0, -2)


def grid_cells(
    x: Any,
    name: str,
    boundaries: tuple[str, ...],
    channels: tuple[int, ...] = (),
    size: tuple[int, ...] = (),
    blocks: Sequence[tuple[int, str]] = (),
    winograd: Any = None,
) -> Cells:
    """The cells of an input. `blocks` has the stride after each coarsening, and its layer."""
    shape, axes, leading = require_tensor(x, name).shape, len(boundaries), list(channels)
    fits = len(shape) == 1 + len(leading) + axes and list(shape[1:-axes]) == leading
    if not fits or any(n == 0 for n in shape[-axes:]):
        wanted = ["batch", *map(str, leading), *("depth", "height", "width")[-axes:]]
        raise ValueError(
            f"{name} must be [{', '.join(wanted)}] with at least one cell, but is {list(shape)}"
        )
    extent = tuple(shape[-axes:])
    if size and extent != size:
        raise ValueError(f"{name} has size {list(extent)}, but the grid is {list(size)}")
    for stride, layer in blocks:
        if any(n % stride != 0 for n in extent):
            step = math.lcm(*(stride for stride, _ in blocks))
            below, above = [n - n % step for n in extent], [n + -n % step for n in extent]
            crop = f", or crop it to {below}" if all(below) else ""
            raise ValueError(
                f"{name} has size {list(extent)}, which the blocks of {layer} don't divide. "
                f"Sizes must be multiples of {step}: pad it to {above}{crop}"
            )
    return Cells(shape[0], extent, boundaries, x.device, winograd)
