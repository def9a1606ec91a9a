"""A basis of the polynomials of several irreducible parts that commute with O(3).

Coupling a basis of one order with one more part spans the next order. Those that are sums of
earlier ones are found by their values at random points, and left out. Which they are depends on the
order of trying alone, so stored weights mean the same everywhere.
"""

from __future__ import annotations

import itertools
import math
import operator
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from blueprint.groups.irreps import Path, paths

_SPARE_POINTS = 8
_RESIDUE = 1e-7


@dataclass(frozen=True, eq=False)
class Polynomial:
    """The part numbered `factor`, coupled to the `rest` along `path` unless it stands alone."""

    factor: int
    degree: int
    is_natural: bool
    rest: Polynomial | None = None
    path: Path | None = None


class TooManyPolynomials(Exception):
    pass


def _with_factor(rests: list[Polynomial], factor: Polynomial, highest: int) -> Iterator[Polynomial]:
    for rest in rests:
        for path in paths(3, rest.degree, factor.degree, highest):
            is_natural = (rest.is_natural == factor.is_natural) == path.is_natural
            yield Polynomial(factor.factor, path.degree, is_natural, rest, path)


class _Samples:
    """The values of polynomials at a fixed set of points, component by component."""

    def __init__(self, parts: list[Polynomial], points: int) -> None:
        draw = random.Random(0).gauss
        self.parts = [
            [[draw(0, 1) for _ in range(points)] for _ in range(2 * part.degree + 1)]
            for part in parts
        ]
        self.values = dict(zip(parts, self.parts, strict=True))

    def _of(self, x: Polynomial) -> list[list[float]]:
        assert x.rest and x.path
        rest, factor = self.values[x.rest], self.parts[x.factor]
        values = [[0.0] * len(factor[0])] * (2 * x.degree + 1)
        for (i, j, k), number in x.path.coefficients:
            values[k] = [
                y + number * a * b for y, a, b in zip(values[k], rest[i], factor[j], strict=True)
            ]
        return values

    def independent(self, candidates: Iterator[Polynomial]) -> Iterator[Polynomial]:
        spans: dict[int, list[list[float]]] = {}
        for x in candidates:
            span, values = spans.setdefault(x.degree, []), self._of(x)
            left = list(itertools.chain(*values))
            size = math.hypot(*left)
            for known in span:
                share = sum(map(operator.mul, known, left))
                left = [a - share * b for a, b in zip(left, known, strict=True)]
            if (length := math.hypot(*left)) > _RESIDUE * max(size, 1):
                span.append([a / length for a in left])
                self.values[x] = values
                yield x


def _counts(factors: tuple[Polynomial, ...], highest: int) -> list[int]:
    """How many polynomials of each degree these factors have. One of degree l has a state for each
    m from -l to l, so that is the number of states with m = l, less those with m = l + 1."""
    states = Counter([0])
    for factor, times in Counter(factors).items():
        orders = range(-factor.degree, factor.degree + 1)
        own = Counter(map(sum, itertools.combinations_with_replacement(orders, times)))
        before, states = states, Counter()
        for (m, count), (n, other) in itertools.product(before.items(), own.items()):
            states[m + n] += count * other
    return [states[m] - states[m + 1] for m in range(highest + 1)]


@cache
def polynomials(
    parts: tuple[tuple[int, bool], ...], order: int, highest: int, most: int
) -> list[Polynomial]:
    """Those of natural parity, up to this order and the highest degree.

    Each part is a degree, and whether its parity is natural. With the steps that lead to them,
    there may be `most`.
    """
    linear = [Polynomial(number, *part) for number, part in enumerate(parts)]
    top = max(degree for degree, _ in parts)
    # The costly high degrees come last, where one coupling serves a whole weighted sum.
    factors = sorted(linear, key=lambda x: x.degree)
    reaches: dict[tuple[Polynomial, ...], int] = {}  # the highest degree that can still serve
    points = 0
    for count in range(2, order + 1):
        for chosen in itertools.combinations_with_replacement(factors, count):
            reaches[chosen] = highest + (order - count) * top
            counts = _counts(chosen, reaches[chosen])
            most, points = most - max(sum(counts), 1), max(points, *counts)
            if most < 0:
                raise TooManyPolynomials
    samples = _Samples(linear, points + _SPARE_POINTS)
    bases: dict[tuple[Polynomial, ...], list[Polynomial]] = {(x,): [x] for x in factors}
    for chosen, reach in reaches.items():
        bases[chosen] = list(
            samples.independent(_with_factor(bases[chosen[:-1]], chosen[-1], reach))
        )
    found = (x for basis in bases.values() for x in basis)
    return [x for x in found if x.is_natural and x.degree <= highest]
