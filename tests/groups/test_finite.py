"""A finite group's layers, against dense linear algebra."""

from functools import reduce

import numpy as np
import pytest
import torch

from blueprint.domains.grid.symmetries import generator_of, moves_of
from blueprint.groups.actions import moved, permutations_of
from blueprint.groups.finite import (
    DeclaredGroup,
    TooManyElements,
    generated,
    group_of_motions,
    representation,
    types_of,
)
from blueprint.groups.representations import SCALAR
from blueprint.groups.windows import window_action, window_offsets
from blueprint.runtime.core.group_fourier import RegularLinear
from blueprint.runtime.core.group_layers import GroupLinear
from blueprint.runtime.core.invariants import invariants_of
from blueprint.runtime.grid.rings import ring_filters
from tests.groups.examples import GROUPS, elements, invariants, matrix, turn


def group_of(types):
    declared = DeclaredGroup("G", types)
    reps = types_of([declared])
    group = generated(declared.generators, tuple(reps.values()))
    return group, reps | {"regular": group.regular, "scalar": SCALAR}


def basis_of(group, actions):
    found = invariants_of(group.action(group.regular), actions)
    return found.expand(torch.eye(found.count, dtype=torch.float64)).flatten(0, -2).numpy()


@pytest.mark.parametrize("name", GROUPS)
@pytest.mark.parametrize("kinds", ["a a", "a b", "b b", "b c a", "c b", "regular b", "a regular"])
def test_a_basis_is_orthogonal_and_spans_the_invariants(name, kinds):
    group, reps = group_of(GROUPS[name])
    actions = tuple(group.action(reps[kind]) for kind in kinds.split())
    generators, every = elements(GROUPS[name])
    expected = invariants([reduce(np.kron, map(x.get, kinds.split())) for x in generators])
    assert group.order == len(every)
    assert group.count_invariants(*actions) == expected.shape[1]
    if expected.size:
        basis = basis_of(group, actions)
        unit = basis / np.linalg.norm(basis, axis=0)
        np.testing.assert_allclose(unit @ unit.T, expected @ expected.T, atol=1e-12)


def test_the_basis_is_the_one_that_stored_weights_are_in():
    group, reps = group_of({"a": [turn(3)], "b": [[-2, 3, -1]]})
    turns, cycles = (basis_of(group, (group.action(reps[kind]),) * 2).T for kind in "ab")
    np.testing.assert_allclose(turns, [[1, 0, 0, 1], [0, 1, -1, 0]], atol=1e-15)
    first_rows = [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
    np.testing.assert_array_equal(cycles.reshape(3, 3, 3)[:, 0], first_rows)


@pytest.mark.parametrize("lifts", [False, True])
def test_a_kernel_is_stored_as_the_identity_elements(lifts):
    motions = ((1, -2), (2, -1))
    group = group_of_motions(tuple(map(generator_of, motions)), motions)
    every = sorted(x for a in (1, -1) for b in (2, -2) for x in ((a, b), (b, a)))
    offsets, regular = window_offsets(3, 2), group.action(group.regular)
    source = ((1,), (1,)) if lifts else regular
    actions = (regular, source, permutations_of(motions, offsets))
    basis = invariants_of(regular, actions, group.identity)
    found = basis.expand(torch.arange(basis.count))
    for row, g in zip(found, every, strict=True):
        inverse = next(h for h in every if moved(h, g) == (1, 2))
        sources = [0] if lifts else [every.index(moved(inverse, h)) for h in every]
        places = [offsets.index(moved(inverse, offset)) for offset in offsets]
        assert row.tolist() == [[9 * source + place for place in places] for source in sources]


def regular_groups():
    yield from (group_of(types)[0] for types in GROUPS.values())
    yield group_of({"a": [turn(96)]})[0]
    motions = ((2, -1, 3), (2, 3, 1))
    yield group_of_motions(tuple(map(generator_of, motions)), motions)


@pytest.mark.parametrize("group", list(regular_groups()), ids=lambda group: str(group.order))
def test_the_fourier_basis_gives_the_same_map(group):
    regular = group.action(group.regular)
    plain = GroupLinear(3, 2, regular, regular, regular, group.identity).double()
    fast = RegularLinear(3, 2, regular, group.identity).double()
    fast.load_state_dict(plain.state_dict())
    x = torch.randn(5, group.order, 3, dtype=torch.float64)
    torch.testing.assert_close(fast(x), plain(x), rtol=0, atol=1e-12)
    assert fast(x[:0]).shape == plain(x[:0]).shape == (0, group.order, 2)


@pytest.mark.parametrize("n", [1_025, np.pi, 3 + 1e-9])
def test_a_turn_that_does_not_close_has_too_many_elements(n):
    with pytest.raises(TooManyElements):
        group_of({"a": [turn(n)]})


def test_the_largest_group_closes():
    assert group_of({"a": [turn(1_024)]})[0].order == 1_024


@pytest.mark.parametrize("size", [2, 3, 5, 7])
def test_band_limited_filters_turn_exactly_on_polynomials(size):
    moves = moves_of("D7", 2)
    vector = representation("vector", "point", moves)
    axes = generated(tuple(moves), (vector,)).action(vector)
    steps = np.arange(size) - (size - 1) / 2
    points, filters = np.stack(np.meshgrid(steps, steps, indexing="ij")), ring_filters(size).numpy()
    assert np.linalg.matrix_rank(filters, 0.1) == filters.shape[1]

    def responses(x, y):
        return ((0.3 + 0.7 * x - 0.2 * y) ** min(size - 1, 4)).ravel() @ filters

    for move, on_filters in zip(axes, window_action(axes, size), strict=True):
        inverse = matrix([x if isinstance(x, int) else list(x) for x in move]).T
        turned = responses(*np.tensordot(inverse, points, 1))
        np.testing.assert_allclose(turned, np.array(on_filters) @ responses(*points), atol=1e-10)
