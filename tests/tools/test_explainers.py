"""PyTorch Geometric's explainers, against the same on its own layers."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.explain.algorithm.utils import clear_masks, set_hetero_masks, set_masks
from torch_geometric.nn import GATConv, GCNConv, Sequential

from tests.support import BACKENDS, built, spec

LAYERS = [{"update": "gat(relu(gcn(x, 4, name=a)), 4, heads=2, name=b)"}]


def graph():
    torch.manual_seed(0)
    return torch.randn(12, 4), torch.randint(12, (2, 40))


def peer_of(model):
    gcn, gat = GCNConv(4, 4), GATConv(4, 2, heads=2)
    gcn.load_state_dict({"lin.weight": model.a.lin.weight, "bias": model.a.bias.bias})
    heads = {name: getattr(model.b, name).weight[None] for name in ("att_src", "att_dst")}
    gat.load_state_dict({"lin.weight": model.b.lin.weight, "bias": model.b.bias.bias, **heads})
    return Sequential("x, e", [(gcn, "x, e -> x"), nn.ReLU(), (gat, "x, e -> x")])


def explanation(model, x, edges):
    task = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    explainer = Explainer(model, GNNExplainer(epochs=8), "model", task, "attributes", "object")
    torch.manual_seed(1)
    return explainer(x, edges, index=3).edge_mask


class Wrapper(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x, edge_index):
        return self.model(x, edge_index)


@pytest.mark.parametrize("backend", BACKENDS)
def test_gnn_explainer_finds_the_masks_that_it_finds_for_pygs_layers(backend):
    model, (x, edges) = built(spec(LAYERS, use="graph"), backend).float(), graph()
    before, names = model(x, edges), [name for name, _ in model.named_modules()]
    expected = explanation(peer_of(model), x, edges)
    assert expected.count_nonzero() > 3
    torch.testing.assert_close(explanation(model, x, edges), expected)
    assert torch.equal(model(x, edges), before)
    assert [name for name, _ in model.named_modules()] == names
    for other in (Wrapper(copy.deepcopy(model)), pickle.loads(pickle.dumps(model))):
        torch.testing.assert_close(explanation(other, x, edges), expected)


def test_a_mask_of_zero_takes_a_message_away_and_leaves_the_degrees():
    layer = {"let": {"total": "sum(w)"}, "update": "sum(w * x_j) + total"}
    model = built(spec([layer], {"x": "scalar(4)", "w": "scalar per edge"})).float()
    (x, edges), w, mask = graph(), torch.rand(40), torch.rand(40).round()
    set_masks(model, mask, edges, apply_sigmoid=False)
    messages = w[:, None] * (mask[:, None] * x[edges[0]] + 1)
    torch.testing.assert_close(
        model(x, edges, w), torch.zeros(12, 4).index_add(0, edges[1], messages)
    )
    with pytest.raises(ValueError, match="the mask of edge_index"):
        model(x, edges[:, :5], w[:5])


def test_each_relation_has_a_mask_of_its_own():
    inputs = {
        "x": "scalar(4)",
        "y": "scalar(4) per item",
        "a": "edges(item, node)",
        "b": "edges(item, node)",
    }
    layers = [
        {"neighbors": "a", "update": "sum(y_j)"},
        {"neighbors": "b", "update": "h + sum(y_j)"},
    ]
    model, (x, edges) = built(spec(layers, inputs, nodes={"item": "graph"})).float(), graph()
    whole, key = model(x, x, edges, edges), ("item", "a", "node")
    set_hetero_masks(model, {key: torch.zeros(40)}, {key: edges}, apply_sigmoid=False)
    torch.testing.assert_close(model(x, x, edges, edges), whole / 2)
    clear_masks(model)
    assert torch.equal(model(x, x, edges, edges), whole)
