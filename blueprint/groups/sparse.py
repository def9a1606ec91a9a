"""Sparse matrices and row reduction, in plain Python.

Stored weights are coordinates in the bases that come out of this, so no result may depend on the
choices of a linear algebra library.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

# The entries that are not 0, as (row, column, number), sorted.
Matrix = tuple[tuple[int, int, float], ...]
Key = TypeVar("Key")

# Entries are of the order of 1, so anything below this is rounding.
NEGLIGIBLE = 1e-9


def snapped(number: float) -> float:
    """The number, or the integer that it is but for rounding."""
    return round(number) if abs(number - round(number)) < 1e-13 else number


def summed(entries: Iterable[tuple[Key, float]]) -> dict[Key, float]:
    """The total for each key, without those that come to 0."""
    totals: dict[Key, float] = {}
    for key, number in entries:
        totals[key] = totals.get(key, 0) + number
    return {key: snapped(total) for key, total in totals.items() if abs(total) > NEGLIGIBLE}


def from_rows(rows: Sequence[Sequence[float]]) -> Matrix:
    entries = summed(((r, c), x) for r, row in enumerate(rows) for c, x in enumerate(row))
    return tuple((r, c, x) for (r, c), x in entries.items())


def identity(size: int) -> Matrix:
    return tuple((n, n, 1) for n in range(size))


def by_row(matrix: Matrix) -> dict[int, list[tuple[int, float]]]:
    rows: dict[int, list[tuple[int, float]]] = {}
    for row, column, number in matrix:
        rows.setdefault(row, []).append((column, number))
    return rows


def transposed(matrix: Matrix) -> Matrix:
    return tuple(sorted((column, row, number) for row, column, number in matrix))


def _minus(row: Mapping[Key, float], factor: float, other: Mapping[Key, float]) -> dict[Key, float]:
    return summed([*row.items(), *((key, -factor * x) for key, x in other.items())])


def reduced_rows(
    rows: Iterable[Mapping[Key, float]], pivot_of: Callable[[Any], Key]
) -> dict[Key, dict[Key, float]]:
    """The reduced row echelon form, by pivot. It depends only on the space that the rows span.

    `pivot_of` is `min` or `max`: the end of a row at which its leading 1 stands.
    """
    reduced: dict[Key, dict[Key, float]] = {}
    for given in rows:
        row = summed(given.items())
        for key in [key for key in row if key in reduced]:
            row = _minus(row, row[key], reduced[key])
        if not row:
            continue
        pivot = pivot_of(row)
        row = {key: snapped(x / row[pivot]) for key, x in row.items()}
        for key, other in reduced.items():
            if pivot in other:
                reduced[key] = _minus(other, other[pivot], row)
        reduced[pivot] = row
    return reduced
