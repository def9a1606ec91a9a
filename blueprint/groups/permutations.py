"""Groups that permute, and the weights that their orbits share.

Emitted files copy from this module, so it imports the standard library alone.
"""

import functools
import itertools
from collections.abc import Iterable, Sequence

# Point p goes to `permutation[p]`.
Permutation = Sequence[int]
# A signed permutation of axes: (2, -1) takes the offset (a, b) to (b, -a).
Motion = tuple[int, ...]


def orbit_numbers(
    factors: Sequence[Sequence[Permutation]], representatives: Iterable[int]
) -> list[int]:
    """The orbit of each tuple of points, in row-major order, where a group permutes each factor.

    `factors[f][g]` is how generator g permutes factor f. Orbits are numbered in the order of their
    first representatives.
    """
    moves = []
    for permutations in zip(*factors, strict=True):
        move = [0]
        for permutation in permutations:
            move = [start * len(permutation) + point for start in move for point in permutation]
        moves.append(move)
    numbers, count = [-1] * len(moves[0]), 0
    for first in representatives:
        if numbers[first] >= 0:
            continue
        numbers[first], orbit = count, [first]
        for point in orbit:
            for move in moves:
                if numbers[move[point]] < 0:
                    numbers[move[point]] = count
                    orbit.append(move[point])
        count += 1
    return numbers


def moved(motion: Motion, offset: tuple[int, ...]) -> tuple[int, ...]:
    """The offset after the motion. Given a motion in its place, the product of the two."""
    return tuple(offset[axis - 1] if axis > 0 else -offset[-axis - 1] for axis in motion)


def point_group(generators: tuple[Motion, ...]) -> list[Motion]:
    """Every product of the generators, in an order that depends on the group alone."""
    elements = list(generators)
    for element in elements:
        elements += {moved(generator, element) for generator in generators} - set(elements)
    return sorted(set(elements))


def window_offsets(size: int, axes: int) -> list[tuple[int, ...]]:
    """Row-major, as in a torch.nn convolution's weight."""
    return list(itertools.product(range(-(size // 2), size // 2 + 1), repeat=axes))


def permutations_of(
    generators: tuple[Motion, ...], points: Sequence[tuple[int, ...]]
) -> list[list[int]]:
    """How each generator permutes these offsets, or these elements of its group."""
    numbers = {point: number for number, point in enumerate(points)}
    return [[numbers[moved(motion, point)] for point in points] for motion in generators]


@functools.lru_cache(maxsize=8)
def shared_taps(generators: tuple[Motion, ...], size: int, lifts: bool) -> list[int]:
    """The free weight at each output element, offset and input element of a steerable kernel.

    There is one weight for each orbit. They are stored as the identity element's kernel, by input
    element and then by offset. A scalar input, which the kernel `lifts`, has one element.
    """
    group, axes = point_group(generators), len(generators[0])
    regular = permutations_of(generators, group)
    window = permutations_of(generators, window_offsets(size, axes))
    inputs = [[0]] * len(generators) if lifts else regular
    identity = group.index(tuple(range(1, axes + 1)))
    offsets, elements = len(window[0]), len(inputs[0])
    stored = (
        (identity * offsets + offset) * elements + element
        for element in range(elements)
        for offset in range(offsets)
    )
    return orbit_numbers([regular, window, inputs], stored)
