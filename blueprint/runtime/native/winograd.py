"""Convolutions by Winograd's minimal filtering (Lavin and Gray, 2016), in squares of 2 by 2."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from blueprint.runtime.core.checks import can_remember
from blueprint.runtime.core.internals import count_dispatch_modes
from blueprint.runtime.grid.cells import Cells
from blueprint.runtime.grid.joined_calls import is_centred_convolution
from blueprint.runtime.native.convolution import ConvolutionKernel, Site, in_panels
from blueprint.runtime.native.products import runs_as_written

LEAST_GAIN = 1.1  # by `expected_gain`
LONGEST_ROW = 1024  # of a product, which bounds the scratch space
MOST_ZEROS = 0.01  # as a share of the weights


@functools.lru_cache(maxsize=64)
def squares_of(
    extent: tuple[int, ...], boundaries: Any, size: int, dilation: int
) -> tuple[int, Tensor]:
    """How many a sample has, and the table of winograd.c. A square's cells lie `dilation` apart."""
    counts, entries = ([1], [0] * (size + 3)) if len(extent) == 2 else ([], [])
    for axis, (n, boundary) in enumerate(zip(extent, boundaries, strict=True)):
        is_paired, stride = axis >= len(extent) - 2, math.prod(extent[axis + 1 :])
        starts = [p for p in range(n) if not is_paired or p // dilation % 2 == 0]
        counts.append(len(starts))
        for start in starts:
            read = [start + (k - size // 2) * dilation for k in range(size + 1)]
            places = [start, start + dilation, *(p if boundary == "zeros" else p % n for p in read)]
            entries += (p * stride if 0 <= p < n else -1 for p in places)
    return math.prod(counts), torch.tensor(counts + entries, dtype=torch.int32, device="cpu")


class WinogradKernel(ConvolutionKernel):
    def __init__(self, shape: Sequence[int], source: str) -> None:
        outputs, inputs, *window = shape
        self.size, self.planes = window[-1], math.prod(window[:-2])
        sizes = {"ORDER": 16, "OFFSETS": math.prod(window) // 9, "SIZE": self.size}
        sizes |= {"INPUTS": inputs, "OUTPUTS": outputs}
        takes = [("cell", inputs), ("constant", math.prod(shape)), ("constant", outputs)]
        super().__init__(takes, [("cell", outputs)], sizes, [1] * 16, source)
        along_axis = torch.tensor([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2
        self.from_taps = torch.kron(along_axis, along_axis)

    def matrices(self, kernel: Tensor, of_adjoint: bool = False) -> Tensor:
        if of_adjoint:
            kernel = kernel.transpose(0, 1).flip(tuple(range(2, kernel.dim())))
        outputs, inputs, pieces = *kernel.shape[:2], self.size // 3
        taps = kernel.reshape(outputs, inputs, self.planes, pieces, 3, pieces, 3)
        taps = taps.permute(4, 6, 2, 3, 5, 1, 0).flatten(2, 5)
        return (self.from_taps.to(taps.dtype) @ in_panels(taps).view(9, -1)).flatten()

    def twin(self, site: Site, x: Tensor, kernel: Tensor, bias: Tensor) -> tuple[Tensor]:
        return (site[0].convolve_in_torch(x, kernel, bias, 1, site[1], 1),)

    def squares(self, site: Site) -> tuple[int, Tensor]:
        return squares_of(site[0].extent, site[0].boundaries, self.size, site[1])

    def sizes(self, site: Site) -> dict[str, int]:
        cells, squares = site[0], self.squares(site)[0]
        rows = {"edge": cells.size * squares, "cell": cells.rows}
        return {"node": squares, "sender": cells.length, **rows}

    def tables(self, site: Site) -> Sequence[Tensor | None]:
        return [None, None, self.squares(site)[1], None]


@functools.lru_cache(maxsize=256)
def expected_gain(images: int, extent: tuple[int, ...], shape: tuple[int, ...]) -> float:
    """Costs are in multiplications of 16 numbers. Those of the other steps were measured."""
    outputs, inputs, *window = shape
    pieces, written, read = math.prod(window) // 9, math.ceil(outputs / 16), math.ceil(inputs / 16)
    if pieces * max(inputs, outputs) > LONGEST_ROW:
        return 0
    squares = images * math.prod(extent[:-2])
    squares *= math.prod(math.ceil(n / 2) for n in extent[-2:])
    for_square = 16 * pieces * inputs * written + 160 * (read * (1 + pieces) / 2 + written)
    weights = math.prod(shape)
    for_weight = 30 if weights < 10**6 else 70  # more don't stay in the cache
    cost = squares * for_square + weights * for_weight + 10**6
    return images * math.prod(extent) * 9 * pieces * inputs * written / cost


def is_promising(cells: Cells, shape: tuple[int, ...]) -> bool:
    """It comes before other checks, which would slow a small model."""
    if not can_remember() or count_dispatch_modes() or shape[-1] % 6 != 3:
        return False  # the sizes may be symbols
    return expected_gain(cells.size, cells.extent, shape) > LEAST_GAIN


class Winograd:
    """Each method gives None where torch should run the convolution."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.kernels: dict[Any, WinogradKernel] = {}

    def convolve(
        self, cells: Cells, x: Tensor, weight: Tensor, bias: Tensor | None, dilation: int
    ) -> Tensor | None:
        if not is_promising(cells, shape := weight.shape):
            return None
        if not runs_as_written([x, weight] if bias is None else [x, weight, bias]):
            return None
        # A mirrored border reads a cell twice, so its adjoint is no convolution.
        if x.itemsize == 2 or "reflect" in cells.boundaries:
            return None
        # What a masked kernel leaves out would cancel only up to rounding.
        if weight.count_nonzero().item() < (1 - MOST_ZEROS) * weight.numel():
            return None
        if shape not in self.kernels:
            with torch.device("cpu"), torch.inference_mode(False):
                self.kernels[shape] = WinogradKernel(shape, self.source)
        kernel, bias = self.kernels[shape], x.new_zeros(shape[0]) if bias is None else bias
        return kernel(kernel.twin, (cells, dilation), x, weight, bias)[0]

    def through(self, cells: Cells, layer: Any, x: Tensor) -> Tensor | None:
        if type(layer) not in (nn.Conv2d, nn.Conv3d):
            return None
        if not is_promising(cells, (layer.out_channels, layer.in_channels, *layer.kernel_size)):
            return None
        if not (is_centred_convolution(layer, cells) and set(cells.boundaries) == {"zeros"}):
            return None
        return self.convolve(cells, x, layer.weight, layer.bias, layer.dilation[0])
