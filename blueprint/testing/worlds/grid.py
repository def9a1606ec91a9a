"""Grids: shifts, and the point groups."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import torch
from torch import Tensor

from blueprint.checker.signature import Signature
from blueprint.ir.declarations import Claim, Field
from blueprint.testing.choices import Choices
from blueprint.testing.styles import Style
from blueprint.testing.worlds.base import Case, Element, World
from blueprint.testing.worlds.bounds import Bounds
from blueprint.testing.worlds.raster import Rasters
from blueprint.testing.worlds.renumbering import renumbering_case
from blueprint.testing.worlds.sample import Sample
from blueprint.testing.worlds.turns import BLOB_WIDTH, draw_fine_turn, point_group, smoothed

_LONGEST = {1: 24, 2: 12, 3: 6}  # cells along an axis, by the number of axes
_SMOOTH_RADIUS = 12  # of the content of an image that a finer turn is measured on
_WIDEST_SMOOTH_MARGIN = 32
_ASSUMED_RADIUS = {1: 32, 2: 8, 3: 3}


@dataclass(frozen=True)
class Shift(Element):
    """Node outputs are compared `borders` cells inside the grid, in both places."""

    cells: tuple[int, ...]
    size: tuple[int, ...]
    borders: tuple[int | None, ...]  # None where it is periodic
    rounds = False

    def _strides(self, x: Tensor) -> list[int]:
        return [max(1, round(n / max(1, own))) for n, own in zip(self.size, x.shape, strict=False)]

    def move(self, field: Field, x: Tensor) -> Tensor:
        if field.per != "node":
            return x
        # No shift of a coarse output answers to part of a cell, so then any is found wrong.
        steps = [n // stride for n, stride in zip(self.cells, self._strides(x), strict=True)]
        return x.roll(steps, tuple(range(len(steps))))

    def compare(self, field: Field, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        expected = self.move(field, before)
        if field.per != "node":
            return expected, after
        inside = []
        axes = zip(self.cells, self.borders, self._strides(before), before.shape, strict=False)
        for n, border, stride, length in axes:
            low, high = (math.ceil(((border or 0) + max(0, x)) / stride) for x in (n, -n))
            inside.append(slice(None) if border is None else slice(low, max(low, length - high)))
        return expected[tuple(inside)], after[tuple(inside)]

    def __str__(self) -> str:
        return f"shift by {list(self.cells)} cells"


class Grids(Rasters):
    reorders_channels = True

    @classmethod
    def node_axes(cls, signature: Signature) -> int:
        domain: Any = signature.domain
        return domain.axes

    def __init__(self, signature: Signature, bounds: Bounds) -> None:
        super().__init__(signature, bounds)
        domain: Any = signature.domain
        self.axes = self.node_axes(signature)
        self.wraps = [boundary == "periodic" for boundary in domain.boundaries]
        self.periodic = all(self.wraps)
        steps = (x.size or 1 for x in signature.domain.claims if x.name == "translation")
        self.multiple = math.lcm(bounds.multiple, *steps)
        self.radius = _ASSUMED_RADIUS[self.axes] if bounds.radius is None else bounds.radius
        if bounds.radius is None and not self.periodic and (size := self._fixed_size()):
            self.radius = max(0, min(self.radius, (min(size) - self.multiple - 2) // 4))

    def draws(self, style: Style) -> bool:
        return not style.elongated or (self.axes > 1 and not self._fixed_size())

    def _guesses_margin(self, check: str) -> bool:
        return check.startswith("translation") and not self.periodic and self.bounds.radius is None

    def second_opinions(self, check: str) -> Iterator[World]:
        if self._guesses_margin(check) and not self._fixed_size():
            for times in (2, 4):
                yield Grids(self.signature, replace(self.bounds, radius=times * self.radius))

    def caveat(self, check: str) -> str:
        guess = (
            f"{check} took the model's receptive radius to be {self.radius}; if not, give `radius`"
        )
        return guess if self._guesses_margin(check) else ""

    def _fixed_size(self) -> tuple[int, ...] | None:
        domain: Any = self.signature.domain
        if self.bounds.size or domain.size:
            return self.bounds.size or domain.size
        if not self.bounds.nodes:
            return None
        blocks = self.bounds.nodes // self.bounds.multiple**self.axes
        sides = [n for n in range(1, blocks + 1) if blocks % n == 0]
        shapes = (x for x in product(sides, repeat=self.axes) if math.prod(x) == blocks)
        return tuple(n * self.bounds.multiple for n in min(shapes, key=max))

    def _large_size(self, style: Style, least: int) -> tuple[int, ...]:
        assert style.nodes
        sides = [max(least, round(style.nodes ** (1 / self.axes)))] * self.axes
        if style.elongated:
            across = [max(least, 3)] * (self.axes - 1)
            # A wide margin makes the grid thick, and then it is shorter.
            sides = [*across, max(least, min(style.nodes, 32 * style.nodes // math.prod(across)))]
        most = (self.bounds.most_nodes or max(sides) + self.multiple) // self.multiple
        return tuple(max(1, min(most, math.ceil(n / self.multiple))) * self.multiple for n in sides)

    def _size(self, choices: Choices, least: int = 1) -> tuple[int, ...]:
        if choices.style.nodes:
            return self._fixed_size() or self._large_size(choices.style, least)
        low = math.ceil(least / self.multiple)
        high = max(_LONGEST[self.axes] // self.multiple, low + 2)
        high = min(high, (self.bounds.most_nodes or high * self.multiple) // self.multiple)
        drawn = [choices.integer(min(low, max(1, high)), high) for _ in range(self.axes)]
        sides = drawn if choices.flag() else [max(drawn)] * self.axes
        return self._fixed_size() or tuple(n * self.multiple for n in sides)

    def sample(self, choices: Choices, same_size_as: Sample | None = None) -> Sample:
        size = same_size_as.size if same_size_as else self._size(choices)
        return self.filled(choices, size, same_size_as)

    def case(self, choices: Choices, claim: Claim) -> Case:
        if claim.name == "permutation":
            return renumbering_case(self, choices)
        if claim.name == "translation":
            return self._shift_case(choices, claim)
        if claim.tolerance is not None:
            return self._smooth_case(choices, claim)
        return self.sample(choices), choices.pick(point_group(claim.name, self.axes))

    def _smooth_case(self, choices: Choices, claim: Claim) -> Case:
        """Content in the middle of a square, far enough from the border that stays behind."""
        tail = 3 * BLOB_WIDTH
        half = _SMOOTH_RADIUS + tail + min(2 * self.radius, _WIDEST_SMOOTH_MARGIN)
        blocks = math.ceil(2 * half / self.multiple) + choices.integer(0, 1)
        size = self._fixed_size() or (blocks * self.multiple,) * 2
        half = min(size) / 2
        radius = min(_SMOOTH_RADIUS, max(half - tail, half / 3))
        sample = self.filled(choices, size)
        tensors = {
            field: smoothed(field, x, radius) if field.per == "node" else x
            for field, x in sample.tensors.items()
        }
        compared = max(min(radius + BLOB_WIDTH, half - self.radius - 1), radius / 2)
        return replace(sample, tensors=tensors), draw_fine_turn(
            choices, claim.name, compared / half
        )

    def _shift_case(self, choices: Choices, claim: Claim) -> Case:
        step, margin = claim.size or 1, 0 if self.periodic else 2 * self.radius
        margins = [0 if wraps else margin for wraps in self.wraps]
        size = self._size(choices, least=2 * margin + step + 1)
        free = [n - 2 * own for n, own in zip(size, margins, strict=True)]
        room = [max(0, n - 1) // step for n in free]
        if not self.periodic and not (any(room) and min(free) > 0):
            raise ValueError(
                f"a size of {list(size)} leaves no room to shift content that stays {margin} cells "
                f"from the border: {claim} can be tested from {2 * margin + step + 1} cells a side"
            )
        # On a large grid, some content must be left beside the shift.
        steps = [choices.integer(0, n // 2 if choices.style.nodes else n) for n in room]
        if not any(steps):
            steps[room.index(max(room))] = min(1, max(room))
        cells = tuple(n * step * choices.pick((1, -1)) for n in steps)
        sample = self.filled(choices, size)
        # The content comes right up to the stated margin, before the shift or after it.
        content, inside = torch.zeros(size, dtype=torch.bool), []
        for n, length, wraps in zip(cells, size, self.wraps, strict=True):
            low, high = margin + max(0, -n), length - margin - max(0, n)
            inside.append(slice(None) if wraps else slice(low, max(low, high)))
        content[tuple(inside)] = True
        for field, x in sample.tensors.items():
            if field.per == "node":
                x[~content] = 0
        return sample, Shift(cells, size, tuple(None if x else self.radius for x in self.wraps))
