"""No rewrite loses digits that the formula as written keeps."""

import pytest
import torch

import blueprint
from blueprint.runtime.graph.differences import ends_cancel
from blueprint.runtime.graph.edges import Edges
from tests.support import BACKENDS, assert_backends_agree, redraw, spec

WIDE = {"x": "scalar(16)"}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("width", [1, 16])
def test_a_linear_of_two_timestamps(backend, width):
    layer = {"message": "linear(x_j - x_i, 1, bias=false, name=w)", "aggregate": "sum"}
    written = spec([layer], {"x": f"scalar({width})"}, {"h": "scalar"})
    model = blueprint.build(written, backend=backend)
    model.load_state_dict({"w.weight": torch.tensor([[0.7] + [0.0] * (width - 1)])})
    x = torch.tensor([[15_000_000.0], [15_000_001.0]]).expand(2, width)
    assert model(x, torch.tensor([[1], [0]]))[0].item() == pytest.approx(0.7)


def chain():
    """Two samples. The second lies far from 0, and is long beside its steps."""
    x = torch.randint(-4, 5, (60, 16)).float()
    x[30:] = 5e6 + (8 * torch.arange(30.0))[:, None] + x[30:]
    ends = torch.tensor([n for n in range(59) if n != 29])
    edge_index = torch.cat([torch.stack([ends, ends + 1]), torch.stack([ends + 1, ends])], 1)
    signs = torch.cat([torch.ones(58), -torch.ones(58)])
    return {"x": x, "edge_index": edge_index, "w": signs, "batch": torch.arange(60) // 30}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "update",
    [
        "sum(-x_i + x_j)",
        "mean(x_j + -1 * x_i + 0.3)",
        "sum(linear(x_j - x_i, 16))",
        "max(linear(x_i - x_j, 16))",
        "sum(sin(linear(-x_i + x_j, 16)))",
        "sum(mlp(concat(x_j - x_i, w), 16, 16))",
        "sum(linear(concat(0 * x_i, x_j - x_i), 16))",
        "sum(bias(x_j + (0 - x_i)))",
        "linear(where(degree == 2, 1, 0) * linear(sum(w * x_j), 2), 16)",
    ],
)
def test_values_and_weight_gradients_far_from_zero(backend, update):
    written = spec([{"update": update}], {**WIDE, "w": "scalar per edge"}, {"h": "scalar(16)"})
    given, seed, results = chain(), torch.randn(60, 16), []
    for dtype, which in ((torch.float32, backend), (torch.float64, "reference")):
        model = redraw(blueprint.build(written, backend=which)).to(dtype)
        h = model(**{k: x.to(dtype) if x.is_floating_point() else x for k, x in given.items()})
        weights = list(model.parameters())
        results.append([h, *(torch.autograd.grad(h, weights, seed.to(dtype)) if weights else ())])
    for found, expected in zip(*results, strict=True):
        atol = 2e-5 * expected.abs().max().item()
        torch.testing.assert_close(found.double(), expected, rtol=0, atol=atol)


@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize("kind", ["scalar", "vector"])
@pytest.mark.parametrize(
    "joined", ["x_j - x_i", "x_i - x_j", "x_i + x_j", "concat(x_i, x_j - x_i)"]
)
def test_both_routes_are_the_formula(offset, kind, joined):
    layer = {"message": f"linear({joined}, 5) * sigmoid(norm(x_j)[0])", "aggregate": "sum"}
    written = spec([layer], {"x": f"{kind}(6)"}, {"h": f"{kind}(5)"})
    x = torch.randn(9, 6, *[3][: kind == "vector"]).double() + offset
    assert_backends_agree(written, {"x": x, "edge_index": torch.randint(9, (2, 30))}, second=False)


def test_ordinary_features_are_multiplied_on_the_nodes():
    edges, matrix = Edges(*torch.randint(500, (2, 5000)), 500), torch.randn(32, 32)
    x = torch.randn(500, 32).relu()
    x[:50] = x[0]
    assert not ends_cancel(x, x, matrix, edges)
    assert ends_cancel(x + 100, x + 100, matrix, edges)
    assert not ends_cancel(x + 100, x + 100, matrix, edges, beside=torch.randn(32, 32))


def test_a_few_edges_are_multiplied_without_a_look():
    x = torch.randn(9, 32)
    assert ends_cancel(x, x, torch.randn(32, 32), Edges(*torch.randint(9, (2, 30)), 9))
