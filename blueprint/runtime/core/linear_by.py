"""A `linear` whose weights each row's label chooses."""

import torch
from torch import Tensor, nn

from blueprint.runtime.core.checks import tracing
from blueprint.runtime.core.groups import Groups
from blueprint.runtime.core.modules import draw_as_linear


def linear_by(x: Tensor, label: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Rows with one label are laid in tiles, and each tile is one product with its matrix."""
    rows, (labels, outputs, inputs) = x.shape[0], weight.shape
    tile = 32 if tracing() else min(max(rows // (4 * labels), 1), 256)
    groups, tiles = Groups(label, labels), rows // tile + labels
    needed = (groups.counts() + tile - 1) // tile
    places = (needed.cumsum(0) - needed)[label] * tile + groups.rank()
    owners = label.new_zeros(tiles).scatter(0, places // tile, label)
    tiled = x.new_zeros(tiles * tile, *x.shape[1:]).index_copy(0, places, x)
    products = tiled.view(tiles, -1, inputs) @ weight.index_select(0, owners).mT
    if bias is not None:
        products = products + bias.index_select(0, owners)[:, None].to(products.dtype)
    return products.view(tiles * tile, *x.shape[1:-1], outputs).index_select(0, places)


class LinearBy(nn.Module):
    def __init__(self, labels: int, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(labels, outputs, inputs))
        self.bias = nn.Parameter(torch.empty(labels, outputs)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        draw_as_linear(self.weight.shape[2], self.weight, self.bias)

    def forward(self, x: Tensor, label: Tensor) -> Tensor:
        return linear_by(x, label, self.weight, self.bias)

    def extra_repr(self) -> str:
        labels, outputs, inputs = self.weight.shape
        return f"{labels}, {inputs}, {outputs}, bias={self.bias is not None}"
