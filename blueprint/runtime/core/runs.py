"""Long sums in short runs. Added one by one in float32, a million equal terms come out 1% off."""

import torch
from torch import Tensor

LONG_SUM = 256  # in float32, up to this many equal terms add up right to 3e-6
RUN_LENGTH = 64  # a longer sum is cut into runs of this length, which are added in float64
RUNS_FROM = 2**20  # with fewer numbers than this, it is faster to add them all in float64


def doubled(x: Tensor) -> Tensor:
    """In float64, so that a long sum loses no digits. Apple's GPUs have only float32."""
    return x.to(torch.float32 if x.is_mps else torch.float64) if x.is_floating_point() else x


class Runs:
    """Splits each long group into runs, whose partial sums are then added in float64.

    Row r is added to the slot `index[r]`. Each group has a slot, and after those each run has one.
    `long` lists the groups that are split, and `owner` gives each run's place in that list.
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
        """Copies each group's value to its rows, so that the gradient is also summed in runs."""
        copies = doubled(x.index_select(0, self.long)).index_select(0, self.owner)
        return torch.cat([x, copies.to(x.dtype)]).index_select(0, self.index)
