"""How the generators of a finite group act, as plain numbers.

Emitted files copy from this module, so it imports the standard library alone.
"""

from collections.abc import Sequence
from typing import Any

# A signed permutation: (2, -1) takes (a, b) to (b, -a).
Motion = tuple[int, ...]
# For each generator, a signed permutation or the rows of an orthogonal matrix.
Action = tuple[tuple[Any, ...], ...]


def only_reorders(action: Action) -> bool:
    """Whether every generator is a signed permutation."""
    return all(isinstance(move[0], int) for move in action)


def moved(move: Sequence[Any], point: Sequence[Any]) -> tuple[Any, ...]:
    """The point after one generator. Given a motion in its place, the product of the two."""
    if isinstance(move[0], int):
        return tuple(point[old - 1] if old > 0 else -point[-old - 1] for old in move)
    return tuple(sum(a * b for a, b in zip(row, point, strict=True)) for row in move)


def permutations_of(motions: Sequence[Motion], points: Sequence[tuple[int, ...]]) -> Action:
    """How each motion permutes a value for each of these offsets, or of these elements."""
    action = []
    for motion in motions:
        origins = {moved(motion, point): number + 1 for number, point in enumerate(points)}
        action.append(tuple(origins[point] for point in points))
    return tuple(action)


def spanning_tree(regular: Action) -> list[tuple[int, int]]:
    """Every element but the identity, as a generator times an earlier element.

    The identity has the number 0, and the others follow in this list's order.
    """
    destinations = [{old - 1: new for new, old in enumerate(move)} for move in regular]
    reached, seen, steps = [0], {0}, []
    for earlier, component in enumerate(reached):
        for generator, destination in enumerate(destinations):
            if destination[component] not in seen:
                seen.add(destination[component])
                reached.append(destination[component])
                steps.append((generator, earlier))
    return steps
