"""The grid's rewrites, and its modules under the rest of PyTorch."""

import copy
import pickle
import re

import pytest
import torch
import yaml

import blueprint
from blueprint.compiler import compile_program
from tests.domains.grids import assert_same, grid, images, messages, pooled
from tests.support import SPECS, assert_backends_agree, built

KERNEL = messages("kernel(tanh(h_j), 4)", update="bias(m)")
REWRITTEN = {
    "convolution": [messages("kernel(h_j, 4)", "mean", "window(5) + self")],
    "convolution bias": [KERNEL],
    "stride": [KERNEL, "tanh(linear(h, 4)) * x", pooled("first", 3)],
    "subsample early": ["tanh(conv(h, 4, groups=2, dilation=2)) + x", pooled("first")],
    "relu late": ["relu(conv(h, 4))", pooled("max")],
}


def fired(written):
    return {x.name for x in compile_program(blueprint.check(written), "torch").firings}


@pytest.mark.parametrize(
    ("symmetry", "axes", "boundary"),
    [("none", 1, "periodic"), ("none", 2, "zeros"), ("C4", 2, "periodic")],
)
@pytest.mark.parametrize("rule", REWRITTEN)
def test_rewrites_keep_values_and_two_derivatives(rule, symmetry, axes, boundary):
    layers = ["conv(x, 4)", *REWRITTEN[rule], "group_pool(h)"]
    # `first` breaks C4, but the rewritten model must still be the written one.
    written = grid(layers, "scalar(4)", symmetry, axes, boundary)
    assert symmetry != "none" or rule in fired(written)
    assert_backends_agree(written, {"x": images(*[6] * axes)}, unchecked=True)


@pytest.mark.parametrize(
    "layers",
    [
        ["batch_norm(conv(x, 4))", pooled("first")],
        ["conv(x, 4)", pooled("first", 2, "adaptive")],
        ["conv(x, 4)", pooled("first(h) + max(h)")],
    ],
)
def test_no_stride_where_the_skipped_cells_count(layers):
    assert "stride" not in fired(grid(layers))


@pytest.mark.parametrize(
    ("extent", "k", "formula"),
    [
        ((12, 16), 2, "conv(h, 4, name=w)"),
        ((12, 15), 3, "conv(concat(x, h, x), 4, size=5, bias=false, name=w)"),
        ((6, 4, 8), 2, "conv(concat(h, x), 4, name=w)"),
        ((13, 16), 2, "conv(concat(h, x), 4, name=w)"),
    ],
)
def test_a_convolution_after_unpooling(extent, k, formula):
    layers = [pooled("mean(x)", k), {"unpool": "h"}, formula]
    written = grid(layers, axes=len(extent), boundary="zeros")
    assert "unpool late" in fired(written)
    x = images(*extent, batch=8)
    assert_backends_agree(written, {"x": x}, backends=["torch"])
    model = built(written)
    with torch.profiler.profile() as profile:
        plain = model(x)
    is_transposed = any("conv_transpose" in event.name for event in profile.events())
    assert is_transposed == (extent[0] % k == 0)
    model.w.register_forward_hook(lambda layer, given, y: -y)
    assert_same(model(x), -plain)


@pytest.mark.parametrize("bias", ["true", "false"])
def test_a_batch_norm_folds_into_its_convolution_in_inference(bias):
    written = grid([f"batch_norm(conv(x, 4, bias={bias}), name=norm)"], boundary="zeros")
    model, reference, x = built(written), built(written, "reference"), images(12, 12)
    with torch.no_grad():
        with torch.profiler.profile() as profile:
            assert_same(model(x), expected := reference(x))
        assert sum(event.name == "aten::batch_norm" for event in profile.events()) == 1
        with model.norm.register_forward_hook(lambda layer, given, y: -y):
            assert_same(model(x), -expected)
        assert_same(model.train()(x), reference.train()(x))
        assert_same(model.eval()(x), reference.eval()(x))


def test_the_message_form_compiles_to_the_same_convolutions():
    source = blueprint.emit(SPECS / "cnn_messages.yaml")
    assert len(re.findall(r"nodes\w*\.convolve\(", source)) == 3 and "Windows" not in source
    plain, spelled_out = built(SPECS / "cnn.yaml"), built(SPECS / "cnn_messages.yaml", "reference")
    weights = plain.state_dict()
    for n in "123":
        weights[f"bias{n}.bias"] = weights.pop(f"conv{n}.bias")
    spelled_out.load_state_dict(weights)
    x = images(8, 8, channels=3)
    assert_same(spelled_out(x), plain(x))


def test_a_vit_without_positions_ignores_shifts_by_patches():
    written = yaml.safe_load((SPECS / "vit.yaml").read_text())
    assert "scaled_dot_product_attention" in blueprint.emit(written, backend="torch")
    written["layers"][1] = {"update": "linear(h, width)"}
    written |= {"domain": "grid(2, boundary=periodic)", "symmetry": "translation(patch)"}
    model, x = built(written), images(8, 12, channels=3)
    assert_same(model(x.roll(4, 3)), model(x))


EVERYTHING = [
    "relu(conv(x, 2))",
    pooled("max", 2, "adaptive"),
    messages("kernel(h_j * h_i, 2)", "mean"),
    {"unpool": "h"},
    "group_pool(conv(h, 4))",
]


@pytest.fixture
def model():
    return built(grid(EVERYTHING, symmetry="p4"))


def test_second_derivatives_are_right():
    model = built(grid(["conv(x, 1)", pooled("max"), "group_pool(h * h)"], "scalar(1)", "C4"))
    x = images(2, 4, batch=1).requires_grad_()
    assert torch.autograd.gradcheck(model, x, check_batched_grad=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(model, x)


def test_samples_are_independent_and_may_be_none(model):
    x = images(4, 6, batch=3)
    assert_same(model(x), torch.cat([model(one) for one in x.split(1)]))
    assert model(x[:0]).shape == (0, 4, 4, 6)


def test_copies_and_modes(model):
    x = images(4, 4)
    with torch.inference_mode():
        expected = model(x)
    assert_same(pickle.loads(pickle.dumps(model))(x), expected)
    assert_same(copy.deepcopy(model)(x), expected)
    keys = list(model.state_dict())
    model.train()(x).sum().backward()
    assert list(model.state_dict()) == keys == [name for name, _ in model.named_parameters()]
    assert all(weight.grad.any() for weight in model.parameters())
    assert model.to("meta")(x.to("meta")).shape == expected.shape


def test_autocast(model):
    with torch.autocast("cpu", torch.bfloat16):
        h = model.float()(images(4, 4).float())
    h.sum().backward()
    assert h.dtype == torch.bfloat16 and all(x.grad.isfinite().all() for x in model.parameters())


def test_function_transforms(model):
    x = images(4, 4).requires_grad_()
    (expected,) = torch.autograd.grad(model(x).sum(), x)
    gradient = torch.func.grad(lambda x: model(x).sum())
    assert_same(gradient(x), expected)
    assert_same(torch.vmap(gradient)(x[:, None])[:, 0], expected)


def test_tracing(model):
    x, other = images(4, 6), images(4, 6, batch=5)
    assert_same(torch.compile(model, fullgraph=True, backend="eager")(x), model(x))
    exported = torch.export.export(model, (x,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    assert_same(exported.module()(other), model(other))
