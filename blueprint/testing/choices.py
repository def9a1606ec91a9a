"""Every example is made from a short list of integers, which hypothesis draws and shrinks."""

from __future__ import annotations

import random
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import torch
from torch import Tensor

from blueprint.testing.styles import ORDINARY, Style

T = TypeVar("T")
Source = Callable[[int, int], int]  # gives an integer between two bounds, both included


@dataclass
class Choices:
    """The lowest choice is always the simplest.

    The same integers with other values of the last four fields give nearly the same example.
    """

    source: Source
    salt: int = 0
    style: Style = ORDINARY
    positive: Collection[str] = ()  # these scalar inputs are made positive
    jitter: float = 0.0  # every random number moves by this relative amount
    stretch: float = 1.0  # every exact number is multiplied by this, which keeps its ties
    blur: float = 0.0  # every point of a symmetric shape moves by this, which breaks its ties

    def __post_init__(self) -> None:
        self.made: list[int] = []
        self._generator = torch.Generator()

    @classmethod
    def seeded(cls, seed: int, style: Style = ORDINARY) -> Choices:
        return cls(random.Random(seed).randint, seed, style)

    def again(self, **changes: Any) -> Choices:
        made = iter(self.made)
        return replace(self, source=lambda low, high: min(max(next(made), low), high), **changes)

    def integer(self, low: int, high: int) -> int:
        self.made.append(self.source(low, max(low, high)))
        return self.made[-1]

    def pick(self, options: Sequence[T]) -> T:
        return options[self.integer(0, len(options) - 1)]

    def pick_or(self, options: Sequence[T], if_large: T) -> T:
        """A check has few large examples, so none is left to chance."""
        return if_large if self.style.nodes else self.pick(options)

    def flag(self) -> bool:
        return self.pick((False, True))

    def reseed(self) -> int:
        """Draws one choice as the seed of all the tensors that are drawn until the next call."""
        seed = hash((self.salt, len(self.made), self.integer(0, 255))) % 2**32
        self._generator.manual_seed(seed)
        return seed

    def normal(self, *shape: int) -> Tensor:
        x = torch.randn(shape, generator=self._generator, dtype=torch.float64)
        return jittered(x, self.jitter)

    def uniform(self, *shape: int) -> Tensor:
        x = torch.rand(shape, generator=self._generator, dtype=torch.float64)
        return jittered(x, self.jitter)

    def below(self, limit: int | Tensor, *shape: int) -> Tensor:
        fractions = torch.rand(shape, generator=self._generator, dtype=torch.float64)
        return (fractions * limit).long()

    def shuffled(self, count: int) -> Tensor:
        return torch.randperm(count, generator=self._generator)


def jittered(x: Tensor, amount: float) -> Tensor:
    return x * (1 + amount * torch.randn_like(x)) if amount else x
