"""The strategies that users draw from, and `verify` on specs that the checker refuses."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import blueprint
from blueprint import testing
from tests.support import SPECS, built, spec

few = settings(max_examples=8)


@pytest.mark.parametrize(
    ("domain", "strategy"),
    [
        ("graph", testing.graphs(4, samples=2)),
        ("set", testing.sets(4, padded=True)),
        ("sequence", testing.sequences(4, samples=3, padded=True)),
        ("grid(2)", testing.images(4)),
        ("sphere(bandwidth=6)", testing.spherical_signals(4)),
        ("mesh", testing.meshes(4)),
    ],
)
@few
@given(data=st.data())
def test_a_model_takes_what_is_drawn(domain, strategy, data):
    layer = {"update": "x"} if "sphere" in domain else {"message": "x_j", "aggregate": "sum"}
    model = built(spec([layer], domain=domain, symmetry="none"))
    arguments = data.draw(strategy)
    result = model(**arguments)
    assert result.shape == arguments["x"].shape and result.isfinite().all()


def test_a_batch_of_no_samples_is_refused():
    with pytest.raises(ValueError, match="samples must be at least 1"):
        testing.example_inputs(SPECS / "gcn.yaml", samples=0)


@few
@given(testing.rotations(4))
def test_rotations_are_proper(matrix):
    torch.testing.assert_close(matrix @ matrix.T, torch.eye(4, dtype=torch.float64))
    assert torch.linalg.det(matrix) > 0


@few
@given(testing.group_elements(SPECS / "egnn.yaml"))
def test_a_group_element_measures_a_model(g):
    model = built(SPECS / "egnn.yaml")
    before, after = model(**g.inputs), model(**g.transformed)
    assert g.error(before, after) < 1e-10
    assert g.error(before, (after.h, after.pos + 1)) > 1e-4


def test_a_refused_spec_fails_at_its_layer():
    layers = [{"update": "linear(v, 2)"}, {"update": "relu(h)"}, {"update": "linear(h, 1)"}]
    refused = spec(layers, {"v": "vector"}, {"h": "vector"}, "set", "SO(3)")
    with pytest.raises(blueprint.SpecError):
        blueprint.verify(refused)
    found = blueprint.verify(refused, unchecked=True).counterexample
    assert found.layer.startswith("Layer 2") and found.inputs["v"].shape == (1, 1, 3)


def test_a_rigid_motion_is_not_taken_for_a_bending():
    layers = [{"pool": {"centre": "mean(pos)"}}, {"update": "norm(pos - centre)"}]
    rigid = spec(layers, {}, {"h": "scalar"}, "mesh", "E(3)")
    assert blueprint.verify(rigid, examples=8)
    assert not blueprint.verify({**rigid, "symmetry": "isometry"}, unchecked=True)


def test_the_layer_where_a_nan_starts_is_named():
    layers = [{"update": "tanh(x)"}, {"update": "sum(h_j) / degree"}, {"update": "tanh(h)"}]
    result = blueprint.verify(spec(layers), backend="torch")
    assert result.ok and "NaN or infinity, first at Layer 2" in result.warnings[0]
