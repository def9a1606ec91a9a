"""Nodes, grouped into samples. Inside a model they are always the rows of a tensor."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from blueprint.runtime.core.checks import (
    as_size,
    below,
    checked_batch,
    range_complaint,
    require_tensor,
    tracing,
    whole_number,
)
from blueprint.runtime.core.data import is_data
from blueprint.runtime.core.groups import Groups
from blueprint.runtime.core.maxima import shared_max
from blueprint.runtime.core.waiting import is_deferred, read_now, rows_and_columns, when_read


class Nodes(Groups):
    """`index` gives each node's sample. `shape` is the node axes of a padded batch or a grid."""

    shape: tuple[int, ...]
    parts: tuple[Any, ...]  # of a union


class EqualSamples(Nodes):
    """Samples of `length` nodes each, one after another, so that pooling is a reshape."""

    def __init__(self, size: int, length: int, device: torch.device) -> None:
        self.size, self.length, self.device = size, length, device
        self.rows = size * length
        self.shape = (size, length)
        self.memo: dict[Any, Any] = {}

    @property
    def index(self) -> Tensor:  # type: ignore[override]
        samples = torch.arange(self.size, device=self.device)
        return self.remember("index", lambda: samples[:, None].expand(-1, self.length).flatten())

    def counts(self) -> Tensor:
        return torch.full((self.size,), self.length, device=self.device)

    def rank(self) -> Tensor:
        return torch.arange(self.length, device=self.device).repeat(self.size)

    def longest(self) -> int:
        return self.length if self.length > 0 else 1

    def pack(self, x: Tensor) -> Tensor:
        return x.flatten(0, len(self.shape) - 1)

    def unpack(self, x: Tensor) -> Tensor:
        return x.reshape(*self.shape, *x.shape[1:])

    def pad(self, x: Tensor) -> Tensor:
        if self.length == 0:
            return x.reshape(self.size, 0, *x.shape[1:]).sum(1, keepdim=True)
        return x.reshape(self.size, self.length, *x.shape[1:])

    def unpad(self, padded: Tensor) -> Tensor:
        return padded[:, : self.length].flatten(0, 1)

    def filled(self) -> Tensor | None:
        return None

    def spread(self, x: Tensor) -> Tensor:
        return x.unsqueeze(1).expand(-1, self.length, *x.shape[1:]).flatten(0, 1)

    def sum(self, x: Tensor) -> Tensor:
        return self.pad(x).sum(1)

    def mean(self, x: Tensor) -> Tensor:
        padded = self.pad(x)
        # A sum's gradient is a view, and a mean's a copy. But in half precision it may overflow.
        return padded.mean(1) if x.dtype.itemsize == 2 else padded.sum(1) / padded.shape[1]

    def max(self, x: Tensor) -> Tensor:
        return shared_max(self.pad(x), 1)

    def first(self, x: Tensor) -> Tensor:
        return self.pad(x)[:, 0]

    def last(self, x: Tensor) -> Tensor:
        return self.pad(x)[:, -1]


class UnreadNodes(Nodes):
    """Nodes on a device, whose sizes come with the checks. To use one sooner is to wait for all."""

    def __getattr__(self, name: str) -> Any:
        if name in ("size", "rows", "index", "places"):
            read_now()
        return object.__getattribute__(self, name)

    def expect_sizes(self, counts: Tensor) -> None:
        when_read(F.pad(counts, (0, 1), value=1).max(), lambda n: self.memo.update(longest=n))
        when_read(counts.square().sum(), lambda n: self.memo.update(pairs=n))


class UnreadBatch(UnreadNodes):
    def __init__(self, batch: Any, count: Any, rows: int, name: str) -> None:
        """The `count` of samples may be None, or lie on the device too."""
        is_long = isinstance(count, Tensor) and count.dtype == torch.long and count.dim() == 0
        known = None if is_long and is_deferred(count) else count
        batch = checked_batch(batch, known, rows, name)
        self.index, self.rows, self.memo = batch, rows, {}
        self.expect_sizes(Groups(batch.clamp(max=rows), rows + 1).counts())

        def check(largest: int) -> str | None:
            if largest > rows:
                self.memo.clear()  # the last samples were counted as one
            return range_complaint(name, self.size, largest) if rows else None

        largest = F.pad(batch, (0, 1)).max()
        if known is None:
            when_read(largest + 1 if count is None else count, self.keep_size)
        else:
            self.keep_size(known)
        when_read(largest, check)

    def keep_size(self, count: Any) -> None:
        self.size = whole_number(count, "num_samples")

    def longest(self) -> int:
        if "longest" not in self.memo:
            read_now()
        return super().longest()


