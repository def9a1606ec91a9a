"""Sequences: time warps, and changes to the future."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from blueprint.ir.declarations import Claim, Field
from blueprint.testing.choices import Choices
from blueprint.testing.worlds.base import Case, Element, brief
from blueprint.testing.worlds.sample import Sample
from blueprint.testing.worlds.set import Sets


@dataclass(frozen=True)
class Warp(Element):
    repeats: Tensor
    rounds = False

    def move(self, field: Field, x: Tensor) -> Tensor:
        return x.repeat_interleave(self.repeats, 0) if field.per == "node" else x

    def act(self, sample: Sample) -> Sample:
        return replace(super().act(sample), size=(int(self.repeats.sum()),))

    def tolerates(self, field: Field, after: Tensor) -> bool:
        """A difference of steps does not repeat: it vanishes on the copies."""
        if field.per != "node" or len(after) != self.repeats.sum():
            return False
        copies = torch.repeat_interleave(self.repeats).diff() == 0
        return bool((after[1:][copies].abs() <= 1e-9 * after.abs().max()).all())

    def __str__(self) -> str:
        return f"repeat the steps {brief(self.repeats)} times"


@dataclass(frozen=True)
class OtherFuture(Element):
    """Keeps the first `kept` steps, and goes on as `future` does."""

    kept: int
    future: Sample
    rounds = False

    def act(self, sample: Sample) -> Sample:
        tensors = {
            f: torch.cat([x[: self.kept], self.future.tensors[f]]) if f.per == "node" else x
            for f, x in sample.tensors.items()
        }
        return Sample((self.kept + self.future.size[0],), tensors, sample.sets)

    def companions(self, sample: Sample) -> Sequence[Sample]:
        return [self.act(sample)]

    def constrains(self, site: str) -> bool:
        return site == "node"

    def compare(self, field: Field, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        return before[: self.kept], after[: self.kept]

    def compare_senders(self, field: Field, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        """A step's whole row must stay, and a sender that is missing counts as 0."""
        old, new = pad_sequence([before, after], batch_first=True)
        return old, new

    def __str__(self) -> str:
        return f"replace what follows step {self.kept - 1} with {self.future.size[0]} other steps"


def steps_of(sample: Sample, start: int, end: int) -> Sample:
    tensors = {f: x[start:end] if f.per == "node" else x for f, x in sample.tensors.items()}
    return Sample((end - start,), tensors, sample.sets)


def _unlike(choices: Choices, field: Field, x: Tensor, drawn: Tensor) -> Tensor:
    """The drawn values, with each of another sign or category than its counterpart in x."""
    if field.kind == "category":
        assert field.count
        return torch.where(drawn == x, (x + 1) % torch.tensor(field.columns or field.count), drawn)
    return drawn if field.name in choices.positive else drawn.copysign(-x)


class Sequences(Sets):
    own_kind = "sequence"

    def _long_case(self, choices: Choices, claim: Claim) -> Case:
        """Every step is repeated, or every step after the cut is changed."""
        sample = self.sample(choices)
        steps = sample.size[0]
        if claim.name == "time_warp":
            half = max(1, steps // 2)
            return steps_of(sample, 0, half), Warp(torch.full((half,), min(2, steps)))
        drawn = self.features(choices, {"node": sample.size})
        other = {f: _unlike(choices, f, sample.tensors[f], x) for f, x in drawn.items()}
        kept, end = choices.style.cut or (max(1, steps * 7 // 8), steps)
        return sample, OtherFuture(kept, steps_of(Sample(sample.size, other), kept, end))

    def case(self, choices: Choices, claim: Claim) -> Case:
        if claim.name == "permutation":
            return super().case(choices, claim)
        if choices.style.nodes and (claim.name == "causal" or not self.fixed_count):
            return self._long_case(choices, claim)
        sample = self.sample(choices)
        steps = sample.size[0]
        room = (self.bounds.most_nodes or 4 * steps) - steps
        if claim.name == "time_warp":
            added = choices.integer(1, min(2 * steps, room)) if room else 0
            choices.reseed()
            return sample, Warp(1 + choices.below(steps, added).bincount(minlength=steps))
        kept = choices.integer(1, steps - 1)
        length = steps - kept
        # The number of later steps is part of the future too.
        if not self.fixed_count and (choices.flag() or not length):
            length = choices.integer(0, length + min(room, 3))
        future = Sample((length,), self.features(choices, {"node": (length,)}))
        return sample, OtherFuture(kept, future)
