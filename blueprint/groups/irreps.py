"""The irreducible representations of O(3) and O(2), and the couplings between them.

In space, the components of degree l are the real spherical harmonics about the y axis, from m = -l
to l, with the phases of e3nn. In the plane they are the cosine and the sine of l times an angle.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from blueprint.groups import sparse
from blueprint.groups.coefficients import Coefficients, componentwise, table
from blueprint.groups.orthogonal import FIRST_TURN, MIRROR, MIRRORS, SECOND_TURN, turn, vector
from blueprint.groups.representations import SCALAR, Rep
from blueprint.groups.sparse import Matrix

_HALF = math.sqrt(0.5)


def _clebsch_gordan(a: int, m: int, b: int, n: int, c: int) -> float:
    """<a m, b n | c m+n> between complex harmonics, by Racah's formula in exact fractions."""
    f = math.factorial
    total = Fraction(0)
    for k in range(max(0, b - c - m, a + n - c), min(a + b - c, a - m, b + n) + 1):
        counts = (k, a + b - c - k, a - m - k, b + n - k, c - b + m + k, c - a - n + k)
        total += Fraction((-1) ** k, math.prod(map(f, counts)))
    triangle = Fraction(f(a + b - c) * f(a - b + c) * f(b + c - a), f(a + b + c + 1))
    orders = math.prod(map(f, (a + m, a - m, b + n, b - n, c + m + n, c - m - n)))
    return math.copysign(math.sqrt((2 * c + 1) * triangle * orders * total**2), total)


def _in_real_harmonics(degree: int, m: int) -> list[tuple[int, complex]]:
    """A complex harmonic, as components with their weights. The phase makes couplings real."""
    phase = (1, -1j, -1, 1j)[degree % 4]
    if m == 0:
        return [(degree, phase)]
    cosine, sine = ((-1) ** m, (-1) ** m * 1j) if m > 0 else (1, -1j)
    return [(degree + abs(m), phase * _HALF * cosine), (degree - abs(m), phase * _HALF * sine)]


@cache
def coupling(a: int, b: int, c: int) -> Coefficients:
    """From the degrees a and b to c, in space: `sqrt(2c + 1)` times Wigner's 3j symbol."""
    return table(
        ((i, j, k), _clebsch_gordan(a, m, b, n, c) * (x * y * z.conjugate()).real)
        for m in range(-a, a + 1)
        for n in range(max(-b, -c - m), min(b, c - m) + 1)
        for i, x in _in_real_harmonics(a, m)
        for j, y in _in_real_harmonics(b, n)
        for k, z in _in_real_harmonics(c, m + n)
    )


def _turn_about(axis: int, degree: int) -> Matrix:
    """It is the cross product with that axis, scaled so that a turn about y has the right speed."""
    crossing = dict(coupling(1, degree, degree))
    scale = degree / crossing[1, 2 * degree, 0]
    entries = ((to, start, x) for (n, start, to), x in crossing.items() if n == axis)
    return tuple(sorted((to, start, sparse.snapped(scale * x)) for to, start, x in entries))


@cache
def irrep(dimension: int, degree: int, is_natural: bool = True) -> Rep:
    """The natural parity is that of a spherical harmonic."""
    if not is_natural:
        return irrep(dimension, degree).with_flips(MIRRORS)
    if degree < 2:
        return vector(dimension) if degree else SCALAR
    if dimension == 2:
        turns = [(FIRST_TURN, turn(0, 2, degree))]
        signs = [(-1) ** degree, -((-1) ** degree)]
    else:
        turns = [(FIRST_TURN, _turn_about(2, degree)), (SECOND_TURN, _turn_about(0, degree))]
        signs = [-1] * degree + [1] * (degree + 1)
    mirror = tuple((n, n, sign) for n, sign in enumerate(signs))
    return Rep(f"irrep{degree}", "space", len(signs), (*turns, (MIRROR, mirror)), degree=degree)


def degree_of(rep: Rep, dimension: int) -> int | None:
    """None for anything but an irreducible representation of this space."""
    degree = rep.degree or int(rep.has_components)
    return degree if rep.plain == irrep(dimension, degree) else None


class Path(NamedTuple):
    """One way to couple two degrees. `is_natural` is the result's parity, if theirs are natural."""

    degree: int
    is_natural: bool
    coefficients: Coefficients


def _paths_in_the_plane(a: int, b: int) -> Iterator[Path]:
    """With each pair as a complex number, these are its product with the other or its conjugate."""

    def path(degree: int, is_natural: bool, *entries: tuple[int, int, int, int]) -> Path:
        return Path(degree, is_natural, table((entry[:3], _HALF * entry[3]) for entry in entries))

    if a == b:
        yield path(0, True, (0, 0, 0, 1), (1, 1, 0, 1))
        yield path(0, False, (0, 1, 0, 1), (1, 0, 0, -1))
    else:
        sign = 1 if a > b else -1
        yield path(abs(a - b), True, (0, 0, 0, 1), (1, 1, 0, 1), (1, 0, 1, sign), (0, 1, 1, -sign))
    yield path(a + b, True, (0, 0, 0, 1), (1, 1, 0, -1), (0, 1, 1, 1), (1, 0, 1, 1))


def paths(dimension: int, a: int, b: int, highest: int) -> list[Path]:
    """Every coupling of the degrees a and b, up to the highest degree."""
    if dimension == 3:
        degrees = range(abs(a - b), min(a + b, highest) + 1)
        return [Path(c, (a + b + c) % 2 == 0, coupling(a, b, c)) for c in degrees]
    if a and b:
        return [path for path in _paths_in_the_plane(a, b) if path.degree <= highest]
    sizes = [2 if degree else 1 for degree in (a, b)]
    scaling = componentwise(sizes, max(sizes))
    return [Path(a + b, True, scaling)] if a + b <= highest else []


@cache
def raising(dimension: int, degree: int) -> Coefficients:
    """The harmonics of this degree, from those below it and the unit vector."""
    coefficients = paths(dimension, degree - 1, 1, degree)[-1].coefficients
    if dimension == 2:
        scale = math.sqrt(2)
    else:
        # At the pole, only the middle component is not 0, and it is sqrt(2l + 1).
        at_pole = dict(coefficients)[degree - 1, 1, degree]
        scale = math.sqrt((2 * degree + 1) / (2 * degree - 1)) / at_pole
    return table((index, scale * number) for index, number in coefficients)
