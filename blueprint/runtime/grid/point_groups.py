"""Finite groups of rotations and mirrors of a grid. The checker reads this too, so no torch."""

import itertools

# A signed permutation: (2, -1) takes the offset (a, b) to (b, -a).
Motion = tuple[int, ...]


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


def shared_taps(group: list[Motion], size: int, lifts: bool) -> list[int]:
    """For each output element g, offset o and input element h: the free weight at (h/g, o/g).

    A scalar input, which the kernel `lifts`, has only one h.
    """
    offsets = {offset: n for n, offset in enumerate(window_offsets(size, len(group[0])))}
    identity = tuple(range(1, len(group[0]) + 1))
    taps = []
    for g in group:
        inverse = next(h for h in group if moved(h, g) == identity)
        elements = [0] if lifts else [group.index(moved(inverse, h)) for h in group]
        places = [offsets[moved(inverse, offset)] for offset in offsets]
        taps += [element * len(offsets) + place for place in places for element in elements]
    return taps
