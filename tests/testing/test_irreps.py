"""`verify` on irreps, matrices and bundles, and in spacetime."""

import pytest
import torch
from torch import nn

import blueprint
from blueprint.testing import example_inputs
from blueprint.testing.choices import Choices
from blueprint.testing.worlds.harmonics import degree_matrix
from blueprint.testing.worlds.motions import draw_lorentz, draw_rotation

METRIC = torch.tensor([1.0, -1, -1, -1], dtype=torch.float64)
MIXED = "scalar(2) + pseudovector + irrep(2, 2, parity=odd) + irrep(0, 1) + matrix(1)"


def claim(symmetry, given, returned=None, domain="set", **rest):
    fields = {"inputs": {"x": given}, "outputs": {"h": returned or given}}
    return {"domain": domain, "symmetry": symmetry, **fields, **rest}


@pytest.fixture
def o3():
    usual = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    yield pytest.importorskip("e3nn.o3")
    torch.set_default_dtype(usual)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_matrices_are_e3nns(o3, sign):
    matrix = sign * draw_rotation(Choices.seeded(0), 3)
    for degree in range(9):
        expected = o3.Irrep(degree, (-1) ** degree).D_from_matrix(matrix)
        assert (degree_matrix(matrix, degree) - expected).abs().max() < 1e-12


@pytest.mark.parametrize(
    ("symmetry", "kind", "axes"),
    [
        ("O(3)", "irrep(2)", (5,)),
        ("O(3)", "irrep(0, 4)", (4, 1)),
        ("O(2)", "irrep(5, 4)", (4, 2)),
        ("O(1,3)", "matrix(2)", (2, 4, 4)),
        ("O(3)", MIXED, (25,)),
    ],
)
def test_shapes(symmetry, kind, axes):
    assert example_inputs(claim(symmetry, kind), size=7)["x"].shape == (2, 7, *axes)


@pytest.mark.parametrize("symmetry", ["O(3)", "O(2)"])
def test_the_highest_degree_is_exact(symmetry):
    layers = [{"update": "harmonics(x, 8)"}]
    spec = claim(symmetry, "vector", f"irreps({', '.join('1' * 9)})", layers=layers)
    result = blueprint.verify(spec, backend="torch", examples=3)
    assert result.ok and result.outcomes[0].error < 1e-12


@pytest.mark.parametrize("site", ["", " per edge", " per sample"])
def test_a_bundle_on_each_site(site):
    spec = claim(["permutation", "O(3)"], MIXED + site, domain="graph")
    spec["inputs"]["size"] = "scalar"
    assert blueprint.verify(spec, lambda x, size: 2 * x, examples=2).ok
    assert not blueprint.verify(spec, lambda x, size: x.relu(), examples=2).ok


def test_parity_counts_only_under_mirrors():
    for symmetry, holds in (("SO(3)", True), ("O(3)", False)):
        spec = claim(symmetry, "irrep(2, 1)", "irrep(2, 1, parity=odd)")
        assert blueprint.verify(spec, lambda x: x, examples=4).ok == holds


def test_tangents_in_a_bundle():
    layers = [{"update": "linear(x, 2)"}]
    spec = claim(["permutation", "gauge"], "scalar(2) + tangent(2)", domain="mesh", layers=layers)
    assert blueprint.verify(spec, backend="torch", examples=2).ok
    assert not blueprint.verify(spec, lambda x, pos, face: x.relu(), examples=2).ok


def test_an_e3nn_model_and_where_it_goes_wrong(o3):
    spec = claim("O(3)", "irreps(2, 2, 1)", "irreps(1, 1, 1)")
    given, hidden, returned = "2x0e + 2x1o + 2e", "3x0e + 2x1o + 2x2e", "0e + 1o + 2e"
    first, last = o3.Linear(given, hidden), o3.Linear(hidden, returned)
    assert blueprint.verify(spec, nn.Sequential(first, last), examples=2).ok
    result = blueprint.verify(spec, nn.Sequential(first, nn.Tanh(), last), examples=2)
    assert result.counterexample.layer == "1 (Tanh)"


def test_the_layer_that_breaks_a_bundle():
    layers = [
        {"update": "product(harmonics(x, 2), bundle(x, norm(x)))"},
        {"update": {"h": "linear(h, irreps(1, 1, 1))", "square": "outer(x, x)"}},
        {"update": "relu(h) * trace(square)"},
    ]
    spec = claim("O(3)", "vector", "irreps(1, 1, 1)", layers=layers)
    result = blueprint.verify(spec, backend="torch", unchecked=True, examples=2)
    assert result.counterexample.layer.startswith("Layer 3")


@pytest.mark.parametrize(("group", "signs"), [("SO(1,3)", {1}), ("O(1,3)", {1, -1})])
def test_lorentz_transformations_reach_every_component(group, signs):
    matrices = [draw_lorentz(Choices.seeded(seed), group).matrix for seed in range(30)]
    assert all(torch.allclose(x.T @ METRIC.diag() @ x, METRIC.diag()) for x in matrices)
    found = {(round(float(x.det())), bool(x[0, 0] > 0)) for x in matrices}
    assert found == {(sign, forward) for sign in signs for forward in (True, False)}


@pytest.mark.parametrize(
    ("weight", "holds"),
    [
        (lambda x: (x * x * METRIC).sum(-1, keepdim=True), True),
        (lambda x: x.norm(dim=-1, keepdim=True), False),
        (lambda x: ((x * x * METRIC).sum(-1, keepdim=True) > 0) * x[..., :1].sign(), False),
    ],
    ids=["mass", "length", "arrow of time"],
)
def test_spacetime(weight, holds):
    spec = claim("SO(1,3)", "vector")
    assert blueprint.verify(spec, lambda x: x * weight(x), examples=8).ok == holds
