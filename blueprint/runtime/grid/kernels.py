"""Convolution kernels that commute with a point group."""

import math

import torch
from torch import Tensor, nn

from blueprint.groups.permutations import Motion, point_group, shared_taps
from blueprint.runtime.core.modules import draw_as_linear
from blueprint.runtime.grid.cells import Cells
from blueprint.runtime.grid.windows import Windows


class GroupKernel(nn.Module):
    """A map to regular fields, [rows, group element, field], from such fields or from scalars.

    It holds the identity element's kernel. Each other element uses a moved copy of it.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int,
        generators: tuple[Motion, ...],
        lifts: bool = False,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        super().__init__()
        group = point_group(generators)
        self.order, self.groups, self.window = len(group), groups, (size,) * len(group[0])
        elements = () if lifts else (self.order,)
        shape = (inputs // groups, *elements, *self.window)
        self.weight = nn.Parameter(torch.empty(outputs, *shape))
        self.bias = nn.Parameter(torch.empty(outputs)) if bias else None
        # No buffer: tools average those, and leave them empty when they load on to `meta`.
        self.taps = torch.tensor(shared_taps(generators, size, lifts), device="cpu")
        self.reset_parameters()

    def reset_parameters(self) -> None:
        draw_as_linear(math.prod(self.weight.shape[1:]), self.weight, self.bias)

    def expanded(self) -> Tensor:
        """The weight of the plain convolution between `as_channels` of input and output."""
        outputs, inputs = self.weight.shape[:2]
        taps = self.taps.to(self.weight.device, non_blocking=True)
        copies = self.weight.flatten(2).movedim(2, 0).contiguous().index_select(0, taps)
        fields = (self.groups, outputs // self.groups, inputs)
        copies = copies.view(self.order, math.prod(self.window), -1, *fields)
        weight = copies.permute(3, 0, 4, 1, 2, 5).reshape(self.order * outputs, *self.window, -1)
        return weight.movedim(-1, 1)

    def as_channels(self, x: Tensor) -> Tensor:
        """Fields as plain channels, in which each of `groups` is contiguous."""
        if x.dim() == 2:
            return x
        return x.unflatten(2, (self.groups, -1)).transpose(1, 2).flatten(1)

    def as_fields(self, x: Tensor) -> Tensor:
        return x.unflatten(1, (self.groups, self.order, -1)).transpose(1, 2).flatten(2)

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
        if bias is not None:
            bias = self.as_channels(bias.expand(1, self.order, -1))[0].contiguous()
        x = self.as_channels(x)
        x = cells.convolve(x, self.expanded(), bias, stride, dilation, self.groups)
        return self.as_fields(x)

    def extra_repr(self) -> str:
        return f"{list(self.weight.shape)}, shared by {self.order} group elements"
