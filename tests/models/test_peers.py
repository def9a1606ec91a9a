"""With the same weights, the shipped specs equal PyTorch Geometric's and torch's layers."""

import pytest
import torch
from torch import nn
from torch_geometric import nn as gnn

import blueprint
from tests.support import BACKENDS, SPECS, redraw, spec

pytestmark = pytest.mark.parametrize("backend", BACKENDS)


def graph(nodes=30, edges=120):
    """With isolated nodes, repeated edges and a loop."""
    edge_index = torch.randint(nodes - 3, (2, edges))
    edge_index = edge_index[:, edge_index[0] != edge_index[1]]
    return torch.cat([edge_index, edge_index[:, :3], torch.tensor([[2], [2]])], 1)


def assert_same(model, weights, peer, x, *structure):
    """`weights` gives each of the model's keys as a view of a peer's parameter."""
    model.double().eval().load_state_dict(weights, strict=False)
    own = dict(model.named_parameters())
    assert own.keys() == weights.keys()
    x = x.double().requires_grad_()
    found, expected = model(x, *structure), peer(x, *structure)
    torch.testing.assert_close(found, expected)
    seed = torch.randn_like(found)
    leaves = list(dict.fromkeys(w if w.is_leaf else w._base for w in weights.values()))
    of_x, *of_own = torch.autograd.grad(found, [x, *(own[key] for key in weights)], seed)
    of_leaves = torch.autograd.grad(list(weights.values()), leaves, of_own)
    wanted = torch.autograd.grad(expected, [x, *leaves], seed)
    torch.testing.assert_close([of_x, *of_leaves], list(wanted))


def ready(*modules):
    return redraw(nn.ModuleList(modules).double()).eval()


def affine(key, layer):
    return {f"{key}.{name}": x for name, x in layer.named_parameters()}


def test_gcn(backend):
    one, two = ready(gnn.GCNConv(16, 16), gnn.GCNConv(16, 7))
    weights = {"w1.weight": one.lin.weight, "b1.bias": one.bias}
    weights |= {"w2.weight": two.lin.weight, "b2.bias": two.bias}
    model = blueprint.build(SPECS / "gcn.yaml", backend=backend)
    assert_same(model, weights, lambda x, e: two(one(x, e).relu(), e), torch.randn(30, 16), graph())


def test_weighted_gcn(backend):
    (conv,) = ready(gnn.GCNConv(4, 4))
    layer = {
        "neighbors": "edges + self(w=1)",
        "let": {"d": "inv_sqrt(sum(w))"},
        "message": "d_i * w * d_j * linear(x_j, 4, bias=false, name=lin)",
        "aggregate": "sum",
        "update": "bias(m, name=b)",
    }
    model = blueprint.build(
        spec([layer], {"x": "scalar(4)", "w": "scalar per edge"}), backend=backend
    )
    edges = graph()
    weights = {"lin.weight": conv.lin.weight, "b.bias": conv.bias}
    assert_same(
        model, weights, conv, torch.randn(30, 4), edges, torch.rand(edges.shape[1]).double()
    )


def test_gat_with_heads_concatenated_then_averaged(backend):
    one, two = ready(gnn.GATConv(16, 8, 8), gnn.GATConv(64, 7, 3, concat=False))
    weights = {}
    for n, conv in enumerate((one, two), 1):
        weights |= {f"w{n}.weight": conv.lin.weight, f"b{n}.bias": conv.bias}
        weights |= {f"own{n}.weight": conv.att_dst[0], f"other{n}.weight": conv.att_src[0]}
    model = blueprint.build(SPECS / "gat.yaml", {"last_heads": 3}, backend=backend)

    def peer(x, edges):
        return two(nn.functional.elu(one(x, edges)), edges)

    assert_same(model, weights, peer, torch.randn(30, 16), graph())


