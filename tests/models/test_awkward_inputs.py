"""Inputs that users of other libraries have been bitten by."""

import pytest
import torch
from torch_geometric.data import Batch, Data

import blueprint
from tests.support import BACKENDS, SPECS, built, derivatives, on_device, spec

pytestmark = pytest.mark.parametrize("backend", BACKENDS)

HOW = ["sum", "mean", "max", "min", "std"]
ONE = ({"x": "scalar"}, {"h": "scalar"})


def floats(*shape):
    return torch.randn(*shape, dtype=torch.float64)


def values(*numbers):
    return torch.tensor(numbers, dtype=torch.float64)


def edges(*pairs):
    return torch.tensor(pairs, dtype=torch.long).reshape(-1, 2).T


def aggregator(how, backend, **keys):
    return built(spec([{"message": "x_j", "aggregate": how, **keys}], *ONE), backend)


def pooled_graph(backend):
    layers = [
        {"attention": "linear(x_j, 2)", "message": "linear(x_j, 4)", "aggregate": HOW},
        {"update": "linear(h, 4)"},
        {"pool": HOW},
    ]
    return built(spec(layers, outputs={"h": "scalar(20) per sample"}), backend)


def test_max_of_negative_values(backend):
    assert aggregator("max", backend)(values(-3, -5), edges((0, 1))).tolist() == [0, -3]


@pytest.mark.parametrize("how", ["max", "min"])
def test_ties_share_the_gradient_even_at_zero(backend, how):
    x = values(0, 0, 7).requires_grad_()
    aggregator(how, backend)(x, edges((0, 2), (1, 2))).sum().backward()
    assert x.grad.tolist() == [0.5, 0.5, 0]


def test_std_of_one_neighbour_or_of_equal_ones(backend):
    x = values(0.1, 2, 3).requires_grad_()
    h = aggregator("std", backend)(x, edges((0, 1), (0, 2), (0, 2), (0, 2)))
    h.sum().backward()
    assert h.tolist() == x.grad.tolist() == [0, 0, 0]


def test_first_and_last_follow_the_listed_order(backend):
    layers = [{"message": "x_j", "aggregate": ["first", "last"]}]
    model = built(spec(layers, ONE[0], {"h": "scalar(2)"}, symmetry="none"), backend)
    assert model(values(1, 2, 3), edges((2, 0), (0, 0), (1, 0))).tolist() == [
        [3, 2],
        [0, 0],
        [0, 0],
    ]


def test_the_lstm_aggregator_is_torchs(backend):
    model = built(spec([{"message": "x_j", "aggregate": "lstm(name=w)"}], symmetry="none"), backend)
    x, lstm = floats(3, 4), torch.nn.LSTM(4, 4).double()
    lstm.load_state_dict(model.w.state_dict())
    h = model(x, edges((2, 0), (0, 1), (1, 0)))
    torch.testing.assert_close(
        h, torch.stack([lstm(x[[2, 1]])[0][-1], lstm(x[:1])[0][-1], 0 * x[0]])
    )


@pytest.mark.parametrize("nodes", [0, 3])
def test_no_edges_no_nodes_and_an_empty_last_sample(backend, nodes):
    arguments = {"x": floats(nodes, 4), "edge_index": edges()}
    assert pooled_graph(backend)(**arguments).shape == (1, 20)
    arguments |= {"batch": torch.zeros(nodes, dtype=torch.long), "num_samples": 2}
    h, *gradients = derivatives(pooled_graph(backend), arguments)
    assert h.shape == (2, 20)
    assert not h[1].any()
    assert all(x.isfinite().all() for x in (h, *gradients))


def test_batch_in_any_order(backend):
    model, x, order = pooled_graph(backend), floats(4, 4), torch.tensor([0, 2, 1, 3])
    mixed = model(x, edges((0, 2), (3, 1)), torch.tensor([0, 1, 0, 1]))
    torch.testing.assert_close(
        mixed, model(x[order], edges((0, 1), (3, 2)), torch.tensor([0, 0, 1, 1]))
    )
    torch.testing.assert_close(mixed[:1], model(x[[0, 2]], edges((0, 1))))


