"""Rows that belong to groups: edges to their receivers, nodes to their samples."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.checks import as_size, can_remember, require
from blueprint.runtime.core.functions import root
from blueprint.runtime.core.internals import exporting
from blueprint.runtime.core.recurrence import call_recurrent
from blueprint.runtime.core.runs import FEW_TERMS, HAVE_FLOAT64, LONG_SUM, RUNS_FROM, Runs, doubled


def per_row(values: Tensor, x: Tensor) -> Tensor:
    """One number for each row, shaped to broadcast against x."""
    return values[(...,) + (None,) * (x.dim() - 1)]


def widened(x: Tensor) -> Tensor:
    """Half precision as float32, because it would lose the small terms of a long sum."""
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


class Groups:
    """Row r belongs to group `index[r]`, of `size` groups. An empty group reduces to 0."""

    def __init__(self, index: Tensor, size: int) -> None:
        self.index, self.size, self.rows = index, size, index.shape[0]
        self.memo: dict[Any, Any] = {}

    def remember(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self.memo:
            self.memo[key] = make()
        return self.memo[key]

    def counts(self) -> Tensor:
        if "counts" not in self.memo:
            ones = torch.ones_like(self.index)
            self.memo["counts"] = ones.new_zeros(self.size).scatter_add(0, self.index, ones)
        return self.memo["counts"]

    def degree(self, like: Tensor) -> Tensor:
        return self.counts().to(like.dtype).unsqueeze(-1)

    def rank(self) -> Tensor:
        """How many earlier rows share each row's group."""

        def count_earlier() -> Tensor:
            groups, order = self.index.sort(stable=True)
            starts = self.counts().cumsum(0) - self.counts()
            ranks = torch.arange(self.rows, device=order.device) - starts[groups]
            return torch.zeros_like(order).scatter(0, order, ranks)

        return self.remember("rank", count_earlier)

    def is_long(self) -> bool:
        """Whether a group may have too many rows for float32 to add one by one."""
        if not can_remember():
            return True
        return self.rows > LONG_SUM and (not self.index.is_cpu or self.longest() > LONG_SUM)

    def runs(self) -> Runs | None:
        if not (can_remember() and self.is_long()):
            return None
        return self.remember("runs", lambda: Runs(self.index, self.counts()))

    def for_adding(self, x: Tensor) -> tuple[Tensor, Runs | None]:
        """x in a dtype that is wide enough for its sums, and the runs to add it in, if any."""
        numbers = self.rows * x.shape[1:].numel() if can_remember() else 0
        if x.is_cpu and 0 < numbers < FEW_TERMS and self.rows > LONG_SUM:
            return doubled(x), None
        if not self.is_long():
            return widened(x), None
        if numbers >= RUNS_FROM or x.device.type not in HAVE_FLOAT64:
            return widened(x), self.runs()
        return doubled(x), None

    def spread(self, x: Tensor) -> Tensor:
        """Each group's value, on each of its rows."""
        if not (x.requires_grad and torch.is_grad_enabled()) or exporting():
            return x.index_select(0, self.index)
        wide, runs = self.for_adding(x)
        return (runs.spread(wide) if runs else wide.index_select(0, self.index)).to(x.dtype)

    def sum(self, x: Tensor) -> Tensor:
        terms, runs = self.for_adding(x)
        index, slots = (runs.index, runs.slots) if runs else (self.index, self.size)
        sums = terms.new_zeros(slots, *x.shape[1:])
        sums = sums.scatter_add(0, per_row(index, x).expand_as(x), terms)
        return (runs.join(sums) if runs else sums).to(x.dtype)

    def mean(self, x: Tensor) -> Tensor:
        return (self.sum(widened(x)) / per_row(self.counts().clamp(min=1), x)).to(x.dtype)

    def max(self, x: Tensor) -> Tensor:
        # A start of 0 would take a share of the gradient wherever the maximum is 0.
        start = x.new_full((self.size, *x.shape[1:]), -torch.inf)
        largest = start.scatter_reduce(0, per_row(self.index, x).expand_as(x), x, "amax")
        return largest.masked_fill(per_row(self.counts() == 0, x), 0)

    def min(self, x: Tensor) -> Tensor:
        return 0 - self.max(-x)

    def std(self, x: Tensor) -> Tensor:
        # Measured from one of its own rows, a group of equal rows gives exactly 0.
        gaps = widened(x) - self.spread(self.max(x.detach()))
        return root(self.mean((gaps - self.spread(self.mean(gaps))).square())).to(x.dtype)

    def middle(self, x: Tensor) -> Tensor:
        """Each group's lower median, where the group has no NaN."""
        counts = self.counts()
        # Selecting is faster than sorting all rows twice, unless a hub makes the padding large.
        if can_remember() and x.is_cpu and self.size * self.longest() <= 8 * self.rows:
            # Torch's median of an expanded tensor reads memory that was never written.
            padded, filled = self.pad(x).contiguous(), self.filled()
            if filled is not None:
                padded = torch.where(filled[(...,) + (None,) * (x.dim() - 1)], padded, torch.nan)
            return padded.nanmedian(1).values.masked_fill(per_row(counts == 0, x), 0)
        order = x.argsort(0)
        order = order.gather(0, self.index[order].argsort(dim=0, stable=True))
        ascending = torch.cat([x.gather(0, order), x.new_zeros(1, *x.shape[1:])])
        places = counts.cumsum(0) - counts + (counts - 1) // 2
        return ascending[torch.where(counts > 0, places, self.rows)]

    def median(self, x: Tensor) -> Tensor:
        fixed = x.detach()
        largest = self.max(fixed)
        median = torch.where(largest.isnan(), largest, self.middle(fixed))
        ties = (fixed == self.spread(median)) & fixed.isfinite()
        zeros = torch.where(ties, x - fixed, 0)  # they carry the gradient
        return median + (self.sum(zeros) / self.sum(ties.to(x.dtype)).clamp(min=1))

    def first(self, x: Tensor) -> Tensor:
        return self.sum(x.masked_fill(per_row(self.rank() != 0, x), 0))

    def last(self, x: Tensor) -> Tensor:
        earlier = self.rank() + 1 != self.spread(self.counts())
        return self.sum(x.masked_fill(per_row(earlier, x), 0))

    def softmax(self, x: Tensor) -> Tensor:
        weights = (widened(x) - self.spread(self.max(x.detach()))).exp()
        return (weights / self.spread(self.sum(weights))).to(x.dtype)

    def longest(self) -> int:
        """The number of rows in the largest group, or 1 if there are no rows."""
        return self.remember(
            "longest", lambda: as_size(torch.cat([self.counts(), self.index.new_ones(1)]).max())
        )

    def pad(self, x: Tensor) -> Tensor:
        """The rows as [group, rank, ...], followed by zeros."""
        padded = x.new_zeros(self.size, self.longest(), *x.shape[1:])
        return padded.index_put((self.index, self.rank()), x)

    def unpad(self, padded: Tensor) -> Tensor:
        return padded[self.index, self.rank()]

    def filled(self) -> Tensor | None:
        """Which places of `pad` hold a row, or None if all do."""
        return torch.arange(self.longest(), device=self.index.device) < self.counts()[:, None]

    def concatenate(self, x: Tensor, n: int, name: str) -> Tensor:
        """Each group's n rows side by side."""
        counts = self.counts()
        require((counts == n) | (counts == 0), f"{name}: flatten({n}) needs exactly {n} nodes")
        places = self.index, self.rank().clamp(max=n - 1)
        padded = x.new_zeros(self.size, n, *x.shape[1:]).index_put(places, x)
        return padded.movedim(1, -2).flatten(-2)

    def recur(self, cell: torch.nn.Module, x: Tensor) -> Tensor:
        """An LSTM or GRU's output at each row, run along each group."""
        return self.unpad(call_recurrent(cell, self.pad(x)))