def test_gatv2(backend):
    encode, conv, decode = ready(nn.Linear(16, 32), gnn.GATv2Conv(32, 8, 4), nn.Linear(32, 7))
    weights = affine("encode", encode) | affine("decode", decode)
    weights |= affine("sender.0", conv.lin_l) | affine("receiver.0", conv.lin_r)
    weights |= {"score.0.weight": conv.att[0], "offset.0.bias": conv.bias}
    model = blueprint.build(SPECS / "gatv2.yaml", {"depth": 1}, backend=backend)

    def peer(x, edges):
        return decode(nn.functional.elu(conv(encode(x), edges)))

    assert_same(model, weights, peer, torch.randn(30, 16), graph())


@pytest.mark.parametrize("how", ["mean", "max"])
def test_graphsage(backend, how):
    one, two = ready(gnn.SAGEConv(16, 32, how), gnn.SAGEConv(32, 7, how))
    weights = affine("near1", one.lin_l) | affine("own1", one.lin_r)
    weights |= affine("near2", two.lin_l) | affine("own2", two.lin_r)
    model = blueprint.build(SPECS / "graphsage.yaml", {"aggregator": how}, backend=backend)
    assert_same(model, weights, lambda x, e: two(one(x, e).relu(), e), torch.randn(30, 16), graph())


def test_gin(backend):
    net = nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 32))
    layers = ready(
        nn.Linear(7, 32), gnn.GINConv(net, train_eps=True), nn.Linear(32, 32), nn.Linear(32, 2)
    )
    encode, conv, readout, decode = layers
    norm = nn.BatchNorm1d(32).double().eval()
    weights = affine("encode", encode) | affine("readout", readout) | affine("decode", decode)
    weights |= affine("net.0.0", net[0]) | affine("net.0.1", net[2]) | affine("norm.0", norm)
    weights["eps.0.weight"] = conv.eps
    model = blueprint.build(SPECS / "gin.yaml", {"depth": 1}, backend=backend)

    def peer(x, edges, batch):
        return decode(
            readout(gnn.global_add_pool(norm(conv(encode(x), edges)).relu(), batch)).relu()
        )

    assert_same(model, weights, peer, torch.randn(30, 7), graph(), (torch.arange(30) > 27).long())


def test_edge_conv(backend):
    net = nn.Sequential(nn.Linear(8, 6), nn.ReLU(), nn.Linear(6, 4))
    (conv,) = ready(gnn.EdgeConv(net))
    layer = {"message": "mlp(concat(x_i, x_j - x_i), 6, 4, name=net)", "aggregate": "max"}
    weights = affine("net.0", net[0]) | affine("net.1", net[2])
    model = blueprint.build(spec([layer]), backend=backend)
    assert_same(model, weights, conv, torch.randn(30, 4), graph())


@pytest.mark.parametrize("masked", [False, True])
def test_transformer(backend, masked):
    (layer,) = ready(nn.TransformerEncoderLayer(8, 2, 32, batch_first=True))
    attention = layer.self_attn
    weights = affine("out.0", attention.out_proj)
    for n, key in enumerate(("query", "key", "value")):
        weights[f"{key}.0.weight"] = attention.in_proj_weight[8 * n : 8 * n + 8]
        weights[f"{key}.0.bias"] = attention.in_proj_bias[8 * n : 8 * n + 8]
    for key in ("linear1", "linear2", "norm1", "norm2"):
        weights |= affine(f"{key}.0", getattr(layer, key))
    params = {"width": 8, "heads": 2, "depth": 1}
    model = blueprint.build(SPECS / "transformer.yaml", params, backend=backend)
    mask = torch.tensor([[1, 0, 1, 1, 0], [1, 1, 1, 1, 1]]).bool() if masked else None

    def peer(x, mask):
        return layer(x) if mask is None else layer(x, src_key_padding_mask=~mask) * mask[..., None]

    assert_same(model, weights, peer, torch.randn(2, 5, 8), mask)
