"""Products with small matrices in C, which serve where BLAS leaves the widest vectors unused."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from blueprint.backends.c.sources import c_file
from blueprint.runtime.native import small_products
from tests.support import built, derivatives, spec, with_products_in_c

PRODUCTS = small_products.SmallProducts(c_file("prelude.h") + c_file("small_products.c"))


@pytest.fixture(autouse=True)
def everywhere(monkeypatch):
    monkeypatch.setattr(small_products, "blas_is_narrow", lambda: True)
    monkeypatch.setattr(small_products, "LEAST_MULTIPLICATIONS", 0)
    monkeypatch.setattr(small_products, "LEAST_ROWS_IN_C", 0)


def leaves(*shapes):
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


def assert_same_derivatives(found, expected, inputs):
    assert found.grad_fn.name().startswith(("FusedCall", "Add"))
    (seed,) = leaves(found.shape)
    results = []
    for y in (found, expected):
        plain = torch.autograd.grad(y, inputs, seed, retain_graph=True)
        first = torch.autograd.grad(y, inputs, seed, create_graph=True)
        length = sum(x.square().sum() for x in first)
        results.append([y, plain, torch.autograd.grad(length, inputs, materialize_grads=True)])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("rows", [0, 1, 97, 2500])
@pytest.mark.parametrize(("row", "outputs"), [((32,), 64), ((37,), 21), ((1,), 40), ((3, 16), 1)])
def test_it_equals_torch(rows, row, outputs):
    given = leaves((rows, *row), (outputs, row[-1]), outputs)
    assert_same_derivatives(PRODUCTS.linear(*given), F.linear(*given), given)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[:, :32],
        lambda x: x[:, :32].T.contiguous().T,
        lambda x: x[:1, :32].expand(40, -1),
        lambda x: torch._neg_view(x[:, 1:33]),
    ],
)
def test_any_layout_of_the_rows_and_the_matrix(view):
    given = leaves((40, 50), (40, 50))
    x, matrix = map(view, given)
    assert_same_derivatives(PRODUCTS.linear(x, matrix), F.linear(x, matrix), given)


def test_a_sum_with_layers_matrices_and_plain_terms():
    x, y, z, matrix = given = leaves((300, 16), (300, 19), (300, 24), (24, 16))
    first, second = nn.Linear(16, 24).double(), nn.Linear(19, 24).double()
    found = PRODUCTS.sum((x, matrix), z, (y, second), (x, first))
    expected = x @ matrix.T + z + second(y) + first(x)
    assert_same_derivatives(found, expected, [*given, *first.parameters(), *second.parameters()])


@pytest.mark.parametrize("wanted", range(3))
def test_only_one_gradient_is_wanted(wanted):
    given = [x.requires_grad_(n == wanted) for n, x in enumerate(leaves((99, 20), (9, 20), 9))]
    found = PRODUCTS.summed({given[0]: given[1:]}).square().sum()
    expected = F.linear(*given).square().sum()
    torch.testing.assert_close(*(torch.autograd.grad(y, given[wanted]) for y in (found, expected)))


def test_a_long_sum_of_gradients_keeps_its_digits():
    layer, rows = nn.Linear(16, 16), 1_000_000
    PRODUCTS.linear(torch.full((rows, 16), 0.1), layer).backward(torch.full((rows, 16), 0.3))
    for x, term in ((layer.weight, 0.03), (layer.bias, 0.3)):
        torch.testing.assert_close(x.grad, torch.full_like(x, term * rows), rtol=1e-5, atol=0)


def test_a_changed_layer_is_called_and_autocast_is_obeyed():
    x, layer = torch.randn(50, 16), nn.Linear(16, 16)
    with torch.autocast("cpu", torch.bfloat16):
        assert PRODUCTS.linear(x, layer).dtype == torch.bfloat16
    with layer.register_forward_hook(lambda layer, given, y: 2 * y):
        torch.testing.assert_close(PRODUCTS.linear(x, layer), layer(x))
        torch.testing.assert_close(PRODUCTS.sum((x, layer), x), layer(x) + x)
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        PRODUCTS.linear(x, nn.Linear(8, 32))


def test_a_model_uses_them():
    written = spec([{"update": "mlp(x, 32, 4)"}], {"x": "scalar(16)"})
    arguments = {"x": torch.randn(70, 16).double()}
    model = with_products_in_c(built(written, "native"))
    expected = derivatives(built(written, "reference"), arguments, second=True)
    torch.testing.assert_close(derivatives(model, arguments, second=True), expected)
    assert model.forward.__globals__["_products"].kernels


def test_a_frozen_layer_keeps_no_input():
    x, layer = torch.randn(50, 16, requires_grad=True), nn.Linear(16, 16).requires_grad_(False)
    y = PRODUCTS.linear(edited := x.clone(), layer)
    edited.add_(1)
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0][0], layer.weight.sum(0))
