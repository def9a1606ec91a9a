"""Long sums in short runs. Added one by one in float32, a million equal terms come out 1% off."""

import torch
from torch import Tensor

LONG_SUM = 256  # in float32, up to this many equal terms add up right to 3e-6
RUN_LENGTH = 64  # a longer sum is cut into runs of this length, which are added in float64
RUNS_FROM = 2**20  # with fewer numbers than this, it is faster to add them all in float64
FEW_TERMS = 2**12  # with fewer than this, that is faster even than to find the longest sum
HAVE_FLOAT64 = ("cpu", "cuda", "meta")  # Apple's GPUs don't, nor do some of Intel's


def doubled(x: Tensor) -> Tensor:
    """In float64 if the device has it, so that a long sum loses no digits."""
    least = torch.float64 if x.is_cpu or x.device.type in HAVE_FLOAT64 else torch.float32
    return x.to(torch.promote_types(x.dtype, least)) if x.is_floating_point() else x


class Runs:
    """Splits each long group into runs, whose partial sums are then added in float64.

    Row r is added to the slot `index[r]`. Each group has a slot, and after those each run has one.
    A run belongs to the group `owners[run]`, whose first run is `firsts[run]`. A device isn't asked
    how many runs there are: it gets the most that there may be, and the spare ones stay empty.
    """

    def __init__(self, index: Tensor, counts: Tensor) -> None:
        self.groups, device = counts.shape[0], index.device
        runs = (counts + RUN_LENGTH - 1) // RUN_LENGTH * (counts > RUN_LENGTH)
        ends = runs.cumsum(0)
        total = int(ends[-1]) if index.is_cpu else 2 * len(index) // RUN_LENGTH
        self.slots = self.groups + total
        self.owners = torch.searchsorted(ends[:-1], torch.arange(total, device=device), right=True)
        self.firsts = torch.searchsorted(self.owners, self.owners)
        is_long = (runs > 0)[index]
        rows = is_long.nonzero()[:, 0] if index.is_cpu else torch.arange(len(index), device=device)
        group = index[rows]
        # A hash of the row's number fills a group's runs evenly, with no need to sort.
        run = (rows * 2654435761 & 0xFFFFFFFF) * runs[group] >> 32
        slots = (ends - runs)[group] + run + self.groups
        self.index = (
            index.index_put((rows,), slots) if index.is_cpu else slots.where(is_long, index)
        )

    def join(self, sums: Tensor) -> Tensor:
        """Each group's sum, from each slot's."""
        short, runs = sums.split([self.groups, self.slots - self.groups])
        terms = doubled(runs)
        totals = torch.zeros_like(terms).index_add(0, self.firsts, terms)
        return short.index_add(0, self.owners, totals.to(sums.dtype))

    def spread(self, x: Tensor) -> Tensor:
        """Copies each group's value to its rows, so that the gradient is also summed in runs."""
        copies = doubled(x.index_select(0, self.owners)).index_select(0, self.firsts)
        return torch.cat([x, copies.to(x.dtype)]).index_select(0, self.index)
