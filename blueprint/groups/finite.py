"""Finite groups, from the matrices of their generators."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from blueprint.groups import sparse
from blueprint.groups.permutations import Motion, Permutation, permutations_of, point_group
from blueprint.groups.representations import Generator, Rep
from blueprint.groups.sparse import Matrix

LARGEST_ORDER = 1_024  # it also ends the search where the generators make an infinite group

Rows = Sequence[Sequence[float]]
Element = tuple[Matrix, ...]  # its matrix on each type


@dataclass(frozen=True)
class FiniteGroup:
    """`types` has the representations that it was given, and `regular`."""

    name: str
    generators: tuple[Generator, ...]
    types: Mapping[str, Rep]

    @property
    def regular(self) -> Rep:
        return self.types["regular"]


def _generators(group: str, count: int) -> tuple[Generator, ...]:
    return tuple(Generator(group, f"generator {number + 1}") for number in range(count))


def _rep(name: str, generators: Sequence[Generator], size: int, matrices: Sequence[Matrix]) -> Rep:
    return Rep(name, generators[0].group, size, tuple(zip(generators, matrices, strict=True)))


def _regular(generators: Sequence[Generator], permutations: Sequence[Permutation]) -> Rep:
    matrices = [sparse.from_permutation(permutation) for permutation in permutations]
    return _rep("regular", generators, len(permutations[0]), matrices)


def _rounded(element: Element) -> Element:
    return tuple(tuple((r, c, round(x, 6)) for r, c, x in matrix) for matrix in element)


def _left_multiplications(generators: Sequence[Element], one: Element) -> list[Permutation]:
    """How each generator permutes the group's elements, listed in order of first appearance."""
    elements, numbers = [one], {_rounded(one): 0}
    permutations: list[list[int]] = [[] for _ in generators]
    for element in elements:
        for generator, permutation in zip(generators, permutations, strict=True):
            result = tuple(map(sparse.product, generator, element))
            permutation.append(numbers.setdefault(_rounded(result), len(numbers)))
            if len(numbers) > len(elements):
                elements.append(result)
        if len(elements) > LARGEST_ORDER:
            raise ValueError(f"a group may have at most {LARGEST_ORDER:,} elements")
    return list(permutations)


def _orthogonal(name: str, rows: Rows, size: int) -> Matrix:
    if len(rows) != size or any(len(row) != size for row in rows):
        raise ValueError(f"each generator of `{name}` must have {size} rows of {size} numbers")
    matrix = sparse.from_rows(rows)
    if sparse.product(matrix, sparse.transposed(matrix)) != sparse.identity(size):
        raise ValueError(f"a generator of `{name}` is not an orthogonal matrix")
    return matrix


def finite_group(name: str, types: Mapping[str, Sequence[Rows]]) -> FiniteGroup:
    """The group that these generators make. `types` has each generator's matrix on each type."""
    counts = {len(given) for given in types.values()}
    if len(counts) != 1 or 0 in counts:
        raise ValueError("each type needs one matrix for each generator")
    generators = _generators(name, counts.pop())
    reps = {}
    for kind, given in types.items():
        size = len(given[0])
        reps[kind] = _rep(kind, generators, size, [_orthogonal(kind, x, size) for x in given])
    one = tuple(sparse.identity(rep.size) for rep in reps.values())
    elements = [tuple(rep.matrix(x) for rep in reps.values()) for x in generators]
    regular = _regular(generators, _left_multiplications(elements, one))
    return FiniteGroup(name, generators, {**reps, "regular": regular})


@cache
def group_of_motions(motions: tuple[Motion, ...]) -> FiniteGroup:
    """A grid's point group, with its elements in the order that stored kernels have."""
    generators = _generators("point", len(motions))
    regular = _regular(generators, permutations_of(motions, point_group(motions)))
    return FiniteGroup("point", generators, {"regular": regular})
