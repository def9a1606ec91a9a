"""Several node sets: their samples, their unions, and tables of their pairs."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.checks import as_size, whole_number
from blueprint.runtime.core.nodes import EqualSamples, MaskedSamples, Nodes
from blueprint.runtime.core.waiting import is_deferred
from blueprint.runtime.graph.edges import Edges


def sample_count(
    batches: Sequence[Any], padded: Sequence[Any], num_samples: Any = None, unread: bool = False
) -> Any:
    """From all the sets, as one may have no node in the last sample. It may be left `unread`."""
    if num_samples is not None:
        return whole_number(num_samples, "num_samples")
    for x in padded:
        if isinstance(x, Tensor) and x.dim() > 0:
            return x.shape[0]
    numbers = [x.long() for x in batches if isinstance(x, Tensor) and x.dim() == 1]
    if not numbers:
        return 1
    count = torch.cat([*numbers, numbers[0].new_zeros(1)]).max() + 1
    return count if unread and is_deferred(count) else as_size(count)


def by_sample(x: Tensor, nodes: Any) -> Tensor:
    """The rows as [batch, node, ...], each in the place that the caller gave it."""
    if isinstance(nodes, MaskedSamples):
        return nodes.unpack(x)
    return x.reshape(nodes.size, nodes.length, *x.shape[1:])


def union_of(*parts: Any) -> Any:
    """In each sample, the nodes of one part and then of the next."""
    union: Nodes
    if all(isinstance(x, EqualSamples) for x in parts):
        union = EqualSamples(parts[0].size, sum(x.length for x in parts), parts[0].device)
    elif all(isinstance(x, (EqualSamples, MaskedSamples)) for x in parts):
        masks = [by_sample(torch.ones_like(x.index, dtype=torch.bool), x) for x in parts]
        union = MaskedSamples(torch.cat(masks, 1))
    else:
        union = Nodes(torch.cat([x.index for x in parts]), parts[0].size)
    union.parts = parts
    return union


def join_parts(union: Any, *values: Tensor) -> Tensor:
    if not isinstance(union, (EqualSamples, MaskedSamples)):
        return torch.cat(values)
    pairs = zip(values, union.parts, strict=True)
    return union.pack(torch.cat([by_sample(x, part) for x, part in pairs], 1))


def only_part(x: Tensor, union: Any, number: int) -> Tensor:
    earlier, part = union.parts[:number], union.parts[number]
    if not isinstance(union, (EqualSamples, MaskedSamples)):
        start = sum(nodes.rows for nodes in earlier)
        return x[start : start + part.rows]
    *before, own = (
        y.length if isinstance(y, EqualSamples) else y.shape[1] for y in (*earlier, part)
    )
    places = by_sample(x, union)[:, sum(before) : sum(before) + own]
    return part.pack(places) if isinstance(part, MaskedSamples) else places.flatten(0, 1)


def dense_pairs(x: Tensor, edges: Edges, senders: Any, receivers: Any) -> Tensor:
    """A value on edges as [batch, *receivers, *senders, ...], with 0 where there is no edge."""
    j, i = (y.places if isinstance(y, MaskedSamples) else y.rank() for y in (senders, receivers))
    width, height = (
        y.length if isinstance(y, EqualSamples) else y.shape[1] for y in (senders, receivers)
    )
    places = receivers.index[edges.index], i[edges.index], j[edges.sender]
    table = x.new_zeros(receivers.size, height, width, *x.shape[1:])
    table = table.index_put(places, x, accumulate=True)
    return table.reshape(*receivers.shape, *senders.shape[1:], *x.shape[1:])


def sparse_pairs(x: Tensor, edges: Edges) -> Tensor:
    """A value on edges as a sparse [receivers, senders, ...]. Repeated edges add up."""
    shape = (edges.size, edges.senders, *x.shape[1:])
    places = torch.stack([edges.index, edges.sender])
    return torch.sparse_coo_tensor(places, x, shape, check_invariants=False).coalesce()
