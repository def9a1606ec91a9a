"""The layer of a Fourier neural operator, in real numbers.

It uses the Hartley transform, whose waves are cos + sin. Only a few frequencies are kept, so each
axis is one thin matrix product, and the channels stay last.
"""

import math

import torch
from torch import Tensor, nn

from blueprint.runtime.core.derived import derived
from blueprint.runtime.core.groups import widened
from blueprint.runtime.core.modules import draw_as_linear
from blueprint.runtime.grid.cells import Cells


def hartley_waves(cells: int, highest: int, like: Tensor) -> Tensor:
    """[frequency, cell], from -highest to highest. Those that so few cells can't hold are 0."""
    frequencies = torch.arange(-highest, highest + 1, device=like.device)[:, None]
    phases = (frequencies * torch.arange(cells, device=like.device) % cells).to(widened(like).dtype)
    waves = math.sqrt(2) * torch.sin(phases * (2 * math.pi) / cells + math.pi / 4)
    return waves * (2 * frequencies.abs() < cells)


def joined_waves(x: Tensor) -> Tensor:
    """Between the coefficients of products of waves and those of plane waves, either way."""
    for axis in range(2, x.dim() - 1):
        earlier = x.flip(tuple(range(1, axis)))
        x = (x + earlier + (x - earlier).flip(axis)) / 2
    return x


def along_axis(matrix: Tensor, x: Tensor, axis: int) -> Tensor:
    rows = x.reshape(math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :]))
    product = torch.bmm(matrix.to(x.dtype).expand(rows.shape[0], -1, -1), rows)
    return product.view(*x.shape[:axis], matrix.shape[0], *x.shape[axis + 1 :])


def by_frequency(weight: Tensor) -> Tensor:
    """From [outputs, inputs, *frequencies] to [*frequencies, outputs, inputs]."""
    return weight.flatten(0, 1).flatten(1).T.contiguous().view(*weight.shape[2:], *weight.shape[:2])


def spectral_convolution(cells: Cells, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Frequency f is multiplied by (a + b + i (b - a)) / 2, for a = weight[f], b = weight[-f]."""
    highest, axes = weight.shape[0] // 2, tuple(range(1, weight.dim() - 1))
    waves = [hartley_waves(n, highest, weight[:0]) for n in cells.extent]
    x = cells.unpack(x)
    for axis in axes:
        x = along_axis(waves[axis - 1] / cells.extent[axis - 1], x, axis)
    # With the frequencies in one row, reversing it negates them.
    spectrum = joined_waves(x).flatten(1, -2).transpose(0, 1)
    halves = torch.cat([spectrum + spectrum.flip(0), spectrum - spectrum.flip(0)], 1) / 2
    products = torch.bmm(halves, weight.flatten(0, -3).mT)
    even, odd = products.unflatten(1, (2, cells.size)).unbind(1)
    x = joined_waves((even - odd.flip(0)).transpose(0, 1).unflatten(1, weight.shape[:-2]))
    for axis in reversed(axes):
        x = along_axis(waves[axis - 1].T, x, axis)
    return cells.pack(x if bias is None else x + bias.to(x.dtype))


class Spectral(nn.Module):
    def __init__(self, inputs: int, outputs: int, size: int, axes: int, bias: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, inputs, *[size] * axes))
        self.bias = nn.Parameter(torch.empty(outputs)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        draw_as_linear(self.weight.shape[1], self.weight, self.bias)

    def forward(self, cells: Cells, x: Tensor) -> Tensor:
        matrices = derived(self, "matrices", lambda: by_frequency(self.weight))
        return spectral_convolution(cells, x, matrices, self.bias)

    def extra_repr(self) -> str:
        outputs, inputs, size = self.weight.shape[:3]
        return f"{inputs}, {outputs}, modes={size // 2 + 1}"
