"""`rows=`: one function on the sphere gives one result, wherever it was sampled."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.testing import assert_close

import blueprint
from blueprint.runtime.sphere.tables import SPHERE_RINGS
from tests.domains.spheres import Signal, colatitudes, sample_points
from tests.domains.test_sphere import POINTS, SHARES, L, projected, sphere_spec
from tests.support import built

FEWEST = [("centres", L, 2 * L - 1), ("poles", L + 1, 2 * L - 1), ("gauss", L, 2 * L - 1)]
SAMPLINGS = [*FEWEST, ("centres", 9, 16), ("poles", 9, 16), ("poles", 10, 18), ("gauss", 8, 16)]


@pytest.mark.parametrize("rows", SPHERE_RINGS)
@pytest.mark.parametrize("nlat", [2, 3, 8, 9, 640])
def test_each_rule_integrates_polynomials_exactly(rows, nlat):
    theta, shares = (x.numpy() for x in SPHERE_RINGS[rows](nlat))
    assert_allclose(theta, colatitudes(nlat, rows), atol=1e-12)
    highest = 2 * nlat - 1 if rows == "gauss" else nlat - 1
    means = shares @ np.polynomial.legendre.legvander(np.cos(theta), highest)
    assert_allclose(means, np.eye(highest + 1)[0], atol=1e-13)


@pytest.mark.parametrize("backend", ["reference", "torch", "auto"])
@pytest.mark.parametrize(("rows", "nlat", "nlon"), SAMPLINGS)
def test_node_outputs_lie_on_the_callers_rows(backend, rows, nlat, nlon):
    layers = ["x * x", {"pool": "mean", "over": "bandwidth(3)"}, "h * h", {"unpool": "h"}, "h * x"]
    signal = Signal(L, 2)
    x = signal.at(POINTS)
    expected = projected(projected(x * x, POINTS, 3) ** 2 * x, sample_points(nlat, nlon, rows))
    model = built(sphere_spec(*layers, rows=rows), backend)
    assert_allclose(model(signal.sampled(nlat, nlon, rows)), expected, atol=1e-12)


@pytest.mark.parametrize(("rows", "nlat", "nlon"), SAMPLINGS)
def test_statistics_weigh_by_area(rows, nlat, nlon):
    signal = Signal(L, 2)
    x, given = signal.at(POINTS), signal.sampled(nlat, nlon, rows)
    mean, square = x @ SHARES, x**2 @ SHARES
    pooling = sphere_spec("x", {"pool": ["mean", "std"]}, output="scalar(4) per sample", rows=rows)
    assert_allclose(built(pooling)(given), np.c_[mean, np.sqrt(square - mean**2)])
    for norm, axis in [("batch_norm", 0), ("layer_norm", 1)]:
        first, second = (m.mean(axis, keepdims=True)[..., None, None] for m in (mean, square))
        expected = (given.numpy() - first) / np.sqrt(second - first**2 + 1e-5)
        model = blueprint.build(sphere_spec(f"{norm}(x)", rows=rows)).double().train()
        assert_allclose(model(given).detach(), expected, atol=1e-12)


@pytest.mark.parametrize("rows", SPHERE_RINGS)
def test_more_rows_drop_higher_degrees(rows):
    signal = Signal(2 * L, 2)
    expected = projected(signal.at(POINTS), sample_points(13, 24, rows))
    found = built(sphere_spec("x", rows=rows))(signal.sampled(13, 24, rows))
    assert_allclose(found, expected, atol=1e-13)


@pytest.mark.parametrize(("rows", "nlat", "nlon"), FEWEST)
def test_fewer_samples_are_refused(rows, nlat, nlon):
    model = built(sphere_spec("x", rows=rows))
    for size in [(nlat - 1, nlon), (nlat, nlon - 1)]:
        with pytest.raises(ValueError, match=f"at least {nlat} rows and {nlon} columns"):
            model(torch.zeros(1, 2, *size).double())


@pytest.mark.parametrize("size", [(5, 8), (9, 16), (121, 240)])
def test_the_shape_of_a_grid_from_pole_to_pole_needs_rows(size):
    with pytest.raises(ValueError, match="rows=poles"):
        built(sphere_spec("x"))(torch.zeros(1, 2, *size).double())


@pytest.mark.parametrize(("rows", "nlat", "nlon"), FEWEST)
def test_it_compiles_and_exports(rows, nlat, nlon):
    model = built(sphere_spec("conv(x * x, 2)", rows=rows))
    x = Signal(L, 2).sampled(nlat, nlon, rows)
    assert_close(torch.compile(model, fullgraph=True, backend="eager")(x), model(x))
    assert_close(torch.export.export(model, (x,)).module()(x), model(x))
    assert_close(torch.jit.trace(model, x)(x), model(x), rtol=0, atol=1e-13)


@pytest.mark.parametrize("rows", SPHERE_RINGS)
def test_verify_turns_signals_on_the_declared_rows(rows):
    written = sphere_spec("conv(x * x, 2)", rows=rows)
    assert blueprint.verify(written).ok
    other = built(sphere_spec("conv(x * x, 2)", rows="gauss" if rows == "poles" else "poles"))
    assert not blueprint.verify(written, model=other).ok


def test_verify_draws_no_shape_that_needs_rows():
    assert blueprint.verify(sphere_spec("x * x") | {"domain": "sphere(bandwidth=2)"}).ok
