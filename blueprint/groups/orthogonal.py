"""The rotations and mirrors of space, the boosts of spacetime, and the turns of a tangent frame."""

from __future__ import annotations

from functools import cache

from blueprint.groups import sparse
from blueprint.groups.representations import SCALAR, Generator, Rep, tensor_product
from blueprint.groups.sparse import Matrix

# Turns in two planes generate SO(3). In more dimensions, a cycle of the axes carries them to every
# other plane, so that O(n) needs four generators whatever n is.
FIRST_TURN = Generator("space", "turn of axes 1 and 2", infinitesimal=True)
SECOND_TURN = Generator("space", "turn of axes 2 and 3", infinitesimal=True)
CYCLE = Generator("space", "cycle of the axes")
MIRROR = Generator("space", "mirror")
# With the turns, a boost along one axis generates those along the others.
BOOST = Generator("space", "boost", infinitesimal=True, keeps_lengths=False)
INVERSION = Generator("space", "inversion of space and time")
FRAME_TURN = Generator("gauge", "turn of the frames", infinitesimal=True)

ROTATIONS = frozenset({FIRST_TURN, SECOND_TURN, CYCLE})
MIRRORS = frozenset({MIRROR})
BOOSTS = frozenset({BOOST, INVERSION})
FRAME_TURNS = frozenset({FRAME_TURN})

PSEUDOSCALAR = SCALAR.with_flips(MIRRORS)


def turn(axis: int, dimension: int, speed: int = 1) -> Matrix:
    """From this axis toward the next. A line has no turn, but its vectors are still vectors."""
    if axis + 1 >= dimension:
        return ()
    return ((axis, axis + 1, -speed), (axis + 1, axis, speed))


@cache
def vector(dimension: int) -> Rep:
    mirror = ((0, 0, -1), *sparse.identity(dimension)[1:])
    actions = [(FIRST_TURN, turn(0, dimension)), (MIRROR, mirror)]
    if dimension > 2:
        actions.append((SECOND_TURN, turn(1, dimension)))
    if dimension > 3:
        # The sign makes the determinant 1.
        wrapped = (0, dimension - 1, 1 if dimension % 2 else -1)
        actions.append((CYCLE, (wrapped, *((n + 1, n, 1) for n in range(dimension - 1)))))
    return Rep("vector", "space", dimension, tuple(actions))


def pseudovector(dimension: int) -> Rep:
    return vector(dimension).with_flips(MIRRORS)


FOUR_VECTOR = Rep(
    "vector",
    "space",
    4,
    (
        (BOOST, ((0, 1, 1), (1, 0, 1))),
        (FIRST_TURN, turn(1, 4)),
        (SECOND_TURN, turn(2, 4)),
        (MIRROR, ((0, 0, 1), (1, 1, -1), (2, 2, 1), (3, 3, 1))),
        (INVERSION, tuple((n, n, -1) for n in range(4))),
    ),
)


def matrix_of(rep: Rep) -> Rep:
    """What turns as these vectors do, on both sides."""
    return tensor_product(rep.plain, rep.plain, "matrix")


def metric(rep: Rep) -> list[int]:
    """The sign of each component in the invariant product: (+, -, -, -) in spacetime."""
    if BOOST not in rep.generators:
        return [1] * rep.size
    signs = [1, -1, -1, -1]
    return signs if rep.size == len(signs) else [a * b for a in signs for b in signs]


@cache
def frequency(times: int) -> Rep:
    """Pairs that move as (cos, sin) of so many times the angle of a vertex's frame."""
    name = "tangent" if times == 1 else f"frequency {times}"
    return Rep(name, "gauge", 2, ((FRAME_TURN, turn(0, 2, times)),))


TANGENT = frequency(1)
