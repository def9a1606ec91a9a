"""Finite groups for tests, and their elements as dense matrices, by code of the tests' own."""

import math

import numpy as np
from scipy.linalg import null_space
from scipy.stats import ortho_group


def turn(n):
    cos, sin = math.cos(2 * math.pi / n), math.sin(2 * math.pi / n)
    return [[cos, -sin], [sin, cos]]


def matrix(written):
    if isinstance(written[0], list):
        return np.array(written, float)
    return np.sign(written)[:, None] * np.eye(len(written))[np.abs(written) - 1]


def in_another_basis(generators, seed=0):
    basis = ortho_group.rvs(len(generators[0]), random_state=seed)
    return [(basis @ matrix(x) @ basis.T).tolist() for x in generators]


QUATERNIONS = [[2, -1, 4, -3], [3, -4, -1, 2]]
PENTAD = [[2, 3, 4, 5, 1], [2, 1, 3, 4, 5]]
GROUPS = {
    "mirror": {"a": [[3, 4, 1, 2]], "b": [[1, -2, 3]], "c": [[-1]]},
    "triangle": {"a": [turn(3), [1, -2]], "b": [[3, 1, 2], [1, 3, 2]], "c": [[1], [-1]]},
    "fifths": {"a": [turn(5)], "b": [turn(5 / 2)], "c": [[5, 1, 2, 3, 4]]},
    "units": {"a": QUATERNIONS, "b": in_another_basis(QUATERNIONS), "c": [[-1], [1]]},
    "shuffles": {"a": PENTAD, "b": in_another_basis(PENTAD), "c": [[1], [-1]]},
}


def elements(types):
    """Each element's matrix on each type, in the order in which a breadth-first search meets it."""
    generators = [
        {kind: matrix(own[n]) for kind, own in types.items()}
        for n in range(len(next(iter(types.values()))))
    ]

    def key(element):
        return tuple(np.concatenate([x.ravel() for x in element.values()]).round(5) + 0.0)

    found = [{kind: np.eye(len(x)) for kind, x in generators[0].items()}]
    numbers, products = {key(found[0]): 0}, [[] for _ in generators]
    for element in found:
        for generator, row in zip(generators, products, strict=True):
            product = {kind: generator[kind] @ x for kind, x in element.items()}
            row.append(numbers.setdefault(key(product), len(found)))
            if row[-1] == len(found):
                found.append(product)
    for generator, row in zip(generators, products, strict=True):
        generator |= {"regular": np.eye(len(found))[:, row], "scalar": np.eye(1)}
    return generators, found


def dimension(types, *kinds):
    """Of the invariants in the product of these types, by the character formula."""
    found = elements(types)[1]
    traces = [
        {"scalar": 1, "regular": 0 if n else len(found)} | {k: x.trace() for k, x in own.items()}
        for n, own in enumerate(found)
    ]
    return round(np.mean([math.prod(own[kind] for kind in kinds) for own in traces]))


def invariants(matrices):
    """The same by linear algebra. `matrices` has each generator's matrix on the whole product."""
    return null_space(np.concatenate([x - np.eye(len(x)) for x in matrices]), 1e-9)
