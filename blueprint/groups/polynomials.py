"""A basis of the polynomials of several irreducible parts that commute with O(3).

Coupling a basis of one order with one more part spans the next order. Those that are sums of
earlier ones are found by their values at random points, and left out. Which they are depends on the
order of trying alone, so stored weights mean the same everywhere.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from blueprint.groups.irreps import Path, paths

_POINTS = 128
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
    """The values of polynomials at a fixed set of points, as [components, points]."""

    def __init__(self, parts: list[Polynomial]) -> None:
        import numpy  # only here, as it would slow the start of every command

        self.numpy, draw = numpy, numpy.random.default_rng(0).standard_normal
        self.parts = [draw((2 * part.degree + 1, _POINTS)) for part in parts]
        self.values = dict(zip(parts, self.parts, strict=True))

    def _of(self, x: Polynomial) -> Any:
        assert x.rest and x.path
        indices, numbers = map(self.numpy.array, zip(*x.path.coefficients, strict=True))
        terms = self.values[x.rest][indices[:, 0]] * self.parts[x.factor][indices[:, 1]]
        return ((indices[:, 2] == self.numpy.arange(2 * x.degree + 1)[:, None]) * numbers) @ terms

    def independent(self, candidates: Iterator[Polynomial]) -> Iterator[Polynomial]:
        spans: dict[tuple[int, bool], list[Any]] = {}
        for x in candidates:
            span, values = spans.setdefault((x.degree, x.is_natural), []), self._of(x)
            left = values.flatten()
            for known in span:
                left = left - known * (known @ left)
            if (length := (left @ left) ** 0.5) > _RESIDUE * max(abs(values).max(), 1):
                span.append(left / length)
                self.values[x] = values
                yield x
            if len(span) > _POINTS // 2:
                raise TooManyPolynomials


def _count(factors: tuple[Polynomial, ...], highest: int) -> int:
    """How many polynomials these factors have, up to a degree. Each has one state of every m from
    -degree to degree, so that is the number of states with m = 0, less those with m past it."""
    states = Counter([0])
    for factor, times in Counter(factors).items():
        orders = range(-factor.degree, factor.degree + 1)
        own = Counter(map(sum, itertools.combinations_with_replacement(orders, times)))
        before, states = states, Counter()
        for (m, count), (n, other) in itertools.product(before.items(), own.items()):
            states[m + n] += count * other
    return states[0] - states[highest + 1]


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
    for count in range(2, order + 1):
        for chosen in itertools.combinations_with_replacement(factors, count):
            reaches[chosen] = highest + (order - count) * top
            most -= max(_count(chosen, reaches[chosen]), 1)
            if most < 0:
                raise TooManyPolynomials
    samples = _Samples(linear)
    bases: dict[tuple[Polynomial, ...], list[Polynomial]] = {(x,): [x] for x in factors}
    for chosen, reach in reaches.items():
        bases[chosen] = list(samples.independent(_with_factor(bases[chosen[:-1]], chosen[-1], reach)))
    found = (x for basis in bases.values() for x in basis)
    return [x for x in found if x.is_natural and x.degree <= highest]
