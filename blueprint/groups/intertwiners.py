"""The solver for maps that commute with turns by any angle.

    intertwiners((vector(3), vector(3)), pseudovector(3))   is   (the cross product,)

Its basis is the reduced row echelon form of the space of such maps: each map starts with a 1, at an
entry where all the others are 0, and they are sorted by that entry. That form is unique, so stored
weights mean the same on any machine and in any release.

A finite group's maps may have millions of entries, so its layers find them when they are built.
"""

from __future__ import annotations

import itertools
from functools import cache

from blueprint.groups import sparse
from blueprint.groups.coefficients import Coefficients, Commutator, Index, table
from blueprint.groups.representations import Generator, Rep, generators_of


def _from_null_space(
    reps: tuple[Rep, ...], generators: list[Generator], indices: list[Index]
) -> list[Coefficients]:
    equations: dict[tuple[Generator, Index], dict[Index, float]] = {}
    for generator in generators:
        commutator = Commutator(reps[:-1], reps[-1], generator)
        for unknown in indices:
            for index, number in commutator(((unknown, 1),)).items():
                equations.setdefault((generator, index), {})[unknown] = number
    # Solving each equation for its last unknown leaves the first ones free.
    solved = sparse.reduced_rows(equations.values(), max)
    basis = {index: [(index, 1.0)] for index in indices if index not in solved}
    for pivot, row in solved.items():
        for free in row.keys() - {pivot}:
            basis[free].append((pivot, -row[free]))
    return [table(entries) for entries in basis.values()]


@cache
def intertwiners(
    inputs: tuple[Rep, ...], output: Rep, within: frozenset[Generator] | None = None
) -> tuple[Coefficients, ...]:
    """A basis of the multilinear maps that commute with all generators, or those `within` a set."""
    reps = (*inputs, output)
    acting = generators_of(reps)
    generators = sorted(acting if within is None else acting & within)
    indices = list(itertools.product(*(range(rep.size) for rep in reps)))
    return tuple(_from_null_space(reps, generators, indices))
