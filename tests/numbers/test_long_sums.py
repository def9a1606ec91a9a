"""A sum of a million terms has float32's accuracy, on every route."""

import pytest
import torch

import blueprint
from tests.support import BACKENDS, assert_backends_agree, spec

ROWS = 1_000_000
ONE = {"x": "scalar"}


def star(rows=ROWS):
    return torch.stack([torch.arange(rows), torch.zeros(rows, dtype=torch.long)])


def assert_accurate(found, expected):
    assert found.item() == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("how", "expected"), [("mean", 0.1), ("sum", ROWS / 20)])
@pytest.mark.parametrize("layout", ["sorted", "interleaved", "mask"])
def test_a_pool(backend, how, expected, layout):
    domain = "set" if layout == "mask" else "graph"
    written = spec([{"pool": f"{how}(x)"}], ONE, {"h": "scalar per sample"}, domain)
    model, x = blueprint.build(written, backend=backend), torch.full((ROWS,), 0.1)
    if layout == "mask":
        found = model(x[None], mask=torch.arange(ROWS)[None] % 2 == 0)
    elif layout == "sorted":
        found = model(x, batch=torch.arange(ROWS) // (ROWS // 2))
    else:
        found = model(x, batch=torch.arange(ROWS) % 2)
    assert_accurate(found[0], expected)


def test_the_energy_of_many_atoms_under_compile():
    model = blueprint.build(spec([{"pool": "sum(x)"}], ONE, {"h": "scalar per sample"}))
    x, batch = -2000 + torch.rand(30_000), torch.zeros(30_000, dtype=torch.long)
    for call in (model, torch.compile(model, backend="eager", fullgraph=True)):
        assert_accurate(call(x, batch=batch), x.double().sum().item())


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "layer",
    [
        {"message": "x_j", "aggregate": "mean"},
        {"message": "maximum(x_i, x_j)", "aggregate": "mean"},
        {"attention": "x_j * x_i", "message": "x_j", "aggregate": "sum"},
    ],
)
def test_a_hub(backend, layer):
    model = blueprint.build(spec([layer], ONE, {"h": "scalar"}), backend=backend)
    assert_accurate(model(torch.full((ROWS,), 0.1), star())[0], 0.1)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "update", ["sum(x_j)", "max(x_j)", "sum(maximum(x_j, x_i - 1))", "g + 0 * degree"]
)
def test_the_gradient_of_what_a_million_rows_read(backend, update):
    inputs = {"x": "scalar", "g": "scalar per sample"}
    model = blueprint.build(spec([{"update": update}], inputs, {"h": "scalar"}), backend=backend)
    x, g = torch.ones(ROWS, requires_grad=True), torch.ones(1, requires_grad=True)
    h = model(x, star().flip(0), g, batch=torch.zeros(ROWS, dtype=torch.long))
    h.backward(torch.full((ROWS,), 0.1))
    assert_accurate((g if "g +" in update else x).grad[0], ROWS / 10)


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_infinity_in_a_long_sum_stays_one(backend):
    model = blueprint.build(spec([{"update": "sum(x_j)"}], ONE, {"h": "scalar"}), backend=backend)
    x = torch.ones(1000).index_fill(0, torch.tensor([3]), torch.inf)
    assert model(x, star(1000))[0] == torch.inf


@pytest.mark.parametrize("message", ["x_j", "tanh(x_i) * x_j"])
def test_derivatives_through_runs(message):
    edge_index = (torch.rand(2, 40_000) ** 3 * 2000).long()
    written = spec([{"message": message, "aggregate": ["mean", "max"]}], outputs={"h": "scalar(8)"})
    assert_backends_agree(written, {"x": torch.randn(2000, 4).double(), "edge_index": edge_index})
