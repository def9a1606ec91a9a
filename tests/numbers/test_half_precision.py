"""A result that float16 can hold is not lost to a square, a product or a count that it can't."""

import pytest
import torch

import blueprint
from tests.support import BACKENDS, redraw, spec

every_backend = pytest.mark.parametrize("backend", BACKENDS)


def complete_graph(nodes):
    return torch.cartesian_prod(torch.arange(nodes), torch.arange(nodes)).T


def assert_as_in_float64(written, backend, **given):
    model = redraw(blueprint.build(written, backend=backend)).half()
    exact = blueprint.build(written, backend="reference").double()
    exact.load_state_dict(model.state_dict())
    halves = {name: x.half() if x.is_floating_point() else x for name, x in given.items()}
    found = model(**halves)
    expected = exact(**{k: x.double() if x.is_floating_point() else x for k, x in halves.items()})
    assert found.dtype == torch.float16
    torch.testing.assert_close(
        found.double(), expected, rtol=0, atol=4e-3 * expected.abs().max().item()
    )
    return found


@every_backend
def test_the_three_that_overflowed(backend):
    length = spec([{"update": "norm(v)"}], {"v": "vector"}, {"h": "scalar"})
    assert assert_as_in_float64(length, backend, v=torch.tensor([[300.0, 0, 0]])) == 300
    spread = spec([{"update": "std(x_j)"}], {"x": "scalar"}, {"h": "scalar"})
    x = torch.tensor([0.0, 600])
    assert assert_as_in_float64(spread, backend, x=x, edge_index=complete_graph(2))[0] == 300
    gcn = spec([{"update": "sum(inv_sqrt(degree_i * degree_j) * x_j)"}])
    found = assert_as_in_float64(gcn, backend, x=torch.ones(256, 4), edge_index=complete_graph(256))
    assert (found == 1).all()


@every_backend
@pytest.mark.parametrize(
    ("update", "kind"),
    [
        ("norm(v)", "scalar"),
        ("norm(v * 1e-6)", "scalar"),
        ("unit(v)", "vector"),
        ("unit(v * 1e-7)", "vector"),
        ("layer_norm(v)", "vector"),
        ("batch_norm(v)", "vector"),
        ("sqrt(dot(v, v) + 1)", "scalar"),
        ("log(1 + dot(v, v))", "scalar"),
        ("v * dot(v, v) ** -0.5", "vector"),
        ("max(norm(v_j - v_i))", "scalar"),
        ("mean(unit(v_j - v_i))", "vector"),
        ("mean(dot(v_i, v_j) / (norm(v_i) * norm(v_j)))", "scalar"),
        ("sqrt(mean(dot(v_j, v_j)))", "scalar"),
        ("sqrt(mean(dot(v_j - v_i, v_j - v_i)))", "scalar"),
        ("sum(norm(v_j)) / degree", "scalar"),
        ("min(softmax(degree_i * degree_j)) * norm(v)", "scalar"),
        ("max(degree_i * degree_j // degree_j) / 300 * norm(v)", "scalar"),
        ("sum(norm(v_j) / sqrt(degree_i * degree_j))", "scalar"),
    ],
)
def test_their_relatives(backend, update, kind):
    layers = [{"update": update}, {"update": "linear(h, 2) * (degree > 0)"}]
    written = spec(layers, {"v": "vector(2)"}, {"h": f"{kind}(2)"})
    v = 300 * torch.randn(300, 2, 3)
    assert_as_in_float64(written, backend, v=v, edge_index=complete_graph(300))


@every_backend
def test_a_hub_with_more_neighbours_than_float16_counts(backend):
    layer = {"neighbors": "edges + self", "update": "sum(inv_sqrt(degree_i * degree_j) * x_j)"}
    star = torch.stack([torch.arange(70_000), torch.zeros(70_000, dtype=torch.long)])
    assert_as_in_float64(spec([layer]), backend, x=torch.rand(70_000, 4), edge_index=star)


@every_backend
def test_a_norm_in_a_cell(backend):
    layer = {"neighbors": "previous", "state": {"h": "scalar"}, "update": "norm(concat(h_j, x_i))"}
    written = spec([layer], outputs={"h": "scalar"}, domain="sequence", symmetry="causal")
    assert_as_in_float64(written, backend, x=300 * torch.randn(2, 5, 4))


@every_backend
def test_a_norm_under_autocast(backend):
    written = spec([{"update": "norm(linear(v, 1, name=w))"}], {"v": "vector"}, {"h": "scalar"})
    model = blueprint.build(written, backend=backend)
    model.load_state_dict({"w.weight": torch.ones(1, 1)})
    with torch.autocast("cpu", torch.float16):
        assert model(torch.tensor([[300.0, 0, 0]])) == 300


@every_backend
@pytest.mark.parametrize(
    "layer",
    [
        {"update": "concat(mean_heads(x * 200, 4), x[1:]) * (degree > 0)"},
        {"attention": "dot(x_j, x_i) / 100", "message": "x_j", "aggregate": "sum"},
    ],
)
def test_a_sum_across_channels_that_a_number_divides(backend, layer):
    x = torch.full((3, 4), 300.0)
    assert_as_in_float64(spec([layer]), backend, x=x, edge_index=complete_graph(3))


@pytest.mark.parametrize("backend", ["reference", "torch"])
@pytest.mark.parametrize("bandwidth", [4, 32])
def test_sharp_attention_on_a_sphere_fits_in_float16(bandwidth, backend):
    layer = {"let": {"h": "x"}, "attention": "s", "pool": "sum"}
    inputs, outputs = {"x": "scalar(2)", "s": "scalar(1)"}, {"h": "scalar(2) per sample"}
    pooled = spec([layer], inputs, outputs, f"sphere(bandwidth={bandwidth})", "none")
    x = torch.full((1, 2, 2 * bandwidth, 2 * bandwidth), 1000.0)
    s = torch.zeros_like(x[:, :1])
    s[:, :, 0] = 30000
    found = blueprint.build(pooled, backend=backend).half()(x.half(), s.half())
    torch.testing.assert_close(found.float(), torch.full((1, 2), 1000.0), rtol=0.05, atol=0)
