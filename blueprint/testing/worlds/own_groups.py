"""The groups that a spec declares, acting by their generators as they are written."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from blueprint.checker.signature import Signature
from blueprint.ir.declarations import Claim, Field
from blueprint.testing.choices import Choices
from blueprint.testing.worlds.base import Element
from blueprint.testing.worlds.types import join_bundle, split_bundle, times

Written = Mapping[str, Sequence[Any]]  # one generator, on each type that it moves


def _acted(written: Sequence[Any], x: Tensor) -> Tensor:
    """Along the last axis."""
    if isinstance(written[0], int):
        numbers = torch.tensor(written)
        return x[..., numbers.abs() - 1] * numbers.sign()
    return times(torch.tensor(written, dtype=torch.float64), x)


def _on_regular(generators: Sequence[Written], sizes: Mapping[str, int]) -> list[list[int]]:
    """A regular field has a component for each element, in the order of a breadth-first search."""
    random = torch.Generator().manual_seed(0)
    found = [torch.randn(sum(sizes.values()), dtype=torch.float64, generator=random)]
    origins: list[dict[int, int]] = [{} for _ in generators]
    for old, image in enumerate(found):
        parts = dict(zip(sizes, image.split(list(sizes.values())), strict=True))
        for generator, origin in zip(generators, origins, strict=True):
            new = torch.cat(
                [_acted(generator[k], x) if k in generator else x for k, x in parts.items()]
            )
            distances = (torch.stack(found) - new).abs().amax(1)
            if distances.min() > 1e-9:
                found.append(new)
            origin[len(found) - 1 if found[-1] is new else int(distances.argmin())] = old + 1
    return [[origin[new] for new in range(len(found))] for origin in origins]


@dataclass(frozen=True)
class Word(Element):
    """A product of a group's generators. The first one acts first."""

    group: str
    numbers: tuple[int, ...]
    generators: Sequence[Written]
    dimension: int

    @property
    def rounds(self) -> bool:  # type: ignore[override]
        return not all(isinstance(x[0], int) for own in self.generators for x in own.values())

    def move(self, field: Field, x: Tensor) -> Tensor:
        if field.parts:
            parts = split_bundle(field, x, self.dimension)
            return join_bundle([self.move(part, piece) for part, piece in parts], x)
        for number in self.numbers if field.components else ():
            if field.kind in self.generators[number]:
                x = _acted(self.generators[number][field.kind], x)
        return x

    def __str__(self) -> str:
        numbers = ", then ".join(str(number + 1) for number in self.numbers)
        return f"apply {self.group}'s generator {numbers}"


class OwnGroups:
    def __init__(self, signature: Signature) -> None:
        self.signature, self.domain = signature, signature.domain

    @cached_property
    def generators(self) -> dict[str, list[dict[str, Sequence[Any]]]]:
        """Of each claimed group."""
        claimed = {
            name: [
                dict(zip(group.types, moves, strict=True))
                for moves in zip(*group.types.values(), strict=True)
            ]
            for name, group in self.domain.groups.items()
            if self.domain.claimed(name)
        }
        fields = (*self.signature.inputs, *self.signature.outputs)
        if any(x.kind == "regular" for field in fields for x in (field, *field.parts)):
            every = [x for own in claimed.values() for x in own]
            sizes = {kind: len(written) for x in every for kind, written in x.items()}
            for generator, permutation in zip(every, _on_regular(every, sizes), strict=True):
                generator["regular"] = permutation
        return claimed

    def draw(self, choices: Choices, claim: Claim) -> Word:
        generators = self.generators[claim.name]
        length = choices.pick_or((1, 1, 1, 2, 5), if_large=1)
        numbers = tuple(choices.integer(0, len(generators) - 1) for _ in range(length))
        return Word(claim.name, numbers, generators, self.domain.dimension)
