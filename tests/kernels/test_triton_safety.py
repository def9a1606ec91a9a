"""When a Triton kernel is used, and what happens when it can't be."""

import json
import os
import pickle
import subprocess
import sys
import warnings

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import blueprint
from tests.kernels.sm_90 import kernels_of
from tests.kernels.test_triton import DEVICE, graph, have_run, moved, pytestmark  # noqa: F401
from tests.support import ROOT, built, derivatives, spec
from tests.versions import needs_triton_tools


def scaled(factor):
    """Each factor gives a module of its own, whose kernel has never run."""
    return spec([{"message": f"relu(x_i * x_j) * {factor}", "aggregate": "sum"}])


@pytest.mark.parametrize(
    ("factor", "old", "new", "reason"),
    [
        (1.1, "1.1", "1.11", "did not match its twin"),
        (1.2, "slot += 1", "slot += 0", "did not match its twin"),
        (1.3, "tl.load(d_out0", "2 * tl.load(d_out0", "did not match its twin"),
        (1.4, "tl.load(", "tl.loads(", "can't run here"),
    ],
)
def test_a_faulty_kernel_gives_way_to_its_twin_with_one_warning(factor, old, new, reason):
    model, arguments = built(scaled(factor), "triton"), moved(graph())
    (kernel,) = kernels_of(model)
    assert old in kernel.loops.source
    kernel.loops.source = kernel.loops.source.replace(old, new)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = [derivatives(model, arguments) for _ in range(2)]
    assert len(caught) == 1 and reason in str(caught[0].message)
    torch.testing.assert_close(found[1], derivatives(built(scaled(factor), "reference"), arguments))


def test_without_triton_the_twin_runs(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    arguments = moved(graph())
    with pytest.warns(UserWarning, match="using plain torch.*triton"):
        found = built(scaled(1.5), "triton")(**arguments)
    torch.testing.assert_close(found, built(scaled(1.5), "reference")(**arguments))


def test_a_kernel_is_tried_once(monkeypatch):
    model, arguments = built(scaled(1.6), "triton"), moved(graph())
    expected = model(**arguments)
    monkeypatch.setitem(model.forward.__globals__, "complaint_of_trial", None)
    assert torch.equal(pickle.loads(pickle.dumps(model))(**arguments), expected)
    assert have_run(model) == [True]


def test_a_trial_finds_numbers_for_which_the_formula_has_a_value():
    arguments = moved(graph())
    arguments["x"] = 2 + arguments["x"].abs()
    model = built(
        spec([{"message": "x_j * inv_sqrt(x_i * x_j - 1)", "aggregate": "sum"}]), "triton"
    )
    assert model(**arguments).isfinite().all() and have_run(model) == [True]
    model = built(spec([{"message": "log(x_i * x_j - 100)", "aggregate": "sum"}]), "triton")
    with pytest.warns(UserWarning, match="no random input"):
        assert model(10 * arguments["x"], arguments["edge_index"]).isfinite().all()


def test_the_trial_leaves_the_caller_alone():
    model, arguments = built(scaled(1.7), "triton"), moved(graph())
    x, random = arguments["x"].requires_grad_(), torch.get_rng_state()
    checkpoint(model, x, arguments["edge_index"], use_reentrant=False).sum().backward()
    assert torch.equal(torch.get_rng_state(), random)
    with torch.inference_mode(), torch.autocast(DEVICE):
        model.float()(x.float(), arguments["edge_index"])
    assert list(kernels_of(model)[0].loops.verdicts.values()) == [True, True]


def test_auto_picks_by_the_device_of_each_call():
    model, arguments = built(scaled(1.8), "auto"), graph()
    (both,) = [x for x in model.forward.__globals__.values() if type(x).__name__ == "ByDevice"]
    found = model(**arguments)
    assert both.cpu.loops.libraries and not both.gpu.loops.verdicts
    if DEVICE == "cpu":
        both.gpu = lambda twin, site, *inputs: [inputs[0].device.type]
        assert both(None, None, torch.empty(0, device="meta")) == ["meta"]
    else:
        torch.testing.assert_close(model(**moved(arguments)).cpu(), found)
        assert have_run(model) == [True]


def test_an_emitted_file_imports_triton_only_when_it_needs_it(tmp_path):
    (tmp_path / "model.py").write_text(blueprint.emit(scaled(1.9), backend="triton"))
    script = f"""
import os, sys, torch
from model import Model
x, edge_index = torch.randn(3, 4), torch.tensor([[0, 1], [1, 2]])
expected = Model()(x, edge_index)
assert "triton" not in sys.modules
os.environ["TRITON_INTERPRET"] = "{int(DEVICE == "cpu")}"
found = Model()(x.to("{DEVICE}"), edge_index.to("{DEVICE}"))
assert "triton" in sys.modules and "blueprint" not in sys.modules
torch.testing.assert_close(found.cpu(), expected)
"""
    environment = {name: x for name, x in os.environ.items() if name != "TRITON_INTERPRET"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)


@needs_triton_tools
def test_kernels_compile_for_an_h100_with_no_spill_and_no_atomics():
    """`make gpu-compile` does the same for every shipped spec."""
    command = [sys.executable, "-m", "tests.kernels.sm_90", "gatv2", "--formulas", "5"]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    assert done.returncode == 0, done.stdout
    assert len([json.loads(line) for line in done.stdout.splitlines()]) > 10