class MaskedSamples(UnreadNodes):
    """The real nodes of a padded batch. Padding is dropped on entry, so nothing can read it."""

    def __init__(self, mask: Tensor) -> None:
        self.mask, self.shape = mask, (mask.shape[0], mask.shape[1])
        self.size, self.memo = mask.shape[0], {}
        if is_deferred(mask):
            self.expect_sizes(mask.sum(1))
            when_read(mask.sum(), self.find_rows)
        else:
            self.find_rows(None)

    def find_rows(self, count: int | None) -> None:
        self.index, self.places = rows_and_columns(self.mask, count)
        self.rows = self.index.shape[0]

    def rank(self) -> Tensor:
        return self.remember("rank", lambda: self.pack(self.mask.long().cumsum(1)) - 1)

    def longest(self) -> int:
        return self.shape[1] if self.shape[1] > 0 else 1

    def pack(self, x: Tensor) -> Tensor:
        return x[self.index, self.places]

    def unpack(self, x: Tensor) -> Tensor:
        return x.new_zeros(*self.shape, *x.shape[1:]).index_put((self.index, self.places), x)


def real_labels(x: Tensor, name: str, limit: int, nodes: Any) -> Tensor:
    """Padded labels as rows. On a device they are checked first, as packing them waits."""
    if is_deferred(x) and hasattr(nodes, "mask"):
        return nodes.pack(below(x.masked_fill(~nodes.mask, 0), name, limit))
    return below(nodes.pack(x), name, limit)


def place_labels(nodes: Nodes, name: str, limit: int) -> Tensor:
    """Each node's place in its sample, as a row of a table. Short samples need no check."""
    is_short = not tracing() and nodes.longest() <= limit
    return nodes.rank() if is_short else below(nodes.rank(), name, limit)


def padded_nodes(
    x: Any, name: str, axes: int, mask: Any, prefix: str = "", samples: int | None = None
) -> EqualSamples | MaskedSamples:
    """`prefix` starts the names of a further set's arguments, and `samples` is then known."""
    if is_data(x):
        raise ValueError(f"{name} must be a padded tensor. For a Data, use `domain: graph`")
    if require_tensor(x, name).dim() != axes:
        wanted = f"{axes} axes, starting with [batch, nodes]"
        raise ValueError(f"{name} must have {wanted}, but has shape {list(x.shape)}")
    if samples is not None and x.shape[0] != samples:
        raise ValueError(f"{name} has {x.shape[0]} samples, but the other inputs have {samples}")
    if mask is None:
        return EqualSamples(x.shape[0], x.shape[1], x.device)
    if isinstance(mask, tuple):
        raise ValueError(f"{prefix}mask must be a tensor: if this is a state, pass it as `state=`")
    if require_tensor(mask, f"{prefix}mask", x.shape[:2]).dtype != torch.bool:
        wanted = "torch.bool, true for real nodes"
        raise ValueError(f"{prefix}mask must be {wanted}, but is {mask.dtype}")
    return MaskedSamples(mask)


def batched_nodes(
    x: Any, name: str, axes: int, batch: Any, num_samples: Any, prefix: str = ""
) -> Nodes:
    """One node for each row of x. `prefix` starts the names of a further set's arguments."""
    if require_tensor(x, name).dim() != axes:
        wanted = f"{axes} ax{'is' if axes == 1 else 'es'}, with a row for each node"
        raise ValueError(f"{name} must have {wanted}, but has shape {list(x.shape)}")
    if isinstance(batch, Tensor) and batch.dim() == 2 and batch.shape[0] == 2 and not prefix:
        advice = "if it is edge_index, leave it out: no output of this model depends on `edges`"
        raise ValueError(f"batch must have one axis, but has shape {list(batch.shape)}; {advice}")
    if isinstance(batch, Tensor) and is_deferred(batch):
        return UnreadBatch(batch, num_samples, x.shape[0], f"{prefix}batch")
    batch = checked_batch(batch, num_samples, x.shape[0], f"{prefix}batch")
    if batch is None:
        return EqualSamples(1, x.shape[0], x.device)
    if num_samples is None:
        return Nodes(batch, as_size(torch.cat([batch, batch.new_zeros(1)]).max() + 1))
    return Nodes(batch, whole_number(num_samples, "num_samples"))


def counted_nodes(
    num_nodes: Any, batch: Any, num_samples: Any, like: Tensor, prefix: str = ""
) -> Nodes:
    """The nodes of a graph that has no node input to count them by."""
    if num_nodes is not None:
        rows = like.new_empty(whole_number(num_nodes, f"{prefix}num_nodes"), 0)
        return batched_nodes(rows, f"{prefix}num_nodes", 2, batch, num_samples, prefix)
    if batch is None:
        names = f"{prefix}num_nodes or {prefix}batch"
        raise ValueError(f"{names} must be given, as the model has no input on those nodes")
    return batched_nodes(batch, f"{prefix}batch", 1, batch, num_samples, prefix)
