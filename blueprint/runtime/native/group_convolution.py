"""Convolutions between regular fields, in the Fourier basis of the turns that keep the grid.

Under a larger group, such as C8, each field is several regular fields of that subgroup.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from blueprint.groups.actions import Action, only_reorders, spanning_tree
from blueprint.groups.windows import window_action, window_offsets
from blueprint.runtime.core.derived import derived
from blueprint.runtime.core.group_fourier import fourier_basis
from blueprint.runtime.core.invariants import invariants_of, signed_sources
from blueprint.runtime.core.layer_calls import is_unhooked
from blueprint.runtime.grid.cells import Cells
from blueprint.runtime.grid.kernels import GroupKernel
from blueprint.runtime.native.convolution import ConvolutionKernel, Site, in_panels
from blueprint.runtime.native.products import runs_as_written

LEAST_SAVED_IN_TRAINING = 2**20  # it pays for taking the weights to the basis and back


@functools.lru_cache(maxsize=16)
def cells_around(extent: tuple[int, ...], boundaries: Any, size: int, dilation: int) -> Tensor:
    """[cell, offset]: the number of the cell there, or -1 beyond a `zeros` boundary."""
    cells, found = Cells(1, extent, boundaries, torch.device("cpu")), []
    for offset in window_offsets(size, len(extent)):
        places = [cells.steps(n) + dilation * step for n, step in zip(extent, offset, strict=True)]
        rows = cells.rows_at(places).view(extent)
        for axis, (place, n) in enumerate(zip(places, extent, strict=True)):
            if boundaries[axis] == "zeros":
                rows.movedim(axis, 0)[(place < 0) | (place >= n)] = -1
        found.append(rows.flatten())
    return torch.stack(found, 1).int()


class FourierKernel(ConvolutionKernel):
    """It takes x, the identity element's kernel [outputs, inputs, element, offset], and a bias."""

    def __init__(self, layer: GroupKernel, source: str) -> None:
        still = tuple(range(1, len(layer.cube) + 1))
        pairs = zip(layer.group, layer.axes, strict=True)
        moves, axes = zip(
            *(x for x in pairs if only_reorders(x[1:]) and x[1] != still), strict=True
        )
        order = len(spanning_tree(moves)) + 1
        self.cosets, self.size = layer.order // order, layer.cube[0]
        self.group: Action = tuple(
            tuple((old - 1) // self.cosets + 1 for old in move[:: self.cosets]) for move in moves
        )
        self.identity, self.window = layer.identity // self.cosets, window_action(axes, self.size)
        self.fourier = fourier_basis(self.group, self.identity)
        moved = signed_sources(self.group, self.window).argsort(1)[self.fourier.numbers.argsort()]
        self.moved, offsets = moved.int(), moved.shape[1]
        # Where in a kernel each element's weight for each offset lies, and the adjoint's.
        self.taps = (torch.arange(order)[:, None] * offsets + moved).flatten()
        backwards = torch.arange(offsets).flip(0)
        self.adjoint_taps = (self.fourier.inverses[:, None] * offsets + backwards).flatten()
        outputs, inputs = (self.cosets * n for n in layer.fields)
        self.dimensions = [x.shape[2] for x in self.fourier.blocks for _ in range(x.shape[1])]
        sizes = {"ORDER": order, "OFFSETS": offsets, "INPUTS": inputs, "OUTPUTS": outputs}
        weights = ("constant", outputs * inputs * order * offsets)
        takes = [("edge", order, inputs), weights, ("constant", outputs)]
        super().__init__(takes, [("edge", order, outputs)], sizes, self.dimensions, source)

        # In multiplications of 16 numbers, for each cell.
        transforms = order**2 * (offsets * math.ceil(inputs / 16) + math.ceil(outputs / 16))
        products = sum(d * offsets * inputs * math.ceil(d * outputs / 16) for d in self.dimensions)
        self.saved = order**2 * offsets * inputs * outputs / 16 - 1.3 * (2 * transforms + products)

    def kernel_of(self, layer: GroupKernel) -> Tensor:
        if self.cosets == 1:
            return layer.weight.flatten(3)
        own = layer.sampled().unflatten(0, (len(self.group[0]), -1))[self.identity].flatten(2)
        return own.unflatten(1, (len(self.group[0]), -1)).transpose(1, 2)

    def matrices(self, kernel: Tensor, of_adjoint: bool = False) -> Tensor:
        taps = self.taps
        if of_adjoint:
            kernel, taps = kernel.transpose(0, 1), self.adjoint_taps
        outputs, _, order, _ = kernel.shape
        weights = kernel.flatten(2).permute(2, 1, 0)[taps].reshape(order, -1)
        found = []
        for blocks in self.fourier.blocks:
            _, spaces, d, _ = blocks.shape
            entries = (blocks.flatten(1).T.to(weights.dtype) @ weights).view(spaces, d, -1, outputs)
            found.append(in_panels(entries.transpose(1, 2).flatten(2)))
        return torch.cat(found)

    def twin(self, site: Site, x: Tensor, kernel: Tensor, bias: Tensor) -> tuple[Tensor]:
        (cells, dilation), order = site, x.shape[1]
        basis = invariants_of(self.group, (self.group, self.group, self.window), self.identity)
        copies = basis.expand(kernel.flatten(2)).permute(0, 3, 2, 1, 4).flatten(3).flatten(0, 1)
        weight = copies.unflatten(1, (self.size,) * len(cells.extent)).movedim(-1, 1)
        y = cells.convolve_in_torch(x.flatten(1), weight, bias.repeat(order), 1, dilation, 1)
        return (y.unflatten(1, (order, -1)),)

    def basis(self, like: Tensor) -> Tensor:
        return self.fourier.transform.to(like.dtype)

    def sizes(self, site: Site) -> dict[str, int]:
        return {"node": site[0].length, "sender": site[0].length, "edge": site[0].rows}

    def tables(self, site: Site) -> Sequence[Tensor | None]:
        cells, dilation = site
        around = cells_around(cells.extent, cells.boundaries, self.size, dilation)
        return [None, None, around, self.moved]


class GroupConvolution:
    """Calls a layer, or where that is faster and the layer is plain, runs it in C."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.kernels: dict[Any, FourierKernel] = {}

    def convolve(self, layer: Any, cells: Cells, x: Tensor, dilation: int = 1) -> Tensor:
        is_plain = type(layer) is GroupKernel and is_unhooked(layer)
        suits = is_plain and runs_as_written([x, layer.weight]) and x.dtype.itemsize > 2
        # A mirrored border reads a cell twice, so its adjoint is no convolution.
        if not suits or "reflect" in cells.boundaries:
            return layer(cells, x, dilation)
        key = layer.group, layer.axes, layer.fields, layer.cube
        if key not in self.kernels:
            with torch.device("cpu"), torch.inference_mode(False):
                self.kernels[key] = FourierKernel(layer, self.source)
        kernel, site = self.kernels[key], (cells, dilation)
        least = LEAST_SAVED_IN_TRAINING if torch.is_grad_enabled() else 0
        if not (kernel.saved * cells.rows > least and kernel.is_ready(kernel.twin, [x], 0)):
            return layer(cells, x, dilation)
        bias = x.new_zeros(layer.fields[0]) if layer.bias is None else layer.bias
        fields = x.reshape(x.shape[0], *kernel.takes[0][1:])
        if kernel.cosets > 1:
            bias = bias.repeat(kernel.cosets)
        if torch.is_grad_enabled() or not x.dtype == layer.weight.dtype == bias.dtype:
            (y,) = kernel(kernel.twin, site, fields, kernel.kernel_of(layer), bias)
        else:
            matrices = derived(layer, "fourier", lambda: kernel.matrices(kernel.kernel_of(layer)))
            y = kernel.convolved(site, fields, matrices, bias)
        return y.view(x.shape[0], layer.order, layer.fields[0])
