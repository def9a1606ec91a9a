"""Averaging, `meta`, resets, batch norms' tools, checkpoints, memory and `jit.trace`."""

import copy
import gc
import io
import pickle
import sys
import warnings
import weakref

import pytest
import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel, update_bn

import blueprint
from tests.models.library import (
    NAMES,
    assert_near,
    class_of,
    every_spec,
    inputs_of,
    model_of,
    path_of,
    shallow,
)
from tests.support import BACKENDS, as_tuple, built, redraw, spec


@every_spec
def test_an_average_of_copies_is_the_model(name):
    model, arguments = model_of(name), inputs_of(name)
    averaged = AveragedModel(model, use_buffers=True)
    for _ in range(7):
        averaged.update_parameters(model)
    assert_near(averaged.eval()(**arguments), model(**arguments))
    assert dict(model.named_buffers()).keys() <= model.state_dict().keys()


@every_spec
@pytest.mark.parametrize("assign", [True, False])
def test_building_on_meta(name, assign):
    source, arguments = model_of(name), inputs_of(name)
    with torch.device("meta"):
        model = blueprint.build(path_of(name), shallow(name))
    if not assign:
        model.to_empty(device="cpu")
    model.load_state_dict(source.state_dict(), assign=assign)
    assert_near(model.eval()(**arguments), source(**arguments), 1e-6)


@every_spec
@pytest.mark.parametrize("each_layer", [False, True])
def test_a_reset_draws_as_a_new_model_does(name, each_layer):
    fresh = class_of(name, "auto")().state_dict()
    model = copy.deepcopy(class_of(name, "auto")())
    with torch.no_grad():
        for x in model.state_dict().values():
            x.fill_(77)
    for module in list(model.modules())[1:] if each_layer else [model]:
        if type(module).__name__ not in ("ModuleList", "Layers"):
            module.reset_parameters()
    for key, x in model.state_dict().items():
        expected = fresh[key]
        if (expected == expected.flatten()[0]).all() and x.numel() > 1:
            assert torch.equal(x, expected), key
        elif x.numel() >= 200:
            assert x.std().item() == pytest.approx(expected.std().item(), rel=0.25), key
        else:
            assert x.abs().max() < 10, key


def test_a_reset_follows_init_after_pickling():
    written = spec([{"update": "linear(x, 4, init=zeros, name=w) * param(4, init=3, name=g)"}])
    model = pickle.loads(pickle.dumps(redraw(blueprint.build(written)))).double()
    model.w.reset_parameters()
    model.g.reset_parameters()
    assert [x.unique().tolist() for x in model.parameters()] == [[0], [0], [3]]


def vector_norm():
    return spec([{"update": "batch_norm(v, name=n)"}], {"v": "vector(4)"}, {"h": "vector(4)"})


@pytest.mark.parametrize("converted", [False, True])
def test_update_bn_on_vectors(converted):
    model, batches = blueprint.build(vector_norm()), 5 * torch.randn(3, 10, 4, 3)
    if converted:
        model = nn.SyncBatchNorm.convert_sync_batchnorm(model)
    for scale in (1, 2):
        update_bn(list(scale * batches), model)
        expected = (scale * batches).square().sum(-1).mean((0, 1))
        torch.testing.assert_close(model.n.running_var, expected)
    assert list(model.state_dict()) == ["n.weight", "n.running_var"]


@every_spec
def test_synchronised_norms_compute_the_same_in_one_process(name):
    for backend in ("reference", "native"):
        model = model_of(name, backend).double()
        if not any(isinstance(x, nn.modules.batchnorm._BatchNorm) for x in model.modules()):
            return
        converted = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(model))
        arguments = inputs_of(name, dtype=torch.float64)
        for training in (True, False):
            results = []
            for one in (converted, model):
                torch.manual_seed(0)
                results.append(one.train(training)(**arguments))
            assert_near(*results, 1e-9)
        assert_near(pickle.loads(pickle.dumps(converted))(**arguments), results[1], 1e-9)
        torch.testing.assert_close(converted.state_dict(), model.state_dict())


def saved(layers):
    stored = io.BytesIO()
    torch.save(nn.Sequential(blueprint.build(spec(layers))).state_dict(), stored)
    return torch.load(io.BytesIO(stored.getvalue()))


