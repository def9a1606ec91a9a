"""Multilinear maps between components, as sparse tables of coefficients.

The dot product in the plane is `(((0, 0, 0), 1), ((1, 1, 0), 1))`. Each entry names a component of
each operand and then one of the result, with the number that their product is multiplied by.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache

from blueprint.groups import sparse
from blueprint.groups.representations import Generator, Rep

Index = tuple[int, ...]
Coefficients = tuple[tuple[Index, float], ...]


def table(entries: Iterable[tuple[Index, float]]) -> Coefficients:
    return tuple(sorted(sparse.summed(entries).items()))


@cache
def inner_product(size: int) -> Coefficients:
    return tuple(((n, n, 0), 1) for n in range(size))


def componentwise(sizes: Sequence[int], size: int) -> Coefficients:
    """The product of the operands, component by component. One of size 1 goes with every one."""
    return tuple(((*(n % own for own in sizes), n), 1) for n in range(size))


def transposed(coefficients: Coefficients, operand: int) -> Coefficients:
    """The map with this operand and the result exchanged, which gives the gradient by it."""
    return table(
        ((*index[:operand], index[-1], *index[operand + 1 : -1], index[operand]), number)
        for index, number in coefficients
    )


def with_first_fixed(coefficients: Coefficients, component: int) -> Coefficients:
    """The map of the other operands that one component of the first one multiplies."""
    return tuple((index[1:], number) for index, number in coefficients if index[0] == component)


def reassociated(outer: Coefficients, inner: Coefficients) -> tuple[Coefficients, Coefficients]:
    """P and Q with `outer(a, inner(b, x)) = Q(P(a, b), x)`, where P gives the fewest components."""
    rows: dict[Index, list[tuple[Index, float]]] = {}
    for (a, middle, result), first in outer:
        for (b, x, given), second in inner:
            if given == middle:
                rows.setdefault((x, result), []).append(((a, b), first * second))
    factors = {index: sparse.summed(entries) for index, entries in rows.items()}
    basis = sorted(sparse.reduced_rows(factors.values(), min).items())
    first_map = table(
        ((*index, n), number) for n, (_, row) in enumerate(basis) for index, number in row.items()
    )
    second_map = table(
        ((n, *index), row.get(pivot, 0))
        for n, (pivot, _) in enumerate(basis)
        for index, row in factors.items()
    )
    return first_map, second_map


class Commutator:
    """How far a map is from commuting with one generator: acting after it, less acting before."""

    def __init__(self, inputs: Sequence[Rep], output: Rep, generator: Generator) -> None:
        self.infinitesimal = generator.infinitesimal
        self.before = [sparse.by_row(rep.matrix(generator)) for rep in inputs]
        self.after = sparse.by_row(sparse.transposed(output.matrix(generator)))

    def _along(self, entries: Coefficients, axis: int) -> Coefficients:
        rows = self.before[axis] if axis < len(self.before) else self.after
        return tuple(
            ((*index[:axis], to, *index[axis + 1 :]), number * factor)
            for index, number in entries
            for to, factor in rows.get(index[axis], ())
        )

    def __call__(self, entries: Coefficients) -> dict[Index, float]:
        axes = range(len(self.before))
        if self.infinitesimal:
            before = tuple(entry for axis in axes for entry in self._along(entries, axis))
        else:
            before = entries
            for axis in axes:
                before = self._along(before, axis)
        after = self._along(entries, len(self.before))
        return sparse.summed([*after, *((index, -number) for index, number in before)])


def commutes(
    coefficients: Coefficients, inputs: Sequence[Rep], output: Rep, generator: Generator
) -> bool:
    return not Commutator(inputs, output, generator)(coefficients)
