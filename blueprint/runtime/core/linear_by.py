"""A `linear` whose weights each row's label chooses."""

import functools
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from blueprint.runtime.core.checks import can_remember, tracing
from blueprint.runtime.core.groups import Groups
from blueprint.runtime.core.memory import remembered
from blueprint.runtime.core.modules import draw_as_linear


class LabelTiles:
    """Rows are laid in tiles that each hold one label. Spare places repeat a row of that label."""

    def __init__(self, label: Tensor, labels: int) -> None:
        rows, groups = label.shape[0], Groups(label, labels)
        is_eager = can_remember() and label.is_cpu  # a device would have to be waited for
        in_use = int(groups.counts().count_nonzero()) if is_eager else labels
        self.only = int(label[0]) if is_eager and in_use == 1 else None
        self.tile = 32 if tracing() else min(max(rows // (4 * max(in_use, 1)), 1), 256)
        needed = (groups.counts() + self.tile - 1) // self.tile
        tiles = int(needed.sum()) if is_eager else rows // self.tile + labels
        self.places = (needed.cumsum(0) - needed)[label] * self.tile + groups.rank()
        numbers = torch.arange(rows, device=label.device)
        firsts = label.new_zeros(tiles).scatter_reduce(0, self.places // self.tile, numbers, "amax")
        self.sources = firsts.repeat_interleave(self.tile).scatter(0, self.places, numbers)
        self.owners = label.new_zeros(tiles).scatter(0, self.places // self.tile, label)


def linear_by(x: Tensor, label: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Each tile of rows is one product with its label's matrix."""
    labels, outputs, inputs = weight.shape
    make = functools.partial(LabelTiles, labels=labels)
    tiles = remembered("labels", make, label, labels) if label.is_cpu else make(label)
    if tiles.only is not None:
        return F.linear(x, weight[tiles.only], None if bias is None else bias[tiles.only])
    if not (can_remember() and label.is_cpu):  # there may be no row to repeat
        x = torch.cat([x, x.new_zeros(1, *x.shape[1:])])
    rows = tiles.tile * math.prod(x.shape[1:-1])
    tiled = x.index_select(0, tiles.sources).view(tiles.owners.shape[0], rows, inputs)
    products = tiled @ weight.index_select(0, tiles.owners).mT
    if bias is not None:
        products = products + bias.index_select(0, tiles.owners)[:, None].to(products.dtype)
    products = products.view(tiles.sources.shape[0], *x.shape[1:-1], outputs)
    return products.index_select(0, tiles.places)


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