SUM = {"message": "x_j", "aggregate": "sum"}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"update": "linear(x, 4) + linear(m, 4)"}, {"update": "linear(m,4) + linear(x, 4)"}),
        (
            {"update": "linear(x, 4) + linear(x, 4) * m"},
            {"update": "m * linear(x, 4) + linear(x, 4)"},
        ),
        (
            {"update": "linear(x + m, 4) + linear(x * m, 4)"},
            {"update": "linear(m * x, n=2 * 2) + linear(m + x, 4)"},
        ),
        ({"update": "param(4) * x + param(4) * m"}, {"update": "param(4) * m + param(4) * x"}),
        ({"update": "mlp(x, 8, 4) - mlp(m, 8, 4)"}, {"update": "-mlp(m, 8, 4) + mlp(x, 8, 4)"}),
        (
            {"update": "tanh(linear(m, 4)) * relu(linear(m, 4))"},
            {"update": "relu(linear(m, 4)) * tanh(linear(m, 4))"},
        ),
        (
            {"let": {"a": "linear(x, 4)", "b": "linear(x, 4)"}, "update": "a * m + b"},
            {"let": {"b": "linear(x, 4)", "a": "linear(x, 4)"}, "update": "a * m + b"},
        ),
    ],
)
def test_a_checkpoint_is_refused_once_calls_have_changed_places(before, after):
    state, model = saved([SUM | before]), nn.Sequential(blueprint.build(spec([SUM | after])))
    untouched = copy.deepcopy(model.state_dict())
    with pytest.raises(RuntimeError, match=r"0\.(\w+)1 belongs to .* now 0\.(\1)2.*name=(\1)1"):
        model.load_state_dict(state, strict=False)
    torch.testing.assert_close(model.state_dict(), untouched)
    model.load_state_dict(dict(state))


@pytest.mark.parametrize(
    "update",
    [
        "relu(linear(x,4)) + 2 * linear(m, 4)",
        "linear(tanh(x), 4) + linear(m, 4, init=glorot)",
        "linear(m, 4, name=linear2) + linear(x, 4, name=linear1)",
    ],
)
def test_other_edits_still_load(update):
    state = saved([SUM | {"update": "linear(x, 4) + linear(m, 4)"}])
    model = nn.Sequential(blueprint.build(spec([SUM | {"update": update}])))
    model.load_state_dict(state)
    torch.testing.assert_close(model.state_dict(), state)


def test_a_checkpoint_with_weights_for_a_branch_that_is_ruled_out_loads():
    written = spec([{"update": "where(wide, mlp(x, 8, 4), linear(x, 4))"}], params={"wide": False})
    layers = nn.ModuleDict({"mlp1": nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 4))})
    layers["linear1"], model, x = nn.Linear(4, 4), blueprint.build(written), torch.randn(3, 4)
    model.load_state_dict(layers.state_dict())
    assert torch.equal(model(x), layers["linear1"](x))


def test_check_lists_shared_weights():
    layers = [{"update": "linear(x, 4, name=w)"}, {"update": "linear(h, 4, name=w)"}]
    assert "linear shares the weights `w` with the call on line" in str(
        blueprint.check(spec(layers))
    )
    repeated = [{"update": "x"}, {"repeat": 2, "update": "linear(h, 4, name=w)"}]
    assert "shares" not in str(blueprint.check(spec(repeated)))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", ["gcn", "laplacian_mesh_cnn", "pixel_gnn"])
def test_what_a_model_remembers_goes_with_it(name, backend):
    gc.freeze()  # to walk all that earlier tests have left would take seconds
    model = model_of(name, backend)
    for seed in range(4):
        model(**inputs_of(name, seed))
    recent = sys.modules[type(model).__module__].RECENT
    kept = [weakref.ref(entry[-1]) for entries in recent.values() for entry in entries]
    assert kept
    del model
    gc.collect()
    assert [x() for x in kept] == [None] * len(kept)


def _takes_padding(name):
    return blueprint.Spec.from_file(path_of(name)).domain in ("set", "sequence")


@pytest.mark.parametrize(
    ("name", "padded"),
    [*((x, False) for x in NAMES), *((x, True) for x in NAMES if _takes_padding(x))],
)
def test_a_trace_is_right_on_other_inputs_or_refuses_them(name, padded):
    model = model_of(name).double()

    def given(seed, samples):
        arguments = inputs_of(name, seed, torch.float64, samples=samples, padded=padded)
        return {key: x for key, x in arguments.items() if isinstance(x, torch.Tensor)}

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        traced = torch.jit.trace(model, example_kwarg_inputs=given(0, 3), check_trace=False)
    for seed, samples in ((0, 3), (1, 2), (2, 4), (3, 3), (4, 1)):
        arguments = given(seed, samples)
        try:
            found = traced(**arguments)
        except RuntimeError:
            assert seed
        else:
            assert_near(as_tuple(found), as_tuple(model(**arguments)), 1e-9)


def test_a_traced_graph_classifier_counts_its_graphs():
    model = built(spec([{"pool": "sum(x)"}], outputs={"h": "scalar(4) per sample"}))
    x = torch.randn(6, 4).double()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        traced = torch.jit.trace(model, (x, torch.arange(6) // 2))
    torch.testing.assert_close(traced(x, torch.arange(6) // 3), x.view(2, 3, 4).sum(1))
