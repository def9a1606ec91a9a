"""Functions along the real steps of each sequence. `nodes.pad` closes the holes of a mask."""

from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.checks import can_remember
from blueprint.runtime.core.groups import Groups, per_row, widened
from blueprint.runtime.core.nodes import Nodes
from blueprint.runtime.core.twins import transformed


def delayed(padded: Tensor, steps: int = 1) -> Tensor:
    """Each step holds an earlier one, and the first ones hold 0."""
    return torch.cat([torch.zeros_like(padded[:, :steps]), padded], 1)[:, : padded.shape[1]]


def previous_step(x: Tensor, nodes: Nodes, steps: int = 1) -> Tensor:
    return nodes.unpad(delayed(nodes.pad(x), steps))


def reverse_steps(x: Tensor, nodes: Nodes) -> Tensor:
    padded = nodes.pad(x)
    if nodes.filled() is None:
        return nodes.unpad(padded.flip(1))
    return padded[nodes.index, nodes.spread(nodes.counts()) - 1 - nodes.rank()]


def running_sum(x: Tensor, nodes: Nodes) -> Tensor:
    return nodes.unpad(nodes.pad(widened(x)).cumsum(1)).to(x.dtype)


def running_mean(x: Tensor, nodes: Nodes) -> Tensor:
    return (running_sum(widened(x), nodes) / per_row(nodes.rank() + 1, x)).to(x.dtype)


def has_ties(padded: Tensor, records: Tensor) -> bool:
    """Whether a gradient is needed where a step equals the record before it, or is not finite."""
    if not records.requires_grad:
        return False
    return bool((padded[:, 1:] == records[:, :-1]).any() or not records.sum().isfinite())


def running_max(x: Tensor, nodes: Nodes) -> Tensor:
    """The largest value so far. Ties share the gradient, which `cummax` gives to the latest."""
    padded = nodes.pad(widened(x))
    records = padded.cummax(1).values
    if can_remember() and not transformed() and x.is_cpu and not has_ties(padded, records):
        return nodes.unpad(records).to(x.dtype)
    largest = records.detach()
    step = torch.ones_like(largest, dtype=torch.long).cumsum(1) - 1
    since = (step * (largest != delayed(largest))).cummax(1).values  # when the record was set

    def since_rise(terms: Tensor) -> Tensor:
        totals = terms.cumsum(1)
        return totals - delayed(totals).gather(1, since)

    ties = (padded == largest) & largest.isfinite()
    zeros = torch.where(ties, padded - padded.detach(), 0)  # they carry the gradient
    shared = since_rise(zeros) / since_rise(ties.long()).clamp(min=1)
    return nodes.unpad(largest + shared).to(x.dtype)


def running_min(x: Tensor, nodes: Nodes) -> Tensor:
    return -running_max(-x, nodes)


def last_step(padded: Tensor, nodes: Nodes) -> Tensor:
    """`nodes.last` of values that are still [batch, step, channels]."""
    if nodes.filled() is None:
        return padded[:, :0].sum(1) if nodes.shape[1] == 0 else padded[:, -1]
    counts = nodes.counts()
    last = padded[torch.arange(nodes.size, device=counts.device), (counts - 1).clamp(min=0)]
    return last.masked_fill(per_row(counts == 0, last), 0)


def step_groups(nodes: Nodes, edges: Any = None, ends: str = "ij") -> Groups:
    """The nodes, or else the edges, grouped by their place along the batch's axis of steps."""
    places = getattr(nodes, "places", None)
    steps = nodes.rank() if places is None else places
    if edges is not None and ends == "ij":
        steps = torch.maximum(edges.at_i(steps), edges.at_j(steps))
    elif edges is not None:
        steps = edges.at_i(steps) if ends == "i" else edges.at_j(steps)
    return Groups(steps, nodes.shape[1])
