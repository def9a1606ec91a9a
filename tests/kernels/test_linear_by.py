"""`linear` with `by=` in C."""

import pytest
import torch

import blueprint
from tests.support import assert_backends_agree, built, derivatives, spec

INPUTS = {"v": "vector(19)", "x": "scalar(37)", "c": "category(5)"}
WRITTEN = spec(
    [{"update": {"h": "linear(x, 21, by=c, name=w)", "u": "linear(v, 34, by=c, name=t)"}}],
    INPUTS,
    {"h": "scalar(21)", "u": "vector(34)"},
    symmetry="O(3)",
)


def drawn(rows, labels):
    """Some labels have no row."""
    c = torch.tensor(labels)[torch.randint(len(labels), (rows,))]
    return {"v": torch.randn(rows, 19, 3).double(), "x": torch.randn(rows, 37).double(), "c": c}


@pytest.mark.parametrize("labels", [[3], [0, 2, 4]])
@pytest.mark.parametrize("rows", [0, 1, 50, 3000])
def test_it_agrees_with_the_formula(rows, labels):
    arguments, model = drawn(rows, labels), built(WRITTEN, "native")
    (h, u), (v, x, c) = model(**arguments), arguments.values()
    torch.testing.assert_close(h, (model.w.weight[c] @ x[..., None])[..., 0] + model.w.bias[c])
    torch.testing.assert_close(u, model.t.weight[c] @ v)
    kernels = model.forward.__globals__["_products"].kernels.values()
    assert kernels and all(x.loops.libraries for x in kernels)
    for second in (False, True):
        assert_backends_agree(WRITTEN, arguments, second, ["native"])


def test_grad_goes_back_through_the_transposes():
    layers = [
        {"update": "linear(linear(x, 19), 34, by=c)"},
        {"pool": {"energy": "sum(dot(sin(h), h))"}},
        {"update": "grad(energy, x)"},
    ]
    written = spec(layers, {"x": "scalar(4)", "c": "category(3)"})
    assert "is_turned=True" in blueprint.emit(written, backend="native")
    arguments = {"x": torch.randn(200, 4).double(), "c": torch.randint(3, (200,))}
    for second in (False, True):
        assert_backends_agree(written, arguments, second, ["native"], scale=0.2)


def test_the_threads_change_no_bit():
    model, arguments, threads = built(WRITTEN, "native"), drawn(3000, [1]), torch.get_num_threads()
    results = []
    try:
        for count in (1, 7):
            torch.set_num_threads(count)
            h, u = model(**arguments)
            gradients = torch.autograd.grad((h, u), (model.w.weight, model.t.weight), (h, u))
            results.append([h, u, *gradients])
    finally:
        torch.set_num_threads(threads)
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_a_long_sum_of_gradients_keeps_its_digits():
    written = spec(
        [{"update": "linear(x, 4, by=c, name=w)"}], {"x": "scalar(4)", "c": "category(2)"}
    )
    model, rows = blueprint.build(written, backend="native"), 1_000_000
    model(torch.full((rows, 4), 0.1), torch.zeros(rows, dtype=torch.long)).sum().backward()
    torch.testing.assert_close(
        model.w.weight.grad[0], torch.full((4, 4), 0.1 * rows), rtol=3e-6, atol=0
    )
    assert not model.w.weight.grad[1].any()


def test_a_hook_is_called():
    models, arguments = [built(WRITTEN, x) for x in ("native", "reference")], drawn(20, [0, 1])
    for model in models:
        model.w.register_forward_hook(lambda layer, given, result: -result)
    torch.testing.assert_close(*(derivatives(model, arguments) for model in models))
