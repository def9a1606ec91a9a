"""The library's graph models against PyTorch Geometric's layers, with the same weights."""

import pytest
import torch
import torch.nn.functional as F
from torch_geometric import nn as pyg
from torch_geometric.utils import remove_self_loops, subgraph, to_undirected

from tests.support import SPECS, built

NODES = 20


@pytest.fixture
def x():
    return torch.randn(NODES, 16).double()


def simple_graph():
    return to_undirected(remove_self_loops(torch.randint(NODES, (2, 40)))[0], num_nodes=NODES)


def library(name, **params):
    return built(SPECS / f"{name}.yaml", "auto", params=params)


def loaded(peer, weights):
    peer.double().load_state_dict(weights)
    return peer


def propagated(z, edge_index):
    width = z.shape[1]
    return loaded(pyg.GCNConv(width, width, bias=False), {"lin.weight": torch.eye(width)})(
        z, edge_index
    )


@pytest.mark.parametrize("order", [0, 1, 4])
def test_chebnet(order, x):
    model, edge_index, h = library("chebnet", order=order), simple_graph(), x
    for depth, own in enumerate(model.own):
        terms = [own, *(model.filter[depth] if order else ())]
        weights = {f"lins.{k}.weight": term.weight for k, term in enumerate(terms)}
        peer = loaded(pyg.ChebConv(h.shape[1], 32, order + 1), weights | {"bias": own.bias})
        h = peer(h, edge_index).relu()
    torch.testing.assert_close(
        model(x, edge_index=edge_index) if order else model(x), model.decode(h)
    )


def test_gated_gcn(x):
    model, edge_index = library("gated_gcn", depth=3), torch.randint(NODES, (2, 60))
    h = model.encode(x)
    for n in range(3):
        weights = {"lin_skip.weight": model.own[n].weight, "lin_query.bias": torch.zeros(32)}
        for name in ("key", "query", "value"):
            weights |= getattr(model, name)[n].state_dict(prefix=f"lin_{name}.")
        peer = loaded(pyg.ResGatedGraphConv(32, 32), weights | {"bias": torch.zeros(32)})
        h = h + model.norm[n](peer(h, edge_index)).relu()
    torch.testing.assert_close(model(x, edge_index), model.decode(h))


def test_rgcn(x):
    model, edges, h = library("rgcn"), torch.randint(NODES, (2, 60)), x
    relation = torch.randint(2, (60,))
    for w1, w2, own in zip(model.w1, model.w2, model.own, strict=True):
        weights = {"weight": torch.stack([w1.weight.T, w2.weight.T]), "root": own.weight.T}
        peer = loaded(pyg.RGCNConv(h.shape[1], 32, 2), weights | {"bias": own.bias})
        h = peer(h, edges, relation).relu()
    found = model(x, edges[:, relation == 0], edges[:, relation == 1])
    torch.testing.assert_close(found, model.decode(h))


def test_graph_unet(x):
    model, edge_index = library("graph_unet"), simple_graph()

    def down_and_up(h, edges, level):
        skip = F.elu(propagated(model.down[level](h), edges))
        score = model.rank[level](skip)
        kept = score[:, 0].topk(-(-len(h) // 2)).indices
        edges, _ = subgraph(kept, edges, relabel_nodes=True, num_nodes=len(h))
        h = (skip * score.tanh())[kept]
        if level == 0:
            h = down_and_up(h, edges, 1)
        return skip.index_add(0, kept, F.elu(propagated(model.up[1 - level](h), edges)))

    expected = propagated(model.decode(down_and_up(model.encode(x), edge_index, 0)), edge_index)
    torch.testing.assert_close(model(x, edge_index), expected)


@pytest.mark.parametrize("name", ["gae", "vgae"])
def test_autoencoders(name, x):
    model, edge_index, pairs = library(name), simple_graph(), torch.randint(NODES, (2, 9))
    x = x / 10
    z = propagated(model.w2(propagated(model.w1(x), edge_index).relu()), edge_index)
    p, *codes = model(x, edge_index, pairs)
    torch.testing.assert_close(torch.cat(codes, 1), z)
    torch.testing.assert_close(p, pyg.InnerProductDecoder()(z[:, :16], pairs))
    assert torch.equal(model.train()(x, edge_index, pairs).p, p) == (name == "gae")
