"""What kernels promise beyond right values: the same bits, safe arguments, and real fusion."""

from functools import partial

import pytest
import torch

import blueprint
from blueprint.compiler import compile_program
from tests.support import assert_backends_agree, built, derivatives, spec

pytestmark = pytest.mark.filterwarnings("error:using plain torch")

INPUTS, OUTPUTS = {"x": "scalar(24)"}, {"h": "scalar(24)"}
LAYERS = {
    "attention": {
        "attention": "dot(linear(x_i, 48), linear(x_j, 48), heads=3) / 40",
        "message": "linear(x_j, 24)",
        "aggregate": "sum",
        "update": "m + linear(x, 24)",
    },
    "product on edges": {
        "message": "mlp(concat(x_i, x_j), 24, 12, 8, act=tanh)",
        "aggregate": ["max", "mean", "std"],
    },
    "tied maximum": {"message": "tanh(x_j) * (x_j > 0)", "aggregate": "max"},
    "sunk bias": {"message": "mlp(x_j - x_i, 24, 24)", "aggregate": "sum"},
}
every_layer = pytest.mark.parametrize("name", LAYERS)


def layer_spec(name):
    return spec([LAYERS[name]], INPUTS, OUTPUTS)


def graph(nodes=1100, edges=40_000, width=24):
    """Large enough for several threads, blocks of edges and the sparse products."""
    x = torch.randn(nodes, width, dtype=torch.float64)
    return {"x": x, "edge_index": (torch.rand(2, edges) ** 2 * nodes).long()}


@every_layer
def test_a_large_graph_agrees_with_the_reference(name):
    assert_backends_agree(layer_spec(name), graph(), second=False)


@pytest.mark.parametrize("name", ["attention", "tied maximum"])
def test_second_derivatives_on_a_large_graph(name):
    assert_backends_agree(layer_spec(name), graph(edges=17_000))


@every_layer
def test_no_message_is_stored(name):
    fusions = compile_program(blueprint.check(layer_spec(name)), "native").fusions
    assert fusions and all(x.fused and "no message is stored" in x.text for x in fusions)


def test_any_number_of_threads_gives_the_same_bits():
    # No product on the nodes, whose bits are torch's to choose.
    layer = {
        "attention": "dot(x_i, x_j, heads=3)",
        "message": "linear(tanh(x_i * x_j), 24) * x_j",
        "aggregate": "sum",
    }
    model, arguments = built(spec([layer], INPUTS, OUTPUTS), "native"), graph()
    usual, runs = torch.get_num_threads(), []
    try:
        for threads in (1, 3, 3):
            torch.set_num_threads(threads)
            runs.append(derivatives(model, arguments))
    finally:
        torch.set_num_threads(usual)
    torch.testing.assert_close(runs[1:], [runs[0]] * 2, rtol=0, atol=0)


def test_attention_dropout_trains_as_its_twin_does():
    layer = {"attention": "dot(x_i, x_j, heads=2)", "attention_dropout": 0.5}
    dropping = spec([{**layer, "message": "x_j", "aggregate": "sum"}])
    model, arguments = built(dropping, "native"), graph(6, 30, 4)

    def seeded(x):
        torch.manual_seed(1)
        return model.train()(x, arguments["edge_index"])

    assert not torch.allclose(seeded(arguments["x"]), model.eval()(**arguments))
    assert torch.autograd.gradcheck(seeded, arguments["x"].requires_grad_())


def test_a_hub_of_a_million_edges_sums_accurately_in_float32():
    model = blueprint.build(spec([{"message": "x_j", "aggregate": "mean"}]), backend="native")
    edge_index = torch.stack([torch.ones(10**6), torch.zeros(10**6)]).long()
    torch.testing.assert_close(model(torch.full((2, 4), 0.1), edge_index)[0], torch.full((4,), 0.1))


def test_strided_and_half_precision_arguments():
    squares = spec([{"message": "x_i * x_j", "aggregate": "sum"}])
    model, arguments = blueprint.build(squares, backend="native"), graph(9, 30, 8)
    x, edge_index = arguments["x"].float(), arguments["edge_index"].T.contiguous().T.int()
    for view in (x[:, ::2], x[:, 2:6], x[:1, :4].expand(9, 4), x[:, :4].bfloat16()):
        expected = built(squares, "reference")(view.double(), edge_index).to(view.dtype)
        torch.testing.assert_close(model(view, edge_index), expected)


@pytest.mark.parametrize("density", [0.02, 0.5])
def test_a_wide_input_with_and_without_zeros(density):
    layer = {"message": "linear(x_j, 7)", "aggregate": "sum"}
    wide = spec([layer], {"x": "scalar(531)"}, {"h": "scalar(7)"})
    assert "SparseInput(" in blueprint.emit(wide, backend="native")
    arguments = graph(2000, 5000, 531)
    arguments["x"] *= torch.rand(2000, 531) < density
    results = []
    for backend in ("native", "reference"):
        model = built(wide, backend)
        h = model(**arguments)
        results.append([h, *torch.autograd.grad(h.sin().sum(), list(model.parameters()))])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("backend", ["torch", "native"])
@pytest.mark.parametrize("name", ["attention", "tied maximum"])
def test_a_vectorised_jacobian_on_a_large_graph(name, backend):
    model, arguments = built(layer_spec(name), backend), graph(edges=17_000)

    def corner(x):
        return model(x, arguments["edge_index"])[0, :2]

    jacobian = partial(torch.autograd.functional.jacobian, corner, arguments["x"])
    torch.testing.assert_close(jacobian(vectorize=True), jacobian())


def test_a_hook_on_a_whole_layer_runs():
    model = built(spec([{"message": "linear(x_j, 4, name=w)", "aggregate": "max"}]), "native")
    model.w.register_forward_hook(lambda layer, x, result: 0 * result)
    assert not model(**graph(width=4)).any()
