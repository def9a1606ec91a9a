import pytest
import torch

import blueprint
from tests.support import BACKENDS, built, errors, spec

WEIGHTED = {"x": "scalar(1)", "w": "scalar per edge"}


def star(leaves):
    """Nodes 1 and up send to node 0, and only node 2 sends to node 1."""
    return torch.tensor([[*range(1, leaves + 1), 2], [0] * leaves + [1]])


def layer(neighbors, message="x_j"):
    return {"neighbors": neighbors, "message": message, "aggregate": "sum"}


@pytest.mark.parametrize("backend", BACKENDS)
def test_training_draws_k_evenly_and_eval_takes_all(backend):
    model = built(
        spec([layer("sample(edges, 2)")], {"x": "scalar(6)"}, {"h": "scalar(6)"}), backend
    )
    x = torch.eye(6).double()
    assert model(x, star(5))[0].tolist() == [0, 1, 1, 1, 1, 1]
    draws = torch.stack([model.train()(x, star(5)) for _ in range(300)])
    assert (draws.sum(2) == torch.tensor([2, 1, 0, 0, 0, 0])).all()
    assert len(draws[:, 0].unique(dim=0)) == 10
    assert (draws[:, 0, 1:].mean(0) - 0.4).abs().max() < 0.1


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "neighbors",
    [
        "sample(edges, 2)",
        "sample(sample(edges, 3), 2)",
        "sample(edges, 2) + self(w=7)",
        "sample(edges + self(w=7), 2)",
    ],
)
def test_an_edge_field_stays_with_its_edge(neighbors, backend):
    layers = [layer(neighbors, "concat(w, x_j, 1)")]
    model = built(spec(layers, WEIGHTED, {"h": "scalar(3)"}), backend)
    x = torch.tensor([7.0, 1, 10, 100, 1000]).double()[:, None]
    edge_index = star(4)
    for training in (True, True, True, False):
        h = model.train(training)(x, edge_index, x[edge_index[0], 0])[0]
        assert h[0] == h[1]
        assert (h[2] < 4) == training


def test_degree_counts_what_was_drawn():
    layers = [{"neighbors": "sample(edges, 3)", "update": "degree"}]
    model = built(spec(layers, outputs={"h": "scalar"}))
    x = torch.zeros(6, 4).double()
    assert model(x, star(5))[:2].tolist() == [5, 1]
    assert model.train()(x, star(5))[:2].tolist() == [3, 1]


def test_each_layer_draws_anew_and_a_seed_repeats_the_draws():
    layers = [
        {"neighbors": "sample(edges, 2)", "update": {"a": "sum(x_j)"}},
        {"neighbors": "sample(edges, 2)", "update": "sum(x_j) - a"},
    ]
    model, x = built(spec(layers)).train(), torch.randn(21, 4).double()
    results = []
    for _ in range(2):
        torch.manual_seed(3)
        results.append(model(x, star(20)))
    assert torch.equal(*results)
    assert results[0][0].abs().min() > 0


def test_back_ends_agree_in_training():
    layers = [layer("sample(edges, 2)", "w * tanh(linear(concat(x_i, x_j), 4))")]
    arguments = (torch.randn(9, 1).double(), torch.randint(9, (2, 40)), torch.rand(40).double())
    gradients = []
    for backend in BACKENDS:
        model = built(spec(layers, WEIGHTED), backend).train()
        torch.manual_seed(1)
        gradients.append(torch.autograd.grad(model(*arguments).sum(), [*model.parameters()]))
    torch.testing.assert_close(gradients[1:], gradients[:1] * 2)


def test_no_edges():
    model = built(spec([layer("sample(edges, 2)")])).train()
    assert not model(torch.ones(3, 4).double(), torch.zeros(2, 0, dtype=torch.long)).any()


def test_any_neighbourhood_can_be_sampled():
    model = built(spec([layer("sample(others, 2)")])).train()
    found = model(torch.ones(6, 4).double(), batch=torch.tensor([0, 0, 0, 0, 1, 1]))
    assert found[:, 0].tolist() == [2, 2, 2, 2, 1, 1]


def test_the_claim_is_exact_as_it_speaks_of_eval():
    assert blueprint.check(spec([layer("sample(edges, 2)")])).guarantees[0].status == "exact"


def test_a_sample_has_no_value_on_every_edge_to_give_back():
    layers = [{"neighbors": "sample(edges, 2)", "update": "x_j"}]
    (error,) = errors(spec(layers, outputs={"h": "scalar(4) per edge"}))
    assert "not on the edge set" in error.message
