"""`verify` on models that Blueprint didn't write."""

import json
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric import nn as gnn
from typer.testing import CliRunner

import blueprint
from blueprint.cli import app
from blueprint.testing import assert_symmetric


def claim(domain, symmetry, inputs=None, output="scalar(3)"):
    inputs = inputs or {"x": "scalar(3)"}
    return {"domain": domain, "symmetry": symmetry, "inputs": inputs, "outputs": {"h": output}}


GRAPH = claim("graph", "permutation")
IMAGES = claim("grid(2, boundary=periodic)", "translation", output="scalar(3) per sample")
VECTORS = claim("set", "O(3)", {"v": "vector"}, "vector")
POOLED = claim("set", "permutation", output="scalar(3) per sample")


def cnn(stride):
    def conv(step):
        return nn.Conv2d(3, 3, 3, step, padding=1, padding_mode="circular")

    layers = conv(1), nn.Tanh(), conv(stride), nn.Tanh(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*layers)


class TwoHops(nn.Module):
    def __init__(self, aggr):
        super().__init__()
        self.near, self.norm = gnn.GATConv(3, 3), nn.BatchNorm1d(3)
        self.far = gnn.SAGEConv(3, 3, aggr)

    def forward(self, x, edge_index):
        return self.far(self.norm(self.near(x, edge_index)), edge_index)


def test_sound_models_pass():
    assert_symmetric(GRAPH, TwoHops("max"), examples=8)
    assert_symmetric(IMAGES, cnn(1), examples=8)
    result = assert_symmetric(VECTORS, lambda v: v * v.norm(dim=-1, keepdim=True).tanh())
    assert result.errors["O(3)"] < 1e-13


def test_an_lstm_aggregator_is_found_and_shrunk():
    found = blueprint.verify(GRAPH, TwoHops("lstm")).counterexample
    assert found.symmetry == "permutation"
    assert found.layer.startswith("far")
    assert len(found.inputs["x"]) <= 3 and found.inputs["edge_index"].shape[1] <= 4
    assert not torch.allclose(found.expected, found.actual)


def test_a_stride_is_found_at_its_layer():
    found = blueprint.verify(IMAGES, cnn(2), size=8).counterexample
    assert (found.symmetry, found.layer) == ("translation", "2 (Conv2d)")
    assert_symmetric({**IMAGES, "symmetry": "translation(2)"}, cnn(2), examples=8)


@pytest.mark.parametrize("model", [torch.relu, lambda v: v + 1e-3, lambda v: v + 1e-7])
def test_small_and_large_breaks_of_rotation(model):
    with pytest.raises(AssertionError, match=r"O\(3\) fails"):
        assert_symmetric(VECTORS, model)


def test_a_counterexample_replays():
    model = TwoHops("lstm")
    found = blueprint.verify(GRAPH, model, seed=7).counterexample
    assert str(blueprint.verify(GRAPH, model, seed=found.seed).counterexample) == str(found)
    model.double().eval().load_state_dict(found.weights)
    torch.testing.assert_close(model(**found.transformed), found.actual)


def test_the_edges_do_not_go_to_an_optional_weight():
    class Scaled(nn.Module):
        def forward(self, features, weight=None):
            return features if weight is None else features @ weight

    assert_symmetric(GRAPH, Scaled(), examples=2)


def test_the_edges_go_to_an_optional_argument_of_another_name():
    def first_sender(features, links=None):
        return features if links is None else features + features[links[0, :1]].sum(0)

    assert not blueprint.verify(GRAPH, first_sender).ok


def test_a_model_that_takes_nothing_is_told_how_it_was_called():
    def model(features, context=None, batch=None):
        raise TypeError("no context, please")

    with pytest.raises(ValueError, match="x as `features`, edge_index as `context`, batch by name"):
        blueprint.verify(GRAPH, model, examples=2)


@pytest.mark.parametrize(
    ("domain", "symmetry", "axis"),
    [
        ("set", "permutation", 1),
        ("graph", "permutation", 0),
        ("grid(2, boundary=periodic)", "translation", 2),
    ],
)
def test_outputs_are_printed_with_the_axes_of_the_inputs(domain, symmetry, axis):
    found = blueprint.verify(claim(domain, symmetry), lambda x: x.cumsum(axis)).counterexample
    torch.testing.assert_close(found.printed["actual"], found.transformed["x"].cumsum(axis))
    brackets = "[" * found.inputs["x"].dim()
    assert f"actual h: {brackets}" in str(found) and f"input x: {brackets}" in str(found)


def test_a_bias_that_starts_at_zero_is_redrawn():
    model = nn.Sequential(nn.PReLU(init=1))
    assert blueprint.verify(VECTORS, model, redraw=False)
    assert not blueprint.verify(VECTORS, model)


def test_the_model_and_the_generators_are_left_as_they_were():
    model = TwoHops("lstm").train()
    before = {name: x.clone() for name, x in model.state_dict().items()}
    states = torch.get_rng_state(), random.getstate(), np.random.get_state()[1].tolist()
    assert not blueprint.verify(GRAPH, model, examples=3)
    assert all(part.training for part in model.modules())
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), states[0])
    assert (random.getstate(), np.random.get_state()[1].tolist()) == states[1:]
    assert torch.get_default_dtype() is torch.float32


@pytest.mark.parametrize(
    ("check", "model"),
    [
        ("batch mates", lambda x, mask: (x * mask[..., None]).sum(1) - x.sum(1).mean(0)),
        ("padding", lambda x, mask: x.sum(1)),
    ],
)
def test_leaks_within_a_batch(check, model):
    assert blueprint.verify(POOLED, model).counterexample.symmetry == check


