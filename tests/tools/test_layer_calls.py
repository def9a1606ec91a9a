"""Whatever a user does to a submodule takes effect, in every shipped spec, on every back end."""

import copy
from functools import cache

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, prune

import blueprint
from tests.models.library import assert_near, every_spec, inputs_of, model_of
from tests.support import BACKENDS, as_tuple, built, derivatives, redraw, spec

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


def layers_of(model):
    return {name: x for name, x in model.named_modules() if list(x.parameters(recurse=False))}


def bent(result):
    """A change that no rewrite could move past a sum."""
    if isinstance(result, tuple):
        return (bent(result[0]), *result[1:])
    return result + 0.3 * result.sin()


untouched_model, shared_inputs = cache(model_of), cache(inputs_of)


def own_model(name, backend):
    return copy.deepcopy(untouched_model(name, backend))


def in_float64(name, backend):
    return own_model(name, backend).double(), shared_inputs(name, dtype=torch.float64)


@every_spec
def test_a_hook_on_any_one_layer_gives_the_same_on_every_back_end(name):
    models = [in_float64(name, backend)[0] for backend in BACKENDS]
    arguments = shared_inputs(name, dtype=torch.float64)
    for key in layers_of(models[0]):
        results, calls = [], []

        def hook(layer, inputs, result, calls=calls):
            calls.append(layer)
            return bent(result)

        for model in models:
            with model.get_submodule(key).register_forward_hook(hook), torch.no_grad():
                results.append(model(**arguments))
        counts = [calls.count(model.get_submodule(key)) for model in models]
        assert counts[0] > 0 and len(set(counts)) == 1, key
        for result in results[1:]:
            assert_near(result, results[0], 1e-9)


