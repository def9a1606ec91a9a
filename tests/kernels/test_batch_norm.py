"""A batch norm in C, with the steps after it, against `torch.nn` and the reference back end."""

import copy

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import blueprint
from tests.domains.grids import grid, images
from tests.support import built, derivatives, spec

FORMULAS = [
    "batch_norm(x)",
    "relu(batch_norm(x))",
    "sin(x) + batch_norm(x)",
    "relu(batch_norm(x) + batch_norm(sin(x)))",
]


def model_of(formula, width, backend="native"):
    fields = f"scalar({width})"
    return built(spec([{"update": formula}], {"x": fields}, {"h": fields}), backend).train()


def has_run(model):
    return bool(model.forward.__globals__["_batch_norms"].kernels)


def assert_trains_alike(model, other, arguments, second):
    found, expected = (derivatives(x, arguments, second) for x in (model, other))
    torch.testing.assert_close(found, expected, rtol=1e-8, atol=1e-7)
    torch.testing.assert_close(model.state_dict(), other.state_dict())


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize(("rows", "width"), [(16411, 1), (5501, 3), (701, 24), (127, 131)])
def test_it_agrees_to_the_second_derivative(formula, rows, width):
    model, reference = model_of(formula, width), model_of(formula, width, "reference")
    x = torch.randn(rows, width).double() * 2 + 1
    for second in (False, True):
        assert_trains_alike(model, reference, {"x": x}, second)
    assert has_run(model)
    with torch.no_grad():
        torch.testing.assert_close(model.eval()(x), reference.eval()(x))


def test_a_residual_block():
    block = "relu(h + batch_norm(conv(h, 16, bias=false)))"
    written = grid(["relu(batch_norm(conv(x, 16)))", block], "scalar(16)", boundary="zeros")
    model, reference = (built(written, x, 0.2).train() for x in ("native", "reference"))
    x = images(64, 64, batch=4)
    assert_trains_alike(model, reference, {"x": x}, False)
    assert len(model.forward.__globals__["_batch_norms"].kernels) == 2
    with torch.no_grad():
        torch.testing.assert_close(model.eval()(x), reference.eval()(x))


@pytest.mark.parametrize("spoiled", ["offset", "sampled rows", "constant"])
def test_float32_loses_no_digits(spoiled):
    x = torch.randn(160_000, 3)
    if spoiled == "offset":
        x += 3000
    elif spoiled == "sampled rows":
        x[::10_000] = 1000
    else:
        x[:, 0] = 0.1
    model, exact = model_of("batch_norm(x)", 3).float(), nn.BatchNorm1d(3).double()
    exact.load_state_dict(model.batch_norm1.state_dict())
    torch.testing.assert_close(model(x).double(), exact(x.double()), rtol=1e-5, atol=2e-4)
    torch.testing.assert_close(model.batch_norm1.running_var, exact.running_var.float())


def test_nan_stays_in_its_channel():
    x = torch.randn(6000, 3).double()
    x[17, 1] = torch.nan
    found, expected = (
        derivatives(model_of(FORMULAS[1], 3, backend), {"x": x})
        for backend in ("native", "reference")
    )
    torch.testing.assert_close(found, expected, equal_nan=True)


def test_the_bits_depend_on_no_thread_count():
    model, threads, found = model_of(FORMULAS[3], 5), torch.get_num_threads(), []
    x = torch.randn(40_000, 5).double()
    for count in (1, 3, threads):
        torch.set_num_threads(count)
        found.append(derivatives(model, {"x": x}))
    torch.testing.assert_close(found[0], found[1], rtol=0, atol=0)


@pytest.mark.parametrize("mode", ["train", "eval"])
def test_a_hook_sees_the_norm_alone_and_keeps_what_it_saw(mode):
    model, seen = getattr(model_of(FORMULAS[1], 3), mode)(), []
    plain, x = copy.deepcopy(model), torch.randn(30_000, 3).double()
    model.batch_norm1.register_forward_hook(lambda layer, given, result: seen.append(result))
    with torch.set_grad_enabled(mode == "train"):
        torch.testing.assert_close(model(x), plain(x))
    assert seen[0].min() < 0


@pytest.mark.parametrize("second", ["batch_norm(9 * x, name=n)", "sin(batch_norm(9 * x, name=n))"])
def test_a_shared_norm_tracks_its_calls_in_order(second):
    formula = f"batch_norm(x, name=n) + {second}"
    model, reference = model_of(formula, 3), model_of(formula, 3, "reference")
    assert_trains_alike(model, reference, {"x": torch.randn(50, 3).double()}, False)


def test_a_checkpoint_tracks_as_torch_does():
    models, x = [model_of(FORMULAS[0], 3, x) for x in ("native", "reference")], torch.randn(50, 3)
    for model in models:
        checkpoint(model, x.double(), use_reentrant=False).sum().backward()
    torch.testing.assert_close(*(model.state_dict() for model in models))


@pytest.mark.parametrize(
    "missing", [["bias"], ["num_batches_tracked"], ["running_mean", "running_var"]]
)
def test_a_norm_without_one_of_its_tensors(missing):
    model, reference = model_of(FORMULAS[1], 3), model_of(FORMULAS[1], 3, "reference")
    for norm in (model.batch_norm1, reference.batch_norm1):
        for name in missing:
            setattr(norm, name, None)
    assert_trains_alike(model, reference, {"x": torch.randn(50, 3).double()}, False)


def test_it_compiles_whole_and_runs_in_inference_mode():
    model, x = model_of(FORMULAS[2], 3), torch.randn(50, 3).double()
    expected = model(x)
    torch.testing.assert_close(torch.compile(model, backend="eager", fullgraph=True)(x), expected)
    with torch.inference_mode(), torch.enable_grad():
        torch.testing.assert_close(model(x.clone()), expected)


def test_a_result_that_is_read_again_is_not_overwritten():
    layers = [{"update": {"y": "batch_norm(x)"}}, {"update": "relu(y) - y"}]
    assert "relu=True" not in blueprint.emit(spec(layers), backend="native")
