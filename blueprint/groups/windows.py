"""How a point group acts on the filters of a window.

A turn that maps the grid to itself permutes the window's cells. A finer one acts only on filters
that are band-limited: rings around the centre, each times a few circular harmonics.

Emitted files copy from this module.
"""

import itertools
import math

from blueprint.groups.actions import Action, moved, only_reorders, permutations_of


def window_offsets(size: int, axes: int) -> list[tuple[int, ...]]:
    """Row-major, as in a torch.nn convolution's weight."""
    return list(itertools.product(*[range(-(size // 2), size // 2 + 1)] * axes))


def ring_harmonics(size: int) -> list[tuple[float, int]]:
    """The radius and the frequency of each band-limited filter of a window or a block.

    A ring has about three cells for each period. The window's sides cut into the outermost one.
    """
    found = []
    for diameter in range((size - 1) % 2, size, 2):
        highest = min(diameter, 3) if diameter == size - 1 else diameter
        found += [(diameter / 2, frequency) for frequency in range(highest + 1)]
    return found


def _harmonic_rows(move: tuple[tuple[float, ...], ...], frequency: int) -> list[tuple[float, ...]]:
    """The matrix by which a map of the plane moves (cos, sin) of so many times the angle."""
    if frequency == 0:
        return [(1.0,)]
    columns = []
    for angle in (0, math.pi / 2 / frequency):
        x, y = moved(move, (math.cos(angle), math.sin(angle)))
        turned = frequency * math.atan2(y, x)
        columns.append((math.cos(turned), math.sin(turned)))
    return list(zip(*columns, strict=True))


def window_action(axes: Action, size: int) -> Action:
    """On a weight for each cell or, if `axes` has a finer turn, for each band-limited filter."""
    if only_reorders(axes):
        # Doubled, the offsets from the centre are whole in a block of an even size too.
        doubled = itertools.product(*[range(1 - size, size, 2)] * len(axes[0]))
        return permutations_of(axes, list(doubled))
    action = []
    for move in axes:
        blocks = [_harmonic_rows(move, frequency) for _, frequency in ring_harmonics(size)]
        total, rows = sum(map(len, blocks)), list[tuple[float, ...]]()
        for block in blocks:
            before, after = (0.0,) * len(rows), (0.0,) * (total - len(rows) - len(block))
            rows += [before + row + after for row in block]
        action.append(tuple(rows))
    return tuple(action)
