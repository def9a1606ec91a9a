"""Finite groups, from the matrices of their generators.

Numpy is imported where it is needed, since most specs have no such group and it is slow to load.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from blueprint.groups import sparse
from blueprint.groups.actions import (
    Action,
    Motion,
    moved,
    only_reorders,
    permutations_of,
    spanning_tree,
)
from blueprint.groups.representations import Generator, Rep

LARGEST_ORDER = 1_024  # it also ends the search where the generators make an infinite group

# Two products of generators that move a vector of size 1 to within this are one element.
_SAME_ELEMENT = 3e-11

Move = tuple[Any, ...]  # one generator's part of an `Action`


class TooManyElements(Exception):
    pass


@dataclass(frozen=True)
class DeclaredGroup:
    """An entry under `groups`: how its generators act on each of its types."""

    name: str
    types: Mapping[str, Action]

    @property
    def generators(self) -> tuple[Generator, ...]:
        count = len(next(iter(self.types.values())))
        return tuple(Generator("finite", f"{self.name}, {n + 1}") for n in range(count))


@dataclass(frozen=True)
class FiniteGroup:
    generators: tuple[Generator, ...]
    regular: Rep
    identity: int = 0  # its component of `regular`

    @property
    def order(self) -> int:
        return self.regular.size

    def action(self, rep: Rep) -> Action:
        return _action(self.generators, rep)

    def count_invariants(self, *actions: Action) -> int:
        """The dimension of the invariants of a tensor product, by the character formula."""
        product: Any = 1.0
        for action in actions:
            product = product * _character(self.action(self.regular), action)
        return round(float(product.mean()))


def _matrix(move: Move) -> sparse.Matrix:
    if not isinstance(move[0], int):
        return sparse.from_rows(move)
    return tuple((new, abs(old) - 1, 1 if old > 0 else -1) for new, old in enumerate(move))


def _move(matrix: sparse.Matrix, size: int) -> Move:
    if len(matrix) == size and all(abs(number) == 1 for _, _, number in matrix):
        return tuple(int(number) * (column + 1) for _, column, number in matrix)
    numbers = {(row, column): float(number) for row, column, number in matrix}
    return tuple(tuple(numbers.get((r, c), 0.0) for c in range(size)) for r in range(size))


@lru_cache(maxsize=256)
def _action(generators: tuple[Generator, ...], rep: Rep) -> Action:
    return tuple(_move(rep.matrix(generator), rep.size) for generator in generators)


def representation(name: str, group: str, moves: Mapping[Generator, Move]) -> Rep:
    size = len(next(iter(moves.values())))
    matrices = ((generator, _matrix(move)) for generator, move in moves.items())
    return Rep(name, group, size, tuple(x for x in matrices if x[1] != sparse.identity(size)))


def types_of(groups: Iterable[DeclaredGroup]) -> dict[str, Rep]:
    """A type that several groups list is moved by all of them."""
    moves: dict[str, dict[Generator, Move]] = {}
    for group in groups:
        for name, action in group.types.items():
            moves.setdefault(name, {}).update(zip(group.generators, action, strict=True))
    return {name: representation(name, "finite", own) for name, own in moves.items()}


def _applying(move: Move) -> Callable[[Any], Any]:
    """The generator, as a function of an array with a row for each component."""
    import numpy as np

    numbers = np.array(move)
    if numbers.ndim == 2:
        return lambda x: numbers @ x
    sources, signs = abs(numbers) - 1, np.sign(numbers)[:, None]
    return lambda x: signs * x[sources]


@lru_cache(maxsize=256)
def _character(regular: Action, action: Action) -> Any:
    """The trace of each element."""
    import numpy as np

    size, moves = len(action[0]), [_applying(move) for move in action]
    # A signed permutation shows in what it makes of the numbers 1 to n.
    start = np.arange(1, size + 1)[:, None] if only_reorders(action) else np.eye(size)
    elements = [start]
    for generator, earlier in spanning_tree(regular):
        elements.append(moves[generator](elements[earlier]))
    if only_reorders(action):
        return np.array([(x == start).sum() - (x == -start).sum() for x in elements], float)
    return np.array([x.trace() for x in elements])


def _left_multiplications(actions: Sequence[Action]) -> Action:
    """How each generator permutes the elements, which are listed in order of first appearance.

    An element is known by where it takes a vector in general position.
    """
    import numpy as np

    random = np.random.default_rng(0)
    generators = [[_applying(move) for move in moves] for moves in zip(*actions, strict=True)]
    images = [[random.normal(size=(len(action[0]), 1)) for action in actions]]
    probe = random.normal(size=sum(map(len, images[0])))
    probe /= np.linalg.norm(probe)
    known: dict[int, list[tuple[int, Any]]] = {}  # by their rounded length along the probe

    def number_of(image: list[Any]) -> int:
        flat = np.concatenate(image)[:, 0]
        key = round(1e8 * float(probe @ flat))
        for near in (key, key - 1, key + 1):
            for number, other in known.get(near, ()):
                if abs(flat - other).max() < _SAME_ELEMENT:
                    return number
        if known:
            images.append(image)
        known.setdefault(key, []).append((len(images) - 1, flat))
        return len(images) - 1

    number_of(images[0])
    origins: list[dict[int, int]] = [{} for _ in generators]
    for old, image in enumerate(images):
        for moves, origin in zip(generators, origins, strict=True):
            origin[number_of([move(x) for move, x in zip(moves, image, strict=True)])] = old + 1
        if len(images) > LARGEST_ORDER:
            raise TooManyElements
    if any(len(origin) < len(images) for origin in origins):
        raise TooManyElements  # products came close enough to merge, and are not equal
    return tuple(tuple(origin[new] for new in range(len(images))) for origin in origins)


def _with_regular(
    generators: tuple[Generator, ...], action: Action, identity: int = 0
) -> FiniteGroup:
    family = "point" if any(x.group == "point" for x in generators) else "finite"
    regular = representation("regular", family, dict(zip(generators, action, strict=True)))
    return FiniteGroup(generators, regular, identity)


@lru_cache(maxsize=64)
def generated(generators: tuple[Generator, ...], reps: tuple[Rep, ...]) -> FiniteGroup:
    """The group that these generators make, on all of these types together."""
    actions = [_action(generators, rep) for rep in reps]
    return _with_regular(generators, _left_multiplications(actions))


def products_of(motions: Sequence[Motion]) -> set[Motion]:
    elements = list(motions)
    for element in elements:
        elements += {moved(motion, element) for motion in motions} - set(elements)
    return set(elements)


@lru_cache(maxsize=64)
def group_of_motions(generators: tuple[Generator, ...], motions: tuple[Motion, ...]) -> FiniteGroup:
    """A group of a grid's motions. Its elements are sorted, as stored kernels have them."""
    elements = sorted(products_of(motions))
    identity = elements.index(tuple(range(1, len(motions[0]) + 1)))
    return _with_regular(generators, permutations_of(motions, elements), identity)


def by_cosets(group: FiniteGroup, subgroup: FiniteGroup) -> FiniteGroup:
    """The group with its elements listed as [the subgroup's element, coset], so that a regular
    field of it is several of the subgroup's, side by side."""
    cosets, action = group.order // subgroup.order, group.action(group.regular)
    inner = list(
        zip(subgroup.action(subgroup.regular), subgroup.action(group.regular), strict=True)
    )
    places: dict[int, int] = {}
    for start in (group.identity, *range(group.order)):
        if start in places:
            continue
        places[start], orbit = subgroup.identity * cosets + len(places) // subgroup.order, [start]
        for element in orbit:
            own, coset = divmod(places[element], cosets)
            for small, large in inner:
                if (source := large[element] - 1) not in places:
                    places[source] = (small[own] - 1) * cosets + coset
                    orbit.append(source)
    elements = sorted(places, key=places.__getitem__)
    listed = tuple(tuple(places[move[x] - 1] + 1 for x in elements) for move in action)
    return _with_regular(group.generators, listed, places[group.identity])
