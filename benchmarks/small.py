"""Small graphs, where the time goes to Python and not to arithmetic."""

from functools import partial

import torch
from torch import nn
from torch_geometric import nn as gnn

from benchmarks import forces, layers
from benchmarks.contest import SPECS, Contest, Peer
from benchmarks.graphs import modes_of

N = 64
LAYERS = {
    "GCN": (layers.gcn(N), partial(gnn.GCNConv, N, N)),
    "GraphSAGE": (
        layers.sage_max(N) | {"aggregate": "mean"},
        partial(gnn.SAGEConv, N, N),
    ),
    "GIN": (layers.gin(N), lambda: gnn.GINConv(layers.two_layers(N, N, N))),
    "GAT": (layers.gat(N), partial(gnn.GATConv, N, N // 8, 8)),
    "GATv2": (layers.gatv2(N), partial(gnn.GATv2Conv, N, N // 8, 8)),
    "TransformerConv": (layers.transformer(N), partial(gnn.TransformerConv, N, N // 8, 8)),
    "EdgeConv": (
        {"message": f"mlp(concat(x_i, x_j - x_i), {N}, {N})", "aggregate": "max"},
        lambda: gnn.EdgeConv(layers.two_layers(2 * N, N, N)),
    ),
    "gated GCN": (
        {
            "message": f"sigmoid(linear(x_i, {N}) + linear(x_j, {N})) * linear(x_j, {N})",
            "aggregate": "sum",
            "update": f"m + linear(x, {N})",
        },
        partial(gnn.ResGatedGraphConv, N, N),
    ),
    "CGConv": (
        {
            "let": {"z": "concat(x_i, x_j)"},
            "message": f"sigmoid(linear(z, {N})) * softplus(linear(z, {N}))",
            "aggregate": "sum",
            "update": "x + m",
        },
        partial(gnn.CGConv, N),
    ),
    "three aggregators": (
        {
            "message": "x_j",
            "aggregate": ["mean", "max", "std"],
            "update": f"linear(m, {N}) + linear(x, {N}, bias=false)",
        },
        partial(gnn.SAGEConv, N, N, ["mean", "max", "std"]),
    ),
}


class PlainGCN(nn.Linear):
    def forward(self, x, edge_index):
        loops = torch.arange(len(x), device=x.device).expand(2, -1)
        j, i = torch.cat([edge_index, loops], 1)
        scale = torch.bincount(i, minlength=len(x)).rsqrt().unsqueeze(1)
        z = x @ self.weight.T * scale
        return torch.zeros_like(z).index_add(0, i, z[j]) * scale + self.bias


class PlainEGNN(layers.EGNN):
    def propagate(self, edge_index, x, pos):
        j, i = edge_index
        messages = self.message(x[i], x[j], pos[i], pos[j])
        return messages.new_zeros(len(x), messages.shape[1]).index_add(0, i, messages)


def contests(options):
    """Each has more graphs than a model remembers, so each step meets new edges."""
    calls = [
        (torch.randn(300, N).requires_grad_(), torch.randint(300, (2, 2400))) for _ in range(12)
    ]
    for title, (layer, peer) in LAYERS.items():
        spec = layers.graph_spec([layer], N, N)
        yield Contest(f"{title}, 300 nodes", spec, modes_of(peer, is_static=False), calls)

    pairs = (1 - torch.eye(9)).nonzero().T
    calls = [(torch.randn(9, N), torch.randn(9, 3), pairs.clone()) for _ in range(12)]
    spec, peers = layers.graph_spec([layers.gcn(N)], N, N), {"torch": Peer(PlainGCN(N, N))}
    yield Contest("GCN, 9 nodes", spec, peers, [(x, edges) for x, _, edges in calls])
    yield Contest("EGNN, 9 nodes", layers.egnn_spec(N), {"torch": Peer(PlainEGNN(N))}, calls)
    peers = {"torch": Peer(forces.PaiNN(), forces.with_neighbors)}
    calls = [forces.molecules(1, 9) for _ in range(12)]
    yield Contest("PaiNN, 9 atoms", SPECS / "painn.yaml", peers, calls, forces.SIZES)