def test_a_loop_is_not_added_twice(backend):
    model = aggregator("sum", backend, neighbors="edges + self")
    assert model(values(1, 10), edges((0, 0), (0, 1), (0, 1))).tolist() == [1, 12]


def test_edge_fields_under_added_loops(backend):
    layer = {"neighbors": "edges + self(w=5)", "update": {"h": "sum(w + v)", "w": "w * x_j"}}
    inputs = {"x": "scalar", "w": "scalar per edge", "v": "scalar per edge"}
    model = built(spec([layer], inputs, {"h": "scalar", "w": "scalar per edge"}), backend)
    h, w = model(values(2, 3), edges((1, 1), (0, 1)), values(1, 10), values(100, 1000))
    assert (h.tolist(), w.tolist()) == ([5, 1111], [3, 20])


def test_a_negative_weight_under_degree_normalisation(backend):
    layer = {
        "let": {"d": "sum(w)"},
        "message": "inv_sqrt(d_i * abs(d_j + 1)) * x_j",
        "aggregate": "sum",
    }
    model = built(spec([layer], {"x": "scalar(4)", "w": "scalar per edge"}), backend)
    with pytest.raises(ValueError, match="negative"):
        model(floats(2, 4), edges((0, 1)), values(-2))


def test_huge_attention_scores(backend):
    model = aggregator("sum", backend, attention="1e4 * x_j").float()
    assert model(torch.tensor([1.0, 2, -1]), edges((0, 2), (1, 2), (2, 0))).tolist() == [-1, 0, 2]


@pytest.mark.cpu_only("it edits through numpy")
def test_edges_edited_in_place(backend):
    model, x, edge_index = aggregator("sum", backend), values(1, 10, 100), edges((0, 1))
    assert model(x, edge_index).tolist() == [0, 1, 0]
    edge_index.numpy()[0, 0] = 2
    assert model(x, edge_index).tolist() == [0, 100, 0]
    assert model(x, edges((1, 0)).int()).tolist() == [10, 0, 0]


def test_training_after_inference_mode(backend):
    model, x, edge_index = (
        built(SPECS / "gcn.yaml", backend),
        floats(900, 16),
        torch.randint(900, (2, 9000)),
    )
    with torch.inference_mode():
        expected = model(x, edge_index)
    found, *gradients = derivatives(model, {"x": x, "edge_index": edge_index})
    torch.testing.assert_close(found, expected)
    assert all(x.any() for x in gradients)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("edge_index", torch.zeros(3, 2, dtype=torch.long)),
        ("edge_index", torch.zeros(2, 3)),
        ("edge_index", edges((0, -1))),
        ("edge_index", edges((0, 3))),
        ("edge_index", None),
        ("x", floats(3, 5)),
        ("x", floats(3, 4).float()),
        ("x", floats(3, 4).long()),
        ("x", floats(3, 4).numpy()),
        ("batch", torch.tensor([0, 1, 1])),
        ("batch", torch.tensor([0, 0])),
        ("batch", torch.tensor([-1, -1, 0])),
        ("num_samples", 2.5),
    ],
)
def test_a_bad_argument_is_named(backend, name, value, device):
    arguments = on_device({"x": floats(3, 4), "edge_index": edges((0, 1)), name: value}, device)
    with pytest.raises(ValueError, match=name):
        pooled_graph(backend)(**arguments)


