"""Long formulas on the nodes, against the reference back end."""

import pytest
import torch

import blueprint
from tests.support import assert_backends_agree, built, derivatives, spec

GATES = [
    "linear(x, 38)",
    {"a": "sigmoid(h[:19]) * softplus(h[19:])", "b": "tanh(h[:19] * param(19)) ** 2"},
    "linear(a * b - abs(a), 4) + linear(exp(-b * b), 4)",
]
ARROWS = [
    {"a": "linear(v, 11)", "s": "linear(x, 11)"},
    {"a": "a * sigmoid(dot(a, a) - s) / (1 + s * s) + tanh(s) * a"},
    "linear(dot(a, linear(a, 11)), 4)",
]


@pytest.mark.parametrize("updates", [GATES, ARROWS])
@pytest.mark.parametrize("rows", [5, 701])
def test_they_fuse_on_enough_rows(updates, rows):
    layers = [{"update": x} for x in updates]
    inputs = {"x": "scalar(4)"} | ({"v": "vector(2)"} if updates is ARROWS else {})
    written = spec(layers, inputs)
    arguments = {"x": torch.randn(rows, 4).double(), "v": torch.randn(rows, 2, 3).double()}
    arguments = {name: arguments[name] for name in inputs}
    for second in (False, True):
        assert_backends_agree(written, arguments, second, ["native"])
    (model := built(written, "native"))(**arguments)
    kernels = [x for x in model.forward.__globals__.values() if hasattr(x, "least_rows")]
    assert kernels and all(rows >= x.least_rows for x in kernels if x.loops.libraries)
    assert any(x.loops.libraries for x in kernels) or rows == 5


def test_a_short_formula_gets_no_loop():
    written = spec([{"update": "x + relu(linear(x, 64))[:4] * 2"}])
    assert "RowKernel" not in blueprint.emit(written, backend="native")


def gated(width, times=1):
    layer = f"h + tanh(linear(h, {width})) * sigmoid(linear(h * h, {width})) / (2 + cos(h))"
    layers = [f"linear(x, {width})", *[layer] * times, "linear(h, 4)"]
    return spec([{"update": x} for x in layers])


def products_in_loops(written):
    return blueprint.emit(written, backend="native").count("multiply(size")


def test_small_products_join_the_loop():
    assert products_in_loops(gated(21))
    for rows in (0, 3, 1500):
        for second in (False, True):
            arguments = {"x": torch.randn(rows, 4).double()}
            assert_backends_agree(gated(21), arguments, second, ["native"], scale=0.2)


def test_large_products_stay_with_blas():
    assert "multiply(size, 21, 21" in blueprint.emit(gated(21), backend="native")
    assert "multiply(size, 300, 300" not in blueprint.emit(gated(300), backend="native")


def test_a_loop_with_too_many_products_falls_into_the_ones_between_them():
    assert not products_in_loops(gated(21, 20))
    assert "RowKernel(" in blueprint.emit(gated(21, 20), backend="native")


def test_a_hook_on_a_fused_layer_is_called():
    models, x = [built(gated(21), x, 0.2) for x in ("native", "reference")], torch.randn(900, 4)
    for model in models:
        model.linear2.register_forward_hook(lambda layer, given, result: -result)
    torch.testing.assert_close(*(model(x.double()) for model in models))


def test_a_matrix_may_lie_in_memory_in_any_way():
    models = [built(gated(21), x, 0.2) for x in ("native", "reference")]
    first, second = models[0].linear2.weight, models[0].linear3.weight
    first.data, second.data = first.T.contiguous().T, second.repeat(1, 2)[:, :21]
    arguments = {"x": torch.randn(900, 4).double()}
    torch.testing.assert_close(*(derivatives(model, arguments) for model in models))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_a_loop_zeroes_a_sum_that_cancels(dtype):
    """Each row's three vectors make a triangle, in the first half of the rows."""
    inputs = dict.fromkeys("abc", "vector(8)")
    written = spec([{"update": "unit(a + b + c)"}], inputs, {"h": "vector(8)"}, symmetry="O(3)")
    assert "share_for(" in blueprint.emit(written, backend="native")
    a, b, c = torch.randn(3, 2000, 8, 3, dtype=torch.float64)
    c[:1000] = -(a + b)[:1000]
    model = blueprint.build(written, backend="native").to(dtype)
    found = model(a.to(dtype), b.to(dtype), c.to(dtype)).double()
    kernels = [x for x in model.forward.__globals__.values() if type(x).__name__ == "RowKernel"]
    assert kernels[0].loops.libraries
    # Half precision has so slim a margin that a few residues pass it.
    assert found[:1000].any(-1).double().mean() <= (0.005 if dtype == torch.bfloat16 else 0)
    expected = torch.nn.functional.normalize(a + b + c, dim=-1)[1000:]
    assert (found[1000:] - expected).abs().median() < torch.finfo(dtype).eps


def test_under_autocast_a_sum_has_the_margin_of_its_terms():
    inputs, layer = (
        dict.fromkeys("abc", "vector(8)"),
        {"update": "unit(a + b + c) * param(8, init=1)"},
    )
    written = spec([layer], inputs, {"h": "vector(8)"}, symmetry="O(3)")
    model, a = blueprint.build(written, backend="native"), torch.randn(2000, 8, 3)
    with torch.autocast("cpu", torch.bfloat16):
        assert model(a, a, -1.994 * a).any(-1).all()
        half = a.bfloat16()
        assert (2 * half - 1.994 * half).any() and not model(half, half, -1.994 * half).any()
