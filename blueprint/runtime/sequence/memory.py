"""What `step` carries from one call to the next."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from blueprint.runtime.core.attention import scaled_attention, split_heads
from blueprint.runtime.core.groups import per_row, widened
from blueprint.runtime.core.internals import as_list
from blueprint.runtime.core.nodes import EqualSamples, MaskedSamples, Nodes
from blueprint.runtime.core.waiting import is_deferred, read_now, rows_and_columns
from blueprint.runtime.graph.edges import Edges
from blueprint.runtime.sequence.loop import scan_from
from blueprint.runtime.sequence.steps import last_step, running_max, running_sum

OTHER_STATE = "state must be None, or what `step` of this model returned for the same batch"


class Memory:
    """Each part of the model takes its tensors from the old state, and keeps new ones, in turn.

    Every tensor has the batch first, and none is ever changed. A history holds each sample's steps
    at its end, so that the new ones follow them directly.
    """

    def __init__(self, state: Any, nodes: Nodes) -> None:
        if state is not None and not isinstance(state, (tuple, list)):
            raise ValueError(f"{OTHER_STATE}, but is {type(state).__name__}")
        self.nodes, self.length, self.counts = nodes, nodes.shape[1], nodes.counts()
        self.old: list[Any] | None = None if state is None else list(state)
        self.new: list[Tensor] = []
        self.before = self.take(torch.zeros_like(self.counts))
        self.new.append(self.before + self.counts)
        both = torch.cat([self.before, self.new[0]])
        numbers = read_now(both) if is_deferred(both) else as_list(both)
        before, after = numbers[: nodes.size], numbers[nodes.size :]
        self.past, self.longest = max(before, default=0), max(after, default=0)
        self.is_even = nodes.filled() is None and len(set(before)) < 2

    def take(self, start: Tensor, is_history: bool = False) -> Tensor:
        """The next tensor of the old state, which at first is `start`."""
        if self.old is None:
            return start
        x, axes = self.old.pop(0) if self.old else None, 1 + is_history
        if not isinstance(x, Tensor) or (x.shape[:1], x.shape[axes:]) != (
            start.shape[:1],
            start.shape[axes:],
        ):
            raise ValueError(OTHER_STATE)
        return x

    def state(self) -> tuple[Tensor, ...]:
        if self.old:
            raise ValueError(OTHER_STATE)
        return tuple(self.new)

    def keep_last(self, last: Tensor, old: Tensor) -> None:
        self.new.append(torch.where(per_row(self.counts > 0, last), last, old))

    def extended(self, x: Tensor, start: int, kept: int) -> Tensor:
        """The history and the new steps, padded. It starts as `start` zeros, and `kept` stay."""
        old = self.take(x.new_zeros(self.nodes.size, start, *x.shape[1:]), is_history=True)
        # Beam search may have dropped the longest sample.
        old = old[:, max(old.shape[1] - max(self.past, start), 0) :]
        joined = torch.cat([old, self.nodes.pad(x)[:, : self.length]], 1)
        if self.nodes.filled() is None:
            self.new.append(joined[:, joined.shape[1] - kept :])
        else:
            places = self.counts[:, None] + torch.arange(-kept, 0, device=x.device) + old.shape[1]
            samples = torch.arange(self.nodes.size, device=x.device)[:, None]
            self.new.append(joined[samples, places.clamp(min=0)])
        return joined

    def steps_so_far(self) -> Any:
        if self.is_even:
            return EqualSamples(self.nodes.size, self.past + self.length, self.counts.device)
        places = torch.arange(-self.past, self.length, device=self.counts.device)
        return MaskedSamples((places >= -self.before[:, None]) & (places < self.counts[:, None]))

    def history(self, x: Tensor, so_far: Any) -> Tensor:
        return so_far.pack(self.extended(x, 0, self.longest))

    def places(self) -> Tensor:
        """Of the new steps, among all so far."""
        return self.nodes.rank() + self.nodes.spread(self.before)

    def newest(self, x: Tensor) -> Tensor:
        starts = self.new[0].cumsum(0) - self.new[0]
        return x[self.nodes.spread(starts) + self.places()]

    def pairs(self, so_far: Nodes, behind: int, ahead: int) -> Edges:
        offsets = torch.arange(-min(behind, self.longest), 1, device=self.counts.device)
        places = self.places()[:, None] + offsets
        receiver, column = rows_and_columns((places >= 0) & (offsets <= ahead))
        starts = self.nodes.spread(self.new[0].cumsum(0) - self.new[0])
        sender = starts[receiver] + places[receiver, column]
        return Edges(sender, receiver, self.nodes.rows, so_far.rows)

    def delay(self, x: Tensor, steps: int) -> Tensor:
        return self.nodes.unpad(self.extended(x, steps, steps))

    def attend(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        heads: int,
        scale: float,
        dropout: float = 0.0,
        behind: int | None = None,
    ) -> Tensor:
        kept = self.longest if behind is None else min(behind, self.longest)
        k, v = (self.extended(x, 0, kept) for x in (k, v))
        past, mask = k.shape[1] - self.length, None
        is_causal = past == 0 and behind is None
        if not (is_causal or (self.is_even and self.length == 1)):
            j = torch.arange(-past, self.length, device=q.device)
            gaps = j[past:, None] - j
            mask = (gaps >= 0) & (j >= -self.before[:, None, None, None])
            mask = mask if behind is None else mask & (gaps <= behind)
        q, k, v = (split_heads(x, heads) for x in (self.nodes.pad(q)[:, : self.length], k, v))
        return self.nodes.unpad(scaled_attention(q, k, v, mask, scale, dropout, is_causal))

    def running_sum(self, x: Tensor) -> Tensor:
        wide = widened(x)
        old = self.take(wide.new_zeros(self.nodes.size, *x.shape[1:]))
        self.new.append(old + self.nodes.sum(wide))
        return (running_sum(wide, self.nodes) + self.nodes.spread(old)).to(x.dtype)

    def running_mean(self, x: Tensor) -> Tensor:
        return (self.running_sum(widened(x)) / per_row(self.places() + 1, x)).to(x.dtype)

    def running_max(self, x: Tensor) -> Tensor:
        old = self.take(x.new_full((self.nodes.size, *x.shape[1:]), -torch.inf))
        self.keep_last(torch.maximum(old, self.nodes.max(x)), old)
        return torch.maximum(running_max(x, self.nodes), self.nodes.spread(old))

    def running_min(self, x: Tensor) -> Tensor:
        return -self.running_max(-x)

    def recur(self, cell: Any, x: Tensor, *widths: int) -> Tensor:
        """An LSTM or GRU, whose states have these widths."""
        states = [self.take(x.new_zeros(self.nodes.size, n)) for n in widths]
        padded, filled = self.nodes.pad(x), self.nodes.filled()
        if filled is None and self.length:
            result, *states = cell(padded, states)
        else:
            results = []
            for step, row in enumerate(padded.split(1, 1)):
                result, *after = cell(row, states)
                is_real = self.counts[:, None] > step
                states = [torch.where(is_real, *pair) for pair in zip(after, states, strict=True)]
                results.append(result)
            result = torch.cat(results, 1)
        self.new += states
        return self.nodes.unpad(result)

    def scan(
        self,
        step: Callable[..., Sequence[Tensor]],
        start: Sequence[Tensor],
        inputs: Sequence[Tensor] = (),
        constants: Sequence[Tensor] = (),
    ) -> list[Tensor]:
        states = [self.take(x.expand(self.nodes.size, *x.shape)) for x in start]
        results = scan_from(step, self.nodes, states, inputs, constants)
        for result, old in zip(results, states, strict=False):
            self.keep_last(last_step(result, self.nodes), old)
        return results


def in_eval_mode(x: Tensor, training: bool) -> Tensor:
    if training:
        raise ValueError("step can't train batch_norm, which needs all steps: call model.eval()")
    return x
