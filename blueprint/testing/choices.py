"""Every example is made from a short list of integers, which hypothesis draws and shrinks."""

from __future__ import annotations

import random
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

import torch
from torch import Tensor

T = TypeVar("T")
Source = Callable[[int, int], int]  # gives an integer between two bounds, both included


class Choices:
    """The lowest choice is always the simplest.

    The same integers with another `positive` or `jitter` give the same example, with the scalar
    inputs of these names made positive, or with every real number moved by this relative amount.
    """

    def __init__(
        self, source: Source, salt: int = 0, positive: Collection[str] = (), jitter: float = 0.0
    ) -> None:
        self.source, self.salt, self.positive, self.jitter = source, salt, positive, jitter
        self.made: list[int] = []
        self._generator = torch.Generator()

    @classmethod
    def seeded(cls, seed: int, positive: Collection[str] = ()) -> Choices:
        return cls(random.Random(seed).randint, seed, positive)

    def again(self, positive: Collection[str] = (), jitter: float = 0.0) -> Choices:
        made = iter(self.made)
        return Choices(lambda low, high: next(made), self.salt, positive, jitter)

    def integer(self, low: int, high: int) -> int:
        self.made.append(self.source(low, max(low, high)))
        return self.made[-1]

    def pick(self, options: Sequence[T]) -> T:
        return options[self.integer(0, len(options) - 1)]

    def flag(self) -> bool:
        return self.pick((False, True))

    def reseed(self) -> int:
        """One choice stands for all the tensors drawn until the next."""
        seed = hash((self.salt, len(self.made), self.integer(0, 255))) % 2**32
        self._generator.manual_seed(seed)
        return seed

    def normal(self, *shape: int) -> Tensor:
        x = torch.randn(shape, generator=self._generator, dtype=torch.float64)
        return jittered(x, self.jitter)

    def uniform(self, *shape: int) -> Tensor:
        x = torch.rand(shape, generator=self._generator, dtype=torch.float64)
        return jittered(x, self.jitter)

    def below(self, limit: int, *shape: int) -> Tensor:
        fractions = torch.rand(shape, generator=self._generator, dtype=torch.float64)
        return (fractions * limit).long()

    def shuffled(self, count: int) -> Tensor:
        return torch.randperm(count, generator=self._generator)


def jittered(x: Tensor, amount: float) -> Tensor:
    return x * (1 + amount * torch.randn_like(x)) if amount else x
