"""Functions along the real steps of each sequence. `nodes.pad` closes the holes of a mask."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from blueprint.runtime.checks import tracing
from blueprint.runtime.groups import per_row, widened
from blueprint.runtime.nodes import Nodes


def delayed(padded: Tensor) -> Tensor:
    """Each step holds the one before it, and the first holds 0."""
    return torch.cat([torch.zeros_like(padded[:, :1]), padded], 1)[:, :-1]


def previous_step(x: Tensor, nodes: Nodes) -> Tensor:
    return nodes.unpad(delayed(nodes.pad(x)))


def reverse_steps(x: Tensor, nodes: Nodes) -> Tensor:
    padded = nodes.pad(x)
    if nodes.filled() is None:
        return nodes.unpad(padded.flip(1))
    return padded[nodes.index, nodes.spread(nodes.counts()) - 1 - nodes.rank()]


def running_sum(x: Tensor, nodes: Nodes) -> Tensor:
    return nodes.unpad(nodes.pad(widened(x)).cumsum(1)).to(x.dtype)


def running_mean(x: Tensor, nodes: Nodes) -> Tensor:
    return (running_sum(widened(x), nodes) / per_row(nodes.rank() + 1, x)).to(x.dtype)


def running_max(x: Tensor, nodes: Nodes) -> Tensor:
    """The largest value so far. Ties share the gradient, which `cummax` gives to the latest."""
    padded = nodes.pad(widened(x))
    largest = padded.detach().cummax(1).values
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


def scan_steps(
    step: Callable[..., tuple[Tensor, ...]],
    nodes: Nodes,
    start: Sequence[Tensor],
    inputs: Sequence[Tensor] = (),
    constants: Sequence[Tensor] = (),
) -> list[Tensor]:
    """Each result of `step(*states, *inputs, *constants)`, as [batch, step, ...].

    Its first results are the new states. The inputs are split once: indexing them at every step
    would make the backward pass quadratic in the length.
    """
    if not tracing() and nodes.rows == 0:
        nothing = [x.expand(0, *x.shape) for x in start]
        return [nodes.pad(x) for x in step(*nothing, *inputs, *constants)]
    length, filled = nodes.shape[1], nodes.filled()
    padded = [nodes.pad(x) for x in inputs]
    if filled is not None:
        length = length if tracing() else int(nodes.counts().max())
        # Past its end a sequence replays a real first step. On zeros a cell might give an
        # infinity, and that would reach the weights' gradients as NaN.
        real = nodes.counts().argmax(0, keepdim=True)
        padded = [torch.where(per_step(filled, x), x, x[:, :1][real]) for x in padded]
    columns = [x.unbind(1) for x in padded]
    states, history = [x.expand(nodes.size, *x.shape) for x in start], []
    for t in range(length):
        if filled is not None:
            states = [torch.where(per_row(filled[:, t], x), x, 0) for x in states]
        history.append(step(*states, *(column[t] for column in columns), *constants))
        states = list(history[-1][: len(start)])
    return [torch.stack(results, 1) for results in zip(*history, strict=True)]


def per_step(values: Tensor, padded: Tensor) -> Tensor:
    """One number for each step of each sample, shaped to broadcast against `padded`."""
    return values[(...,) + (None,) * (padded.dim() - 2)]
