"""The libraries, and the specs with several node sets, against torch.nn and PyTorch Geometric."""

import pytest
import torch
import torch_geometric.nn as pyg
from torch import nn

from tests.support import BACKENDS, SPECS, built, spec

every_backend = pytest.mark.parametrize("backend", BACKENDS)
CITES, WRITES, WRITTEN = (
    ("paper", "cites", "paper"),
    ("author", "writes", "paper"),
    ("paper", "by", "author"),
)


def draw(*shape):
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


def assert_same(model, found, expected, inputs):
    """In value, and in the gradients by the inputs and the weights, which the peer was lent."""
    torch.testing.assert_close(found, expected)
    leaves = [*inputs, *model.parameters()]
    torch.testing.assert_close(
        *(torch.autograd.grad(y.sin().sum(), leaves) for y in (found, expected))
    )


def lent(peer, weights, *args, **keywords):
    return torch.func.functional_call(peer.double().eval(), weights, args, keywords, strict=True)


def renamed(layer, changes=()):
    """Its parameters under the peer's keys. A Bias layer is a plain parameter there."""
    weights = {key.replace("bias.bias", "bias"): x for key, x in layer.named_parameters()}
    for ours, theirs in dict(changes).items():
        weights = {key.replace(ours, theirs): x for key, x in weights.items()}
    return {key: x[None] if key.startswith("att") else x for key, x in weights.items()}


def packed(weights):
    """nn.MultiheadAttention holds the three projections in one tensor."""
    for key in [key for key in weights if "q_proj." in key]:
        parts = [weights.pop(key.replace("q_proj", f"{x}_proj")) for x in "qkv"]
        weights[key.replace("q_proj.", "in_proj_")] = torch.cat(parts)
    return weights


def gin():
    return pyg.GINConv(nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 6)))


@every_backend
@pytest.mark.parametrize(
    ("call", "peer", "changes"),
    [
        ("gcn(x, 6", lambda: pyg.GCNConv(4, 6), {}),
        ("sage(x, 6", lambda: pyg.SAGEConv(4, 6), {}),
        ("gin(x, 6", gin, {"nn.1": "nn.2"}),
        ("gat(x, 6", lambda: pyg.GATConv(4, 6), {"src.weight": "src", "dst.weight": "dst"}),
        ("gat(x, 6, 3", lambda: pyg.GATConv(4, 2, 3), {"src.weight": "src", "dst.weight": "dst"}),
        ("gatv2(x, 6, heads=2", lambda: pyg.GATv2Conv(4, 3, 2), {"att.weight": "att"}),
    ],
)
def test_the_graph_library(backend, call, peer, changes):
    model = built(
        spec([{"update": f"{call}, name=w)"}], None, {"h": "scalar(6)"}, use="graph"), backend
    )
    x, edges = draw(9, 4), torch.randint(8, (2, 30))
    edges[:, :2] = 3  # a repeated loop
    peer = peer()
    weights = renamed(model.w, changes) | {k: v.double() for k, v in peer.named_buffers()}
    assert_same(model, model(x, edges), lent(peer, weights, x, edges), [x])


@every_backend
def test_attend_between_sets_of_different_widths(backend):
    inputs = {"x": "scalar(4)", "y": "scalar(3) per memory"}
    layers = [{"update": "attend(x, y, 2, name=w)"}]
    model = built(
        spec(layers, inputs, None, "set", use="attention", nodes={"memory": "set"}), backend
    )
    x, y, real = draw(2, 3, 4), draw(2, 5, 3), torch.tensor([[1, 0, 1, 1, 0], [1] * 5]).bool()
    weights = renamed(model.w, {f"{name}_proj.weight": f"{name}_proj_weight" for name in "qkv"})
    peer = nn.MultiheadAttention(4, 2, kdim=3, vdim=3, batch_first=True)
    expected, _ = lent(peer, packed(weights), x, y, y, key_padding_mask=~real)
    assert_same(model, model(x, y, memory_mask=real), expected, [x, y])


@every_backend
def test_the_encoder_decoder_is_nn_transformer(backend):
    model = built(SPECS / "encoder_decoder.yaml", backend, params={"width": 8, "heads": 2})
    source, target = draw(2, 5, 8), draw(2, 4, 8)
    real, future = torch.arange(5) < torch.tensor([[3], [5]]), torch.ones(4, 4).triu(1).bool()
    peer = nn.Transformer(8, 2, 2, 2, 32, batch_first=True)
    masks = {"src_key_padding_mask": ~real, "memory_key_padding_mask": ~real, "tgt_mask": future}
    expected = lent(peer, packed(renamed(model, {"net.": ""})), source, target, **masks)
    assert_same(model, model(source, target, memory_mask=real), expected, [source, target])
    first, state = model.step(source, target[:, :3], memory_mask=real)
    last, _ = model.step(source, target[:, 3:], memory_mask=real, state=state)
    torch.testing.assert_close(torch.cat([first, last], 1), expected)


