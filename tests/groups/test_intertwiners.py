"""The solver, against dense linear algebra and the character formula."""

import math

import numpy as np
import pytest
from scipy.linalg import expm

from blueprint.groups import coefficients
from blueprint.groups.finite import DeclaredGroup, generated, types_of
from blueprint.groups.intertwiners import intertwiners
from blueprint.groups.orthogonal import (
    PSEUDOSCALAR,
    ROTATIONS,
    TANGENT,
    frequency,
    pseudovector,
    vector,
)
from blueprint.groups.representations import SCALAR, generators_of


def turn(n):
    angle = 2 * math.pi / n
    return [[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]


PENTAGON = DeclaredGroup("D5", {"arrow": (turn(5), (1, -2)), "sign": ((1,), (-1,))})
ARROW, SIGN = types_of([PENTAGON]).values()
D5 = generated(PENTAGON.generators, (ARROW, SIGN))


def dense(entries, shape):
    array = np.zeros(shape)
    for index, number in entries:
        array[index] = number
    return array


def element(rep, generator):
    matrix = dense((((r, c), x) for r, c, x in rep.matrix(generator)), (rep.size, rep.size))
    return expm(0.7 * matrix) if generator.infinitesimal else matrix


DIMENSIONS = [
    ((vector(3),), vector(3), None, 1),
    ((vector(3),), pseudovector(3), None, 0),
    ((vector(3),), pseudovector(3), ROTATIONS, 1),
    ((vector(2),), vector(2), ROTATIONS, 2),
    ((vector(6),), vector(6), ROTATIONS, 1),
    ((vector(2), vector(2)), PSEUDOSCALAR, None, 1),
    ((vector(3),) * 3, vector(3), None, 3),
    ((vector(4),) * 3, vector(4), ROTATIONS, 4),  # the three pairings, and the volume form
    ((vector(5),) * 3, vector(5), ROTATIONS, 3),
    ((TANGENT, frequency(2)), SCALAR, None, 0),
    ((frequency(2), TANGENT), TANGENT, None, 2),
    ((ARROW,), ARROW, None, 1),
    ((ARROW, ARROW), SIGN, None, 1),
    ((ARROW,), D5.regular, None, 2),
    ((D5.regular,), D5.regular, None, 10),
    ((D5.regular,), SCALAR, None, 1),
]


@pytest.mark.parametrize(("inputs", "output", "within", "dimension"), DIMENSIONS)
def test_a_basis_is_whole_and_equivariant(inputs, output, within, dimension):
    reps, basis = (*inputs, output), intertwiners(inputs, output, within)
    assert len(basis) == dimension
    for entries in basis:
        tensor = dense(entries, [rep.size for rep in reps])
        for generator in generators_of(reps) & (within or generators_of(reps)):
            moved_tensor = tensor
            for rep in reps:
                moved_tensor = np.tensordot(moved_tensor, element(rep, generator), (0, 1))
            np.testing.assert_allclose(moved_tensor, tensor, atol=1e-12)
            assert coefficients.commutes(entries, inputs, output, generator)
    leading = [entries[0] for entries in basis]
    assert leading == sorted(leading)
    assert all(number == 1 for _, number in leading)


def test_the_cross_product_comes_out_as_numpy_has_it():
    (entries,) = intertwiners((vector(3), vector(3)), pseudovector(3))
    a, b = np.random.default_rng(0).normal(size=(2, 3))
    found = np.einsum("ijk,i,j", dense(entries, (3, 3, 3)), a, b)
    np.testing.assert_allclose(found, np.cross(a, b))


def test_the_dot_of_two_frequencies_does_not_commute():
    (generator,) = TANGENT.generators
    dot = coefficients.inner_product(2)
    assert coefficients.commutes(dot, (TANGENT, TANGENT), SCALAR, generator)
    assert not coefficients.commutes(dot, (TANGENT, frequency(2)), SCALAR, generator)


def test_reassociating_keeps_the_map_with_fewer_components():
    outer = intertwiners((frequency(2), TANGENT), TANGENT)[1]
    inner = (((0, 0, 0), 1), ((0, 1, 1), 1), ((1, 0, 1), 1), ((1, 1, 0), -1))
    first, second = coefficients.reassociated(outer, inner)
    tables = [dense(x, (2, 2, 2)) for x in (outer, inner, first, second)]
    expected = np.einsum("amo,bxm->abxo", *tables[:2])
    np.testing.assert_allclose(np.einsum("abn,nxo->abxo", *tables[2:]), expected)