class Opaque(nn.Module):
    """A wrapper with no `weight` of its own."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, *arguments):
        return self.inner(*arguments)


def halves(layer):
    return [name for name, x in layer.named_parameters(recurse=False) if x.numel() > 1]


def wrapped(model, key, layer):
    model.set_submodule(key, Opaque(layer))


def pruned(model, key, layer):
    for name in halves(layer):
        prune.l1_unstructured(layer, name, amount=0.5)


def matrices(layer):
    is_matrix = isinstance(getattr(layer, "weight", None), nn.Parameter) and layer.weight.dim() > 1
    return ["weight"] if is_matrix else []


def with_weight_norm(model, key, layer):
    for name in matrices(layer):
        nn.utils.weight_norm(layer, name)


def with_spectral_norm(model, key, layer):
    for name in matrices(layer):
        nn.utils.spectral_norm(layer, name)


def parametrized(model, key, layer):
    for name in matrices(layer):
        parametrizations.spectral_norm(layer, name)


def changed(model, tool):
    for key, layer in layers_of(model).items():
        tool(model, key, layer)
    return model


@every_spec
@pytest.mark.parametrize(
    "tool", [wrapped, pruned, with_weight_norm, with_spectral_norm, parametrized]
)
def test_a_tool_on_every_layer_is_trained_and_loaded(name, tool):
    plain, arguments = in_float64(name, "reference")
    source = changed(copy.deepcopy(plain), tool).train()
    optimiser = torch.optim.SGD(source.parameters(), 1e-3)
    for _ in range(2):
        optimiser.zero_grad()
        sum(x.square().mean() for x in as_tuple(source(**arguments))).backward()
        assert [key for key, x in source.named_parameters() if x.grad is None] == []
        nn.utils.clip_grad_norm_(source.parameters(), 1)
        optimiser.step()
    source.eval()(**arguments)
    # The weights that the tool has arrived at, in a model that never saw it.
    with torch.no_grad():
        for key, x in plain.state_dict().items():
            path, _, attribute = key.rpartition(".")
            layer = source.get_submodule(path)
            x.copy_(getattr(getattr(layer, "inner", layer), attribute))
    expected = plain(**arguments)
    for backend in BACKENDS:
        model = changed(in_float64(name, backend)[0], tool).eval()
        model.load_state_dict(source.state_dict())
        assert_near(model(**arguments), expected, 1e-8)


class LoRA(nn.Module):
    def __init__(self, base):
        super().__init__()
        self.base = base
        self.down = nn.Linear(base.in_features, 2, bias=False, dtype=torch.float64)
        self.up = nn.Linear(2, base.out_features, bias=False, dtype=torch.float64)

    def forward(self, x):
        return self.base(x) + self.up(self.down(x))


@every_spec
def test_lora_equals_its_merged_weights(name):
    for backend in BACKENDS:
        model, arguments = in_float64(name, backend)
        merged = copy.deepcopy(model)
        for key, layer in layers_of(model).items():
            if type(layer) is nn.Linear:
                model.set_submodule(key, adapter := LoRA(layer))
                with torch.no_grad():
                    merged.get_submodule(key).weight += (
                        0.1 * adapter.up.weight @ adapter.down.weight
                    )
                    adapter.up.weight *= 0.1
        assert_near(model(**arguments), merged(**arguments), 1e-8)


@every_spec
def test_dynamic_quantisation(name):
    for backend in BACKENDS:
        model, arguments = own_model(name, backend), shared_inputs(name)
        quantised = torch.ao.quantization.quantize_dynamic(model, {nn.Linear})
        called, layers = (
            set(),
            [
                x
                for x in quantised.modules()
                if hasattr(x, "_packed_params") and hasattr(x, "in_features")
            ],
        )
        for layer in layers:
            layer.register_forward_hook(lambda layer, *_, called=called: called.add(layer))
        with torch.no_grad():
            found, expected = as_tuple(quantised(**arguments)), as_tuple(model(**arguments))
        assert len(called) == sum(type(x) is nn.Linear for x in model.modules())
        for one, other in zip(found, expected, strict=True):
            assert (one - other).norm() <= 0.3 * other.norm() + 1e-4


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_forces_are_the_gradient_of_the_hooked_energy(backend, mode):
    message = "bias(layer_norm(linear(concat(x_j, norm(pos_j - pos_i)), 4))) * param(4)"
    layers = [
        {"message": message, "aggregate": "sum", "update": "batch_norm(linear(m, 4, groups=2))"},
        {"pool": {"energy": "sum(dot(h, h))"}},
        {"update": {"force": "-grad(energy, pos)"}},
    ]
    outputs = {"energy": "scalar per sample", "force": "vector"}
    model = built(spec(layers, {"x": "scalar(4)", "pos": "position"}, outputs), backend)
    x, pos = torch.randn(6, 4).double(), torch.randn(6, 3).double().requires_grad_()
    edge_index = torch.tensor([[0, 1, 2, 3, 4, 5], [1, 2, 3, 4, 5, 0]])
    for layer in layers_of(model).values():
        with layer.register_forward_hook(lambda layer, inputs, result: bent(result)):
            expected = -torch.autograd.grad(model(x, pos, edge_index).energy, pos)[0]
            with mode():
                assert_near(model(x, pos.detach(), edge_index).force, expected, 1e-10)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_plain_layer_with_other_settings(backend):
    model, arguments = in_float64("graphsage", backend)
    expected = copy.deepcopy(model)
    nn.init.zeros_(expected.near2.bias)
    replacement = nn.Linear(32, 7, bias=False).double()
    replacement.weight, model.near2 = model.near2.weight, replacement
    assert_near(model(**arguments), expected(**arguments), 1e-10)


@pytest.mark.parametrize("backend", BACKENDS[1:])
def test_the_other_layers_keep_their_rewrites(backend, monkeypatch):
    layers = [{"update": "x"}, {"repeat": 3, "update": "sum(mlp(concat(h_i, h_j), 4, 4, name=w))"}]
    model, called = built(spec(layers), backend), []
    monkeypatch.setattr(nn.Linear, "forward", lambda layer, x: called.append(layer) or x[:, :4])
    arguments = torch.randn(5, 4).double(), torch.randint(5, (2, 9))
    model(*arguments)
    assert called == []
    with model.w[1][0].register_forward_pre_hook(lambda *_: None):
        model(*arguments)
    assert model.w[1][0] in called
    assert set(called) <= set(model.w[1])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("boundary", ["zeros", "periodic"])
@pytest.mark.parametrize("axes", [1, 2])
@pytest.mark.parametrize(
    "layers",
    [
        [{"update": "conv(x, 4, size=5, dilation=3)"}],
        [{"update": "conv(conv(x, 4, dilation=2, name=w), 4, dilation=3, name=w)"}],
        [
            {"update": "bias(conv(x, 4, groups=2, bias=false))"},
            {"pool": "first", "over": "blocks(2)"},
        ],
        [{"message": "kernel(x_j * x_i, 4)", "aggregate": "max"}],
        [{"message": "kernel(x_j, 4)", "aggregate": "mean"}],
    ],
)
def test_a_called_convolution_is_the_same_one(backend, boundary, axes, layers):
    model = built(
        spec(layers, domain=f"grid({axes}, boundary={boundary})", symmetry="none"), backend
    )
    given = {"x": torch.randn(2, 4, *[4, 6][:axes]).double()}
    expected = derivatives(model, given)
    assert_near(derivatives(changed(model, wrapped), given)[:2], expected[:2], 1e-10)


def test_a_convolution_that_shrinks_the_grid_is_refused():
    model = model_of("cnn")
    model.conv2 = nn.Conv2d(16, 32, 3)
    with pytest.raises(ValueError, match="must keep the grid's size"):
        model(torch.randn(1, 3, 16, 16))


@pytest.mark.parametrize("name", ["graphsage", "schnet"])
def test_a_wrapped_model_compiles_whole(name):
    model, arguments = changed(model_of(name), wrapped), inputs_of(name)
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    assert_near(compiled(**arguments), model(**arguments))


def test_an_emitted_file_needs_no_compiler_to_follow_a_hook():
    namespace = {"__name__": "emitted"}
    exec(blueprint.emit(spec([{"update": "sum(linear(x_i * x_j, 4, name=w))"}])), namespace)
    model = redraw(namespace["Model"]())
    model.w.register_forward_hook(lambda layer, inputs, result: torch.ones_like(result))
    assert model(torch.randn(2, 4), torch.tensor([[0, 1], [0, 0]])).tolist() == [[2] * 4, [0] * 4]
