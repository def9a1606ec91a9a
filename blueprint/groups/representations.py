"""A representation is the matrices by which a group's generators act on one channel."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property

from blueprint.groups import sparse
from blueprint.groups.sparse import Matrix


@dataclass(frozen=True, order=True)
class Generator:
    """An element of a group or, if `infinitesimal`, of its Lie algebra."""

    group: str
    name: str
    infinitesimal: bool = False
    keeps_lengths: bool = True


@dataclass(frozen=True)
class Rep:
    """Generators that are not listed leave the components as they are.

    A value with a `group` has a component axis: its tensor is [rows, size, channels]. Any other is
    [rows, channels]. The `flips` are generators that also change the sign, as a mirror does that of
    a pseudoscalar or a pseudovector.
    """

    plain_name: str
    group: str | None = None
    size: int = 1
    actions: tuple[tuple[Generator, Matrix], ...] = ()
    flips: frozenset[Generator] = frozenset()
    degree: int = 0  # of an irreducible representation of space above the vectors
    parts: tuple[tuple[Rep, int], ...] = ()  # of a bundle, each with its number of channels

    def __hash__(self) -> int:
        return hash((self.plain_name, self.size, self.flips))

    def __repr__(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        return f"pseudo{self.plain_name}" if self.flips else self.plain_name

    def written(self, channels: int) -> str:
        """The type of so many channels, as a spec has it."""
        if self.parts:
            return " + ".join(rep.written(count) for rep, count in self.parts)
        if not self.degree:
            return f"{self.name}({channels})"
        parity = f", parity={'even' if self.degree % 2 else 'odd'}" if self.flips else ""
        return f"irrep({self.degree}, {channels}{parity})"

    @property
    def has_components(self) -> bool:
        return self.group is not None

    @property
    def has_length(self) -> bool:
        """Whether a channel is one thing, as a vector is. A grid's regular field is a stack of
        scalar fields, which `norm` and `dot` treat one by one."""
        return self.has_components and (self.group, self.plain_name) != ("point", "regular")

    @property
    def odd(self) -> bool:
        return bool(self.flips)

    @cached_property
    def generators(self) -> frozenset[Generator]:
        return frozenset(generator for generator, _ in self.actions) | self.flips

    @cached_property
    def turns(self) -> bool:
        """Whether the group does more to the components than to reorder them."""
        return any(
            generator.infinitesimal or any(number != 1 for _, _, number in matrix)
            for generator, matrix in self.actions
        )

    @property
    def permutes(self) -> bool:
        """Whether the group only reorders the components. This includes plain scalars."""
        return not (self.turns or self.odd)

    @cached_property
    def plain(self) -> Rep:
        """The same components, without the further sign."""
        return self.with_flips(frozenset())

    def with_flips(self, flips: frozenset[Generator]) -> Rep:
        return self if flips == self.flips else _with_flips(self, flips)

    def matrix(self, generator: Generator) -> Matrix:
        matrix = dict(self.actions).get(generator)
        if matrix is None:
            matrix = () if generator.infinitesimal else sparse.identity(self.size)
        if generator in self.flips:
            return tuple((row, column, -number) for row, column, number in matrix)
        return matrix

    def signed_permutation(self, generator: Generator) -> tuple[list[int], list[float]] | None:
        """Where the generator takes each component, and with which sign, if that is all it does."""
        if generator.infinitesimal:
            if generator in self.generators:
                return None
            return list(range(self.size)), [1] * self.size
        entries = sparse.transposed(self.matrix(generator))
        if len(entries) != self.size or any(abs(number) != 1 for _, _, number in entries):
            return None
        return [to for _, to, _ in entries], [number for _, _, number in entries]


@cache
def _with_flips(rep: Rep, flips: frozenset[Generator]) -> Rep:
    return SCALAR if rep.group is None and not flips else replace(rep, flips=flips)


SCALAR = Rep("scalar")


def generators_of(reps: Iterable[Rep]) -> frozenset[Generator]:
    return frozenset(generator for rep in reps for generator in rep.generators)


def direct_sum(parts: Iterable[tuple[Rep, int]]) -> Rep:
    """It only describes a bundle. Operations and proofs meet the parts alone."""
    return Rep("bundle", "bundle", parts=tuple(parts))


@cache
def tensor_product(first: Rep, second: Rep, name: str) -> Rep:
    """Pairs of components, row after row."""

    def kronecker(left: Matrix, right: Matrix) -> list[tuple[tuple[int, int], float]]:
        size = second.size
        return [((a * size + c, b * size + d), x * y) for a, b, x in left for c, d, y in right]

    actions = []
    for generator in dict.fromkeys([*dict(first.actions), *sorted(generators_of([first, second]))]):
        left, right = first.matrix(generator), second.matrix(generator)
        if generator.infinitesimal:
            entries = kronecker(left, sparse.identity(second.size))
            entries += kronecker(sparse.identity(first.size), right)
        else:
            entries = kronecker(left, right)
        summed = sorted((*place, number) for place, number in sparse.summed(entries).items())
        actions.append((generator, tuple(summed)))
    return Rep(name, first.group, first.size * second.size, tuple(actions))