@every_backend
def test_the_typed_rgcn_is_rgcn_conv(backend):
    model = built(SPECS / "typed_rgcn.yaml", backend, params={"relations": 3})
    x, edges, kind = draw(90, 16), torch.randint(90, (2, 500)), torch.randint(3, (500,))

    def peer(layer, x):
        weights = {
            "weight": layer.near.weight.mT,
            "root": layer.root.weight.T,
            "bias": layer.root.bias,
        }
        return lent(pyg.RGCNConv(*layer.root.weight.shape[::-1], 3), weights, x, edges, kind)

    assert_same(model, model(x, edges, kind), peer(model.conv2, peer(model.conv1, x).relu()), [x])


def bibliography():
    """Some papers have no author, some are never cited, and some neither."""
    torch.manual_seed(0)
    cites = torch.stack([torch.randint(11, (25,)), torch.randint(7, (25,))])
    writes = torch.stack([torch.randint(5, (14,)), torch.randint(4, 10, (14,))])
    relations = {CITES: cites, WRITES: writes, WRITTEN: writes.flip(0)}
    return draw(11, 16), draw(6, 8), cites, writes, relations


ROLES = {CITES: "by_cites", WRITES: "by_writes", WRITTEN: "by_written"}


def of_round(model, name, number, otherwise=0):
    """The last round's authors reach no output, so they have no weights."""
    layers = getattr(model, name)
    return layers[number if number < len(layers) else otherwise]


@every_backend
def test_hetero_sage_is_hetero_conv(backend):
    model = built(SPECS / "hetero_sage.yaml", backend)
    p, a, cites, writes, relations = bibliography()
    x = {"paper": p, "author": a}
    for number in range(2):
        used = {
            key: getattr(model, name)
            for key, name in ROLES.items()
            if len(getattr(model, name)) > number
        }
        peer = pyg.HeteroConv(
            {key: pyg.SAGEConv((x[key[0]].shape[1], x[key[2]].shape[1]), 32) for key in used}
        )
        weights = {
            f"convs.<{'___'.join(key)}>.{name}": weight
            for key, layers in used.items()
            for name, weight in layers[number].named_parameters()
        }
        x = {key: y.relu() for key, y in lent(peer, weights, x, relations).items()}
    assert_same(model, model(p, a, cites, writes), model.decode(x["paper"]), [p, a])


@every_backend
def test_hgt_is_hgt_conv(backend):
    model = built(SPECS / "hgt.yaml", backend, scale=0.3)
    p, a, cites, writes, relations = bibliography()
    x = {"paper": model.encode_paper(p).relu(), "author": model.encode_author(a).relu()}
    for number in range(2):
        weights, layers = {}, [of_round(model, name, number) for name in ROLES.values()]
        for name in x:
            kqv, own = of_round(model, f"kqv_{name}", number), of_round(model, name, number)
            weights |= {f"kqv_lin.lins.{name}.{key}": y for key, y in kqv.named_parameters()}
            weights |= {f"out_lin.lins.{name}.{key}": y for key, y in own.out.named_parameters()}
            weights[f"skip.{name}"] = own.skip.weight
        for ours, theirs in (("key", "k_rel"), ("value", "v_rel")):
            heads = [getattr(layer, ours).weight.unflatten(0, (4, 8)).mT for layer in layers]
            weights[f"{theirs}.weight"] = torch.stack(heads, 1).flatten(0, 1)
        for key, layer in zip(ROLES, layers, strict=True):
            weights[f"p_rel.{'__'.join(key)}"] = layer.prior.weight[None]
        x = lent(pyg.HGTConv(32, 32, (list(x), list(ROLES)), heads=4), weights, x, relations)
    assert_same(model, model(p, a, cites, writes), model.decode(x["paper"]), [p, a])


@every_backend
def test_graph_gps_is_gps_conv(backend):
    model = built(SPECS / "graph_gps.yaml", backend, params={"depth": 1, "width": 8, "heads": 2})
    torch.manual_seed(0)
    z, pe, bonds = torch.randint(2, (9, 9)), draw(9, 16), torch.randint(2, (12, 3))
    edges, batch = (
        torch.randint(4, (2, 12)) + 4 * (torch.arange(12) > 5),
        (torch.arange(9) > 3).long(),
    )
    h = sum(
        table(column) for table, column in zip(model.atoms, z.T, strict=True)
    ) + model.positions(pe)
    bond = sum(table(column) for table, column in zip(model.bonds, bonds.T, strict=True))
    inner = model.conv[0].nn
    peer = pyg.GPSConv(8, None, heads=2).double().eval()
    peer.conv = pyg.GINEConv(nn.Identity())
    peer.conv.nn = nn.Sequential(inner[0], nn.ReLU(), inner[1])
    peer.attn.load_state_dict(packed(dict(model.attention[0].named_parameters())))
    peer.mlp = nn.Sequential(model.net[0][0], nn.ReLU(), model.net[0][1])
    peer.norm1, peer.norm2, peer.norm3 = model.norm1[0], model.norm2[0], model.norm3[0]
    pooled = pyg.global_mean_pool(peer(h, edges, batch, edge_attr=bond), batch)
    expected = model.decode[1](model.decode[0](pooled).relu())
    torch.testing.assert_close(model(z, pe, edges, bonds, batch), expected)
