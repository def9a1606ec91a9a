"""Long sums in short runs. Added one by one in float32, a million equal terms come out 1% off."""

import torch
from torch import Tensor

LONG_SUM = 256  # so many equal terms come out right to 3e-6
RUN_LENGTH = 64
RUNS_FROM = 2**20  # fewer numbers than this are added sooner in float64


def doubled(x: Tensor) -> Tensor:
    """In float64, on every device that has it."""
    return x if x.is_mps or not x.is_floating_point() else x.double()


class Runs:
    """Row r goes to the slot `index[r]`: its group's own, or if that is long, one of its runs'.

    The slots of the runs follow those of the groups.
    """

    def __init__(self, index: Tensor, counts: Tensor) -> None:
        self.groups = counts.shape[0]
        runs = (counts + RUN_LENGTH - 1) // RUN_LENGTH * (counts > RUN_LENGTH)
        self.long = runs.nonzero()[:, 0]
        self.owner = torch.repeat_interleave(runs[self.long])
        self.slots = self.groups + self.owner.shape[0]
        rows = (runs > 0)[index].nonzero()[:, 0]
        group = index[rows]
        # A hash of the row's number fills a group's runs evenly, with no need to sort.
        run = (rows * 2654435761 & 0xFFFFFFFF) * runs[group] >> 32
        self.index = index.index_put((rows,), (runs.cumsum(0) - runs)[group] + run + self.groups)

    def join(self, sums: Tensor) -> Tensor:
        """Each group's sum, from each slot's."""
        short, runs = sums.split([self.groups, self.slots - self.groups])
        return short.index_copy(0, self.long, self.long_sums(runs))

    def long_sums(self, runs: Tensor) -> Tensor:
        terms = doubled(runs)
        zeros = terms.new_zeros(self.long.shape[0], *runs.shape[1:])
        return zeros.index_add(0, self.owner, terms).to(runs.dtype)

    def spread(self, x: Tensor) -> Tensor:
        """Each group's value on its rows, by the route whose gradient is summed in runs."""
        copies = doubled(x.index_select(0, self.long)).index_select(0, self.owner)
        return torch.cat([x, copies.to(x.dtype)]).index_select(0, self.index)
