"""Polygons as triangles that cover them once. Trimesh's fan overlaps itself on a concave one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

Point = tuple[float, float, float]


def _twice_area(a: Point, b: Point, c: Point) -> Point:
    u, v = ([q - p for p, q in zip(a, end, strict=True)] for end in (b, c))
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


def triangles(corners: Sequence[int], points: Sequence[Point]) -> Iterator[Sequence[int]]:
    """A fan from the first corner if that fits, and otherwise ears, cut off one by one."""
    left = list(corners)
    if len(left) > 3:
        fan = [_twice_area(points[left[0]], points[b], points[c]) for b, c in pairwise(left[1:])]
        normal = [sum(parts) for parts in zip(*fan, strict=True)]

        def upward(area: Point) -> float:
            return sum(p * q for p, q in zip(area, normal, strict=True))

        def turn(*three: int) -> float:
            return upward(_twice_area(*(points[n] for n in three)))

        def is_ear(place: int) -> bool:
            a, b, c = ear = left[place - 1], left[place], left[(place + 1) % len(left)]
            others = (n for n in left if n not in ear)
            inside = (min(turn(a, b, n), turn(b, c, n), turn(c, a, n)) >= 0 for n in others)
            return turn(*ear) > 0 and not any(inside)

        while len(left) > 3 and min(map(upward, fan)) < 0:
            # A polygon that crosses itself may have no ear.
            place = next(filter(is_ear, range(len(left))), 1)
            yield left[place - 1], left[place], left[(place + 1) % len(left)]
            del left[place]
    yield from ((left[0], b, c) for b, c in pairwise(left[1:]))
