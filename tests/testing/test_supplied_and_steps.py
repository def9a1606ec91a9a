"""`verify` on supplied modules, and on `step`."""

import copy

import pytest
import torch
from torch import nn

import blueprint
from blueprint.testing import subjects
from tests.support import spec

QUICK = {"examples": 4, "backend": "torch"}
ROWS = "encoder treats each row alone"
ENCODED = spec(
    [{"update": "linear(encoder(x), 4)"}],
    symmetry="none",
    modules={"encoder": "scalar(4) -> scalar(4)"},
)


class Casts(nn.Linear):
    def forward(self, x):
        return super().forward(x.float())


def test_the_users_module_is_left_as_it_was():
    encoder = nn.Sequential(Casts(4, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.ReLU(inplace=True))
    before = copy.deepcopy(encoder.state_dict())
    result = blueprint.verify(ENCODED, modules={"encoder": encoder}, **QUICK)
    assert result.ok
    assert result.errors[ROWS] < 1e-10
    assert encoder.training
    torch.testing.assert_close(encoder.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("encoder", [nn.Linear(4, 4).forward, torch.log, nn.LazyLinear(4)])
def test_a_function_or_a_lazy_module_will_do(encoder):
    assert blueprint.verify(ENCODED, modules={"encoder": encoder}, **QUICK).ok


@pytest.mark.parametrize(
    "encoder",
    [
        lambda x: x - x.mean(0),
        lambda x: x.cumsum(0),
        lambda x: (x @ x.T).softmax(1) @ x,
        lambda x: x / len(x),
        nn.BatchNorm1d(4, track_running_stats=False),
        nn.TransformerEncoderLayer(4, 1, 4),
    ],
)
def test_a_module_that_mixes_rows_is_caught(encoder):
    found = blueprint.verify(ENCODED, modules={"encoder": encoder}, **QUICK).counterexample
    assert found.symmetry == ROWS
    assert "give it only the rows" in str(found)


def test_a_stand_in_leaves_the_condition_untested():
    result = blueprint.verify(ENCODED, **QUICK)
    assert result.ok
    assert (result.outcomes[0].symmetry, result.outcomes[0].status) == (ROWS, "untested")
    assert "stand-in" in result.warnings[0]


def test_a_checkpoint_reaches_the_module():
    written = ENCODED | {"symmetry": "permutation", "layers": [{"update": "encoder(x) * index"}]}
    trained = blueprint.build(written, unchecked=True, modules={"encoder": nn.Linear(4, 4)})
    options = {"weights": trained.state_dict(), "unchecked": True, **QUICK}
    found = blueprint.verify(
        written, modules={"encoder": nn.Linear(4, 4)}, **options
    ).counterexample
    assert torch.equal(found.weights["encoder.weight"].float(), trained.encoder.weight)
    assert found.layer.startswith("Layer 1")
    assert not blueprint.verify(written, **options).ok


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"modules": {"decoder": torch.tanh}}, "declares no module 'decoder'"),
        ({"modules": nn.Linear(4, 4)}, "must be a dict by name"),
        ({"modules": {"encoder": 3}}, "must be a torch.nn.Module or a function"),
        ({"modules": {"encoder": nn.Linear(3, 4)}}, r"fails on a tensor of \[32, 4\]"),
        ({"modules": {"encoder": nn.Linear(4, 3)}}, r"scalar\(4\)"),
        ({"modules": {"encoder": torch.tanh}, "model": torch.tanh}, "can't go with `model`"),
    ],
)
def test_wrong_modules_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        blueprint.verify(ENCODED, **options, **QUICK)


def test_a_step_that_forgets_its_state_breaks_causal(monkeypatch):
    def forgetful(*arguments):
        model = build_report(*arguments)
        step = type(model).step
        monkeypatch.setattr(
            type(model), "step", lambda self, x, mask=None, state=None: step(self, x, mask=mask)
        )
        return model

    written = spec([{"update": "gru(x, 4)"}], domain="sequence", symmetry="causal")
    assert blueprint.verify(written, **QUICK).ok
    build_report = subjects.build_report
    monkeypatch.setattr(subjects, "build_report", forgetful)
    found = blueprint.verify(written, **QUICK).counterexample
    assert found.symmetry == "causal"
    assert "`step` in pieces" in str(found.element)


@pytest.mark.parametrize(
    ("name", "formula"), [("x", "linear(x, 4, name=step)"), ("state", "delay(state)")]
)
def test_the_names_step_and_state_may_be_taken(name, formula):
    written = spec([{"update": formula}], {name: "scalar(4)"}, None, "sequence", "causal")
    assert blueprint.verify(written, **QUICK).ok