def test_padding_may_hold_anything(backend):
    layers = [
        {"update": "batch_norm(log(x)) + embed(z, 4)"},
        {"attention": "dot(h_i, h_j)", "message": "h_j", "aggregate": "sum"},
        {"neighbors": "others", "update": "h + max(tanh(h_i - h_j))"},
        {"pool": {"g": "concat(mean(h), max(h))"}},
    ]
    inputs, outputs = (
        {"x": "scalar(4)", "z": "category(3)"},
        {"h": "scalar(4)", "g": "scalar(8) per sample"},
    )
    model = built(spec(layers, inputs, outputs, domain="set"), backend).train()
    mask = torch.tensor([[1, 0, 1, 1], [0, 0, 0, 0]]).bool()
    x, z = floats(2, 4, 4).exp(), torch.randint(3, (2, 4))
    x[~mask], z[~mask] = torch.nan, -7
    h, g, *gradients = derivatives(model, {"x": x, "z": z, "mask": mask}, second=True)
    alone = model(x[mask][None], z[mask][None])
    torch.testing.assert_close((h[mask], g[0]), (alone.h[0], alone.g[0]))
    assert not (h[~mask].any() or g[1].any())
    assert all(x.isfinite().all() for x in gradients)


def test_data_and_batches_of_pytorch_geometric(backend):
    model = blueprint.build(SPECS / "mpnn.yaml", backend=backend)
    graphs = [Data(torch.randn(n, 11), torch.randint(n, (2, 6)), torch.randn(6, 4)) for n in (3, 5)]
    each = [model(x.x, x.edge_index, x.edge_attr) for x in graphs]
    torch.testing.assert_close(model(graphs[0]), each[0])
    torch.testing.assert_close(model(Batch.from_data_list(graphs)), torch.cat(each))


def test_a_graph_with_no_node_input(backend):
    model = built(spec([{"update": "degree"}], {}, {"h": "scalar"}), backend)
    assert model(edges((0, 1), (2, 1)), num_nodes=4).tolist() == [0, 2, 0, 0]


@pytest.mark.parametrize(
    "layer",
    [
        {"update": "x * 1"},
        {"update": "param(4, init=1)"},
        {"message": "x_j", "aggregate": "max"},
        {"neighbors": "all", "message": "x_j", "aggregate": "mean"},
        {"neighbors": "all", "attention": "dot(x_i, x_j)", "message": "x_j", "aggregate": "sum"},
    ],
)
def test_outputs_may_be_edited_in_place(layer, backend):
    twice = spec([layer, {"update": {"g": "h"}}], outputs={"h": "scalar(4)", "g": "scalar(4)"})
    model, x = built(twice, backend), torch.randn(3, 4).double().requires_grad_()
    edges = [torch.tensor([[0, 1], [2, 2]])] * (layer.get("aggregate") == "max")
    h, g = model(x, *edges)
    before = [y.detach().clone() for y in (x, g, *model.parameters())]
    h.add_(1).sum().backward()
    torch.testing.assert_close([x, g, *model.parameters()], before)


def test_places_and_labels_stay_exact_in_half_precision(backend):
    formula = "embed(index, 4, size=600) + sinusoid(index + 1, 4) + sum((k_i == k_j) * x_j)"
    layers = [{"update": formula}, {"update": "linear(h, 4)"}]
    counting = spec(layers, {"x": "scalar(4)", "k": "category(600)"}, symmetry="none")
    x, k, edge_index = torch.randn(600, 4), torch.arange(600), torch.tensor([[256, 5], [257, 5]])
    expected = built(counting, "reference")(x.double(), k, edge_index)
    found = built(counting, backend).bfloat16()(x.bfloat16(), k, edge_index)
    torch.testing.assert_close(found.double(), expected, atol=0.1, rtol=0)


def test_vmap_still_checks_labels(backend):
    model = built(spec([{"update": "embed(k, 4)"}], {"k": "category(3)"}), backend)
    k = torch.randint(3, (2, 5))
    torch.testing.assert_close(torch.vmap(model)(k)[1], model(k[1]))
    with pytest.raises(ValueError, match="below 3"):
        torch.vmap(model)(k + 3)


def test_a_pool_reads_what_it_has_just_assigned(backend):
    pool = {"h": "mean(h)", "spread": "mean((x - h) ** 2)", "top": "max(h)"}
    outputs = dict.fromkeys(pool, "scalar per sample")
    model = built(spec([{"update": "x"}, {"pool": pool}], {"x": "scalar"}, outputs), backend)
    assert [float(y) for y in model(torch.tensor([0.0, 2.0]))] == [1, 1, 2]
