"""What `verify` needs to know of a domain: the changes that it claims, and what must then agree."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor

from blueprint.ir.declarations import OWN, PAIRS, Claim, Field
from blueprint.testing.choices import Choices
from blueprint.testing.worlds.batches import Batch, Batching
from blueprint.testing.worlds.sample import Sample


class Element:
    """A change to a sample that the model should not notice: mostly, an element of a group."""

    rounds: ClassVar[bool] = True  # if not, it only moves numbers about, so exact ties stay exact

    def move(self, field: Field, x: Tensor) -> Tensor:
        """Applies this change to an input or output."""
        return x

    def act(self, sample: Sample) -> Sample:
        return replace(sample, tensors={f: self.move(f, x) for f, x in sample.tensors.items()})

    def batch(self, world: World, sample: Sample) -> Batch:
        return world.collate([self.act(sample)])

    def companions(self, sample: Sample) -> Sequence[Sample]:
        """The new data that it brings in. A model that can't take these alone is not at fault."""
        return ()

    def constrains(self, site: str) -> bool:
        """Whether the change says what becomes of an output on this site."""
        return True

    def compare(self, field: Field, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        """As `World.compare`, for an output on one site that is no union."""
        return self.move(field, before), after

    def compare_senders(self, field: Field, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        """As `compare`, along the senders of a table of pairs."""
        return self.compare(field, before, after)

    def tolerates(self, field: Field, after: Tensor) -> bool:
        """Whether a hidden value that does not follow the change may still be sound."""
        return False


Case = tuple[Sample, Element]


class World(Batching):
    reorders_channels: ClassVar[bool] = False  # inside a sound model, as in a group CNN

    def case(self, choices: Choices, claim: Claim) -> Case:
        """An input, and an element of the claim's group."""
        raise NotImplementedError

    def second_opinions(self, check: str) -> Iterator[World]:
        """If a model broke this check only through a guess of ours, it holds in one of these."""
        return iter(())

    def caveat(self, check: str) -> str:
        """What a user should know if this check is violated."""
        return ""

    def own_size(self, sample: Sample, nodes: int) -> tuple[int, ...]:
        """The node axes of the own set, at the scale where it has so many nodes."""
        return (nodes,)

    def _split(self, site: str, x: Tensor, sample: Sample) -> Sequence[Tensor]:
        """Rows on a set or a union, as a tensor for each part."""
        parts = self.parts(site)
        own = len(x) - sum(sample.sets[part] for part in parts if part != OWN)
        pieces = x.split([own if part == OWN else sample.sets[part] for part in parts])
        return [
            piece.unflatten(0, self.own_size(sample, own)) if part == OWN else piece
            for part, piece in zip(parts, pieces, strict=True)
        ]

    def _compare_parts(
        self, case: Case, field: Field, before: Tensor, after: Tensor, of_senders: bool = False
    ) -> tuple[Tensor, Tensor]:
        sample, element = case
        olds = self._split(field.per, before, sample)
        news = self._split(field.per, after, element.act(sample))
        compare = element.compare_senders if of_senders else element.compare
        expected, found = [before[:0]], [after[:0]]
        for part, old, new in zip(self.parts(field.per), olds, news, strict=True):
            if of_senders or element.constrains(part):
                ends = compare(replace(field, per=part), old, new)
                expected.append(ends[0].flatten(0, old.dim() - before.dim()))
                found.append(ends[1].flatten(0, new.dim() - after.dim()))
        return torch.cat(expected), torch.cat(found)

    def compare(
        self, case: Case, field: Field, before: Tensor, after: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The two tensors that must be equal, from the outputs before and after the change."""
        element = case[1]
        if field.per == PAIRS:
            senders, receivers = (replace(field, per=end) for end in field.ends)
            old, new = (
                x.transpose(0, 1) for x in self._compare_parts(case, receivers, before, after)
            )
            old, new = self._compare_parts(case, senders, old, new, of_senders=True)
            return old.transpose(0, 1), new.transpose(0, 1)
        if len(self.parts(field.per)) > 1:
            return self._compare_parts(case, field, before, after)
        if not element.constrains(field.per):
            return before.flatten()[:0], after.flatten()[:0]
        return element.compare(field, before, after)

    def readings(self, x: Tensor, sample: Sample) -> Iterator[tuple[str, Tensor]]:
        """The sites that a hidden tensor of a lone sample may be on, each with its rows."""
        for site, count in {**sample.sets, **sample.edge_counts}.items():
            if len(x) == count:
                yield site, x
            if site in sample.sets and x.dim() > 2 and x.shape[:2] == (1, count):
                yield site, x[0]


def brief(x: Tensor) -> str:
    """A small tensor on one line."""
    if x.dim() == 0:
        return f"{x.item():.4g}" if x.is_floating_point() else str(x.item())
    shown = [brief(row) for row in x[:12]]
    if len(x) > 12:
        shown.append("...")
    return f"[{', '.join(shown)}]"
