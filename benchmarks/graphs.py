"""Layers on large graphs, and whole models on Cora and PROTEINS, against PyTorch Geometric."""

from functools import partial

import torch
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.loader import DataLoader
from torch_geometric.utils import to_torch_csr_tensor

from benchmarks import layers
from benchmarks.contest import Contest, Peer
from examples.graph_data import load_cora, load_tu

WIDTH, HEADS = 128, 8


def with_sparse_input(*arguments):
    nodes = len(arguments[0])
    return tuple(
        to_torch_csr_tensor(x.flip(0), size=nodes) if x.dim() == 2 and x.dtype == torch.long else x
        for x in arguments
    )


def modes_of(peer, is_static=True):
    """An adjacency that is new at each step would have to be made sparse within the step."""
    modes = {
        "PyG": Peer(peer()),
        "PyG compiled": Peer(torch.compile(peer(), dynamic=not is_static)),
    }
    return modes | {"PyG sparse": Peer(peer(), with_sparse_input)} if is_static else modes


def large_graphs():
    n, head = WIDTH, WIDTH // HEADS
    gcn = partial(gnn.GCNConv, n, n, cached=True)
    rows = {
        "GCN": (layers.gcn, gcn),
        "GraphSAGE, max": (layers.sage_max, lambda: gnn.SAGEConv(n, n, "max")),
        "GAT": (layers.gat, lambda: gnn.GATConv(n, head, HEADS)),
        "GATv2": (layers.gatv2, lambda: gnn.GATv2Conv(n, head, HEADS)),
        "TransformerConv": (layers.transformer, lambda: gnn.TransformerConv(n, head, HEADS)),
        "two-layer MLP message": (layers.mlp_message, lambda: layers.MLPMessage(n, n)),
    }
    x, edge_index = torch.randn(20_000, n).requires_grad_(), layers.standard_graph(20_000, 400_000)
    spec = layers.graph_spec([layers.gcn(n)], n, n)
    yield Contest("GCN, 20,000 nodes", spec, modes_of(gcn), [(x, edge_index)])
    x, edge_index = torch.randn(50_000, n).requires_grad_(), layers.standard_graph()
    for title, (layer, peer) in rows.items():
        spec = layers.graph_spec([layer(n)], n, n)
        yield Contest(f"{title}, 50,000 nodes", spec, modes_of(peer), [(x, edge_index)])
    x, pos = (torch.randn(50_000, width).requires_grad_() for width in (64, 3))
    peers = modes_of(lambda: layers.EGNN(64))
    yield Contest("EGNN, 50,000 nodes", layers.egnn_spec(64), peers, [(x, pos, edge_index)])


def cora(folder):
    def gcn():
        return layers.Stack([gnn.GCNConv(1433, 16, cached=True), gnn.GCNConv(16, 7, cached=True)])

    def gat():
        return layers.Stack([gnn.GATConv(1433, 8, 8), gnn.GATConv(64, 7)])

    data = load_cora(folder)
    rows = {
        "GCN": ([partial(layers.gcn, 16), partial(layers.gcn, 7)], gcn),
        "GAT": ([partial(layers.gat, 64), partial(layers.gat, 7, heads=1)], gat),
    }
    for title, (own, peer) in rows.items():
        spec = layers.stack_spec(own, 1433, 7)
        yield Contest(f"Cora, {title}", spec, modes_of(peer), [(data.x, data.edge_index)])


def proteins(folder):
    def stack(convolution):
        return layers.Stack([convolution(inputs) for inputs in (3, 64, 64)], nn.Linear(64, 2))

    # More graphs than a model remembers, so each step meets a new one.
    loader = DataLoader(load_tu(folder, "PROTEINS"), 128, shuffle=True, drop_last=True)
    calls = [(x.x, x.edge_index, x.batch, x.num_graphs) for x in loader]
    rows = {
        "GIN": (layers.gin, lambda n: gnn.GINConv(layers.two_layers(n, 64, 64))),
        "GAT": (layers.gat, lambda n: gnn.GATConv(n, 8, 8)),
        "MPNN": (layers.mlp_message, lambda n: layers.MLPMessage(n, 64)),
    }
    for title, (layer, convolution) in rows.items():
        spec = layers.stack_spec([partial(layer, 64)] * 3, 3, 2, pooled=True)
        peers = modes_of(partial(stack, convolution), is_static=False)
        yield Contest(f"PROTEINS, {title}", spec, peers, calls)


def contests(options):
    yield from large_graphs()
    yield from cora(options.cora) if options.cora else ()
    yield from proteins(options.tu) if options.tu else ()
