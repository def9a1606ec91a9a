"""Convolution kernels that commute with a point group."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from blueprint.groups.actions import Action, only_reorders
from blueprint.groups.windows import window_action
from blueprint.runtime.core.derived import derived
from blueprint.runtime.core.group_layers import GroupLayer
from blueprint.runtime.core.tables import moved_table
from blueprint.runtime.grid.blocks import Blocks
from blueprint.runtime.grid.cells import Cells
from blueprint.runtime.grid.rings import ring_filters
from blueprint.runtime.grid.spectral import by_frequency, spectral_convolution
from blueprint.runtime.grid.windows import Windows


class SteerableLayer(GroupLayer):
    """A matrix for each cell of a cube of side `size`. `axes` is the group's action on offsets."""

    def __init__(
        self, inputs: int, outputs: int, size: int, group: Action, axes: Action, **options: Any
    ) -> None:
        window, cube = window_action(axes, size), (size,) * len(axes[0])
        stored = cube if only_reorders(axes) else (len(window[0]),)
        super().__init__(inputs, outputs, group, window=window, window_shape=stored, **options)
        self.axes, self.cube = axes, cube
        self.filters = None if only_reorders(axes) else ring_filters(size)

    def expanded(self) -> Tensor:
        """The weight of the plain convolution between `as_channels` of input and output."""
        return derived(self, "expanded", self.sampled)

    def sampled(self) -> Tensor:
        weight = self.matrices()
        if self.filters is not None:
            weight = moved_table(self.filters, weight) @ weight
        return weight.contiguous().unflatten(1, self.cube).movedim(-1, 1)


class GroupKernel(SteerableLayer):
    def summands(self) -> int:
        return self.fields[1] * self.basis.sizes[1] * self.basis.sizes[2]

    def on_edges(self, edges: Windows, x: Tensor) -> Tensor:
        return self.as_fields(edges.apply_kernel(self.as_channels(x), self.expanded()))

    def forward(self, site: Cells | Windows, x: Tensor, dilation: int = 1) -> Tensor:
        if isinstance(site, Windows):
            return self.on_edges(site, x)
        return self.convolve(site, x, self.bias, dilation=dilation)

    def convolve(
        self,
        cells: Cells,
        x: Tensor,
        bias: Tensor | None = None,
        stride: int = 1,
        dilation: int = 1,
    ) -> Tensor:
        x = self.as_channels(x)
        x = cells.convolve(x, self.expanded(), self.biases(bias), stride, dilation, self.groups)
        return self.as_fields(x)


class GroupUnpool(SteerableLayer):
    """A transposed convolution whose stride is its size."""

    def forward(self, blocks: Blocks, x: Tensor) -> Tensor:
        matrices = self.expanded().flatten(2).movedim(2, 0)
        bias = self.biases(self.bias)
        biases = None if bias is None else bias.repeat(len(matrices))
        cubes = F.linear(self.as_channels(x), matrices.flatten(0, 1), biases)
        return self.as_fields(blocks.unpad(cubes.unflatten(1, matrices.shape[:2]), bias))


class GroupSpectral(SteerableLayer):
    """The group moves frequencies as it moves offsets, so they share their weights alike."""

    def forward(self, cells: Cells, x: Tensor) -> Tensor:
        matrices = derived(self, "matrices", lambda: by_frequency(self.sampled()))
        x, bias = self.as_channels(x), self.biases(self.bias)
        return self.as_fields(spectral_convolution(cells, x, matrices, bias))
