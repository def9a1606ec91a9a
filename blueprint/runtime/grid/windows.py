"""The edges from the cells around each cell of a grid."""

import torch
from torch import Tensor

from blueprint.groups.windows import window_offsets
from blueprint.runtime.core.memory import remembered
from blueprint.runtime.core.tables import numbers_like
from blueprint.runtime.graph.edges import Edges
from blueprint.runtime.grid.cells import Cells


class Windows(Edges):
    """The edges of each cell's window, listed by offset, so that each offset is one product."""

    def __init__(self, cells: Cells, width: int) -> None:
        self.offsets = window_offsets(width, len(cells.extent))
        senders, receivers = [], []
        for offset in self.offsets:
            places = [cells.steps(n) for n in cells.extent]
            for axis, step in enumerate(offset):
                if cells.boundaries[axis] == "zeros":
                    places[axis] = places[axis][-step:] if step <= 0 else places[axis][:-step]
            receivers.append(cells.rows_at(places))
            senders.append(cells.rows_at([x + o for x, o in zip(places, offset, strict=True)]))
        self.lengths = [rows.shape[0] for rows in receivers]
        super().__init__(torch.cat(senders), torch.cat(receivers), cells.rows)

    def displacements(self, like: Tensor) -> Tensor:
        offsets = numbers_like(tuple(self.offsets), like)
        return torch.cat([x.expand(n, -1) for x, n in zip(offsets, self.lengths, strict=True)])

    def apply_kernel(self, x: Tensor, weight: Tensor) -> Tensor:
        """Each edge's row times its offset's matrix, from a convolution's weight."""
        pairs = zip(x.split(self.lengths), weight.flatten(2).unbind(2), strict=True)
        return torch.cat([rows @ matrix.T for rows, matrix in pairs])


def window_edges(cells: Cells, width: int) -> Windows:
    key = (cells.shape, cells.boundaries, width, cells.device)
    nothing = torch.empty(0, device="cpu")  # the key says it all
    return remembered("windows", lambda _: Windows(cells, width), nothing, key, 8)