def test_nan_fails():
    found = blueprint.verify(POOLED, lambda x: x.log().sum(1)).counterexample
    assert "NaN" in found.reason


def test_a_constant_is_called_out():
    result = blueprint.verify(POOLED, lambda x: 0 * x.sum(1))
    assert result.ok and any("constant" in warning for warning in result.warnings)


def test_what_a_model_has_no_argument_for_is_untested():
    result = blueprint.verify(POOLED, lambda x: x.sum(1))
    assert [x.symmetry for x in result.outcomes if x.status == "untested"] == ["padding"]


def test_a_model_that_does_not_fit_its_spec_is_an_error():
    with pytest.raises(ValueError, match="should have shape"):
        blueprint.verify(POOLED, lambda x: x)
    with pytest.raises(ValueError, match=r"torch\.nn\.Module or a function"):
        blueprint.verify(POOLED, nn.Linear)


def test_a_missing_checkpoint_is_called_missing(tmp_path):
    with pytest.raises(ValueError, match="can't be read: No such file"):
        blueprint.verify(VECTORS, nn.PReLU(), weights=tmp_path / "weights.pt")


def test_a_factory_and_a_checkpoint_from_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "slopes.py").write_text(
        "from torch.nn import PReLU as make\ndef forgets(): make()\n"
    )
    (tmp_path / "claim.yaml").write_text(blueprint.Spec(**VECTORS).to_yaml())
    for slope, status in ((1.0, 0), (0.9, 1)):
        torch.save({"weight": torch.tensor([slope])}, "weights.pt")
        options = ["--model", "slopes:make", "--weights", "weights.pt", "--format", "json"]
        result = CliRunner().invoke(app, ["verify", "claim.yaml", *options])
        assert (result.exit_code, json.loads(result.stdout)["ok"]) == (status, not status)
    for options in (
        ["--model", "slopes:nothing"],
        ["--model", "slopes:forgets"],
        ["--weights", "claim.yaml"],
    ):
        command = ["verify", "claim.yaml", "--model", "slopes:make", *options]
        assert CliRunner().invoke(app, command).exit_code == 2


def test_a_model_that_raises_only_after_the_change_fails():
    def sorted_only(x, edge_index):
        assert (edge_index[1].diff() >= 0).all(), "sort me"
        return x

    assert "sort me" in blueprint.verify(GRAPH, sorted_only).counterexample.reason


ZEROS = claim("grid(2)", "translation", output="scalar(3) per sample")


def test_a_fixed_size_still_leaves_room_to_shift():
    dense = nn.Sequential(nn.Flatten(), nn.Linear(3 * 28 * 28, 3))
    assert not blueprint.verify(ZEROS, dense, size=28)
    with pytest.raises(ValueError, match="can be tested from 34 cells"):
        blueprint.verify(ZEROS, dense, size=28, radius=8)


def test_a_wide_receptive_field_is_no_fault():
    layers = [x for _ in range(4) for x in (nn.Conv2d(3, 3, 7, padding=3), nn.Tanh())]
    assert_symmetric({**ZEROS, "outputs": {"h": "scalar(3)"}}, nn.Sequential(*layers), examples=5)


def test_a_cap_on_nodes_or_neighbours_is_found():
    def first_eight(x, edge_index):
        edge_index = edge_index[:, edge_index[1].argsort(stable=True)]
        rank = torch.arange(edge_index.shape[1]) - torch.searchsorted(*[edge_index[1]] * 2)
        sender, receiver = edge_index[:, rank < 8]
        return torch.zeros_like(x).index_add(0, receiver, x[sender])

    assert not blueprint.verify(GRAPH, first_eight)
    assert not blueprint.verify(POOLED, lambda x: x[:, :32].sum(1))


@pytest.mark.parametrize("size", [None, 8])
def test_a_longest_length_is_no_fault(size):
    places = torch.randn(8, 3)

    def model(x, mask):
        return (x + places[torch.arange(x.shape[1])]).cumsum(1)

    result = assert_symmetric(claim("sequence", "causal"), model, size=size)
    assert "padding" in result.errors


def test_stock_layers_pass():
    layer = nn.TransformerEncoderLayer(3, 1, 4, batch_first=True)
    assert "padding" in assert_symmetric(claim("set", "permutation"), layer, examples=5).errors
    assert_symmetric(claim("set", "permutation"), lambda x: layer(x), examples=5)
    assert layer.dropout.training
    weighted = {"x": "scalar(3)", "edge_weight": "scalar per edge"}
    assert_symmetric(claim("graph", "permutation", weighted), gnn.GCNConv(3, 3))


def test_a_float32_constant_in_a_closure_widens_the_tolerance():
    turn = torch.linalg.qr(torch.randn(3, 3)).Q
    assert_symmetric(VECTORS, lambda v: v @ turn @ turn.T)


def test_rounding_in_one_output_excuses_no_other():
    def model(x):
        first_is_largest = (x[:, 0] == x.amax(1)).double()
        return 1e-16 * first_is_largest, 1 + first_is_largest

    outputs = {"trace": "scalar(1) per sample", "broken": "scalar(1) per sample"}
    claim = {"domain": "set", "symmetry": ["permutation"], "inputs": {"x": "scalar(1)"}}
    assert not blueprint.verify({**claim, "outputs": outputs}, model).ok
    del outputs["broken"]
    assert blueprint.verify({**claim, "outputs": outputs}, lambda x: model(x)[0]).ok


@pytest.mark.parametrize("name", ["examples", "seed"])
def test_a_count_that_is_no_whole_number_is_named(name):
    with pytest.raises(TypeError, match=rf"{name} must be a whole number, but is 2\.5"):
        blueprint.verify(GRAPH, **{name: 2.5})
