"""Every shipped spec keeps its claims, and behaves as any other module does."""

import copy
import io
import pickle
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load, save
from torch import nn

import blueprint
from tests.models.library import assert_near, every_spec, inputs_of, model_of, path_of, shallow
from tests.support import as_tuple, derivatives, redraw


@every_spec
def test_it_is_described_and_checks_without_a_warning(name):
    report = blueprint.check(path_of(name))
    assert report.program.description
    assert report.diagnostics == []
    model = blueprint.build(path_of(name), backend="torch")
    assert report.parameters == sum(x.numel() for x in model.parameters())


@every_spec
@pytest.mark.cpu_only("verify draws its examples on the CPU")
def test_its_claims_verify(name):
    result = blueprint.verify(path_of(name), params=shallow(name), examples=4)
    assert result.ok, result


@every_spec
@pytest.mark.optimised
def test_the_back_ends_agree_and_every_weight_learns(name):
    arguments = inputs_of(name, dtype=torch.float64, padded=True)
    reference = model_of(name, "reference").double()
    expected = derivatives(reference, arguments, second=True)
    for backend in ("torch", "native"):
        model = model_of(name, backend).double()
        model.load_state_dict(reference.state_dict())
        assert_near(derivatives(model, arguments, second=True), expected, 1e-8)
    sum(x.sum() for x in as_tuple(model.train()(**arguments))).backward()
    assert [key for key, x in model.named_parameters() if x.grad is None] == []


@every_spec
@pytest.mark.not_on_standin("its tensors have no storage to save")
def test_it_is_saved_copied_and_nested(name, device):
    model, arguments = model_of(name), inputs_of(name)
    expected = model(**arguments)
    assert list(model.train().state_dict()) == list(model.eval().state_dict())
    stored = io.BytesIO()
    torch.save(model.state_dict(), stored)
    states = [torch.load(io.BytesIO(stored.getvalue())), load(save(model.state_dict()))]
    twins = [copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model.to(device)]
    for state in states:
        outer = nn.ModuleDict({"inner": redraw(model_of(name), seed=1)})
        outer.load_state_dict({f"inner.{key}": x for key, x in state.items()})
        twins.append(outer["inner"])
    for twin in twins:
        assert_near(twin(**arguments), expected, 1e-6)
    assert str(model).startswith(f"{type(model).__name__}(\n")
    assert all(x.is_meta for x in model.to("meta").state_dict().values())


@every_spec
@pytest.mark.not_on_standin("it has no rules for autocast")
def test_autocast(name, device):
    model, arguments = model_of(name).train(), inputs_of(name)
    with torch.autocast(device, torch.bfloat16):
        outputs = as_tuple(model(**arguments))
    sum(x.float().sum() for x in outputs).backward()
    assert all(x.isfinite().all() for x in (*outputs, *(x.grad for x in model.parameters())))
    assert [x.shape for x in outputs] == [x.shape for x in as_tuple(model(**arguments))]


@every_spec
@pytest.mark.not_on_standin("torch.func makes tensors that it can't")
def test_functional_gradients(name):
    model, arguments = model_of(name).double(), inputs_of(name, dtype=torch.float64)
    weights = dict(model.named_parameters())

    def loss(weights):
        outputs = torch.func.functional_call(model, weights, kwargs=arguments)
        return sum(x.square().sum() for x in as_tuple(outputs))

    found = torch.func.grad(loss)(weights)
    assert_near(found.values(), torch.autograd.grad(loss(weights), list(weights.values())), 1e-8)


@pytest.mark.not_on_standin("the other process lacks it")
def test_a_pickle_opens_in_a_process_that_never_saw_the_spec(tmp_path):
    model, arguments = model_of("gat"), inputs_of("gat")
    torch.save((model, arguments, model(**arguments).detach()), tmp_path / "all.pt")
    code = (
        "import torch\n"
        "model, arguments, expected = torch.load('all.pt', weights_only=False)\n"
        "torch.testing.assert_close(model(**arguments), expected)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
