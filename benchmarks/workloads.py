"""The rows of the graph benchmark: a spec, its peer, and the data of each training step."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.datasets import Planetoid, TUDataset
from torch_geometric.loader import DataLoader

from benchmarks import layers

WIDTH = 128


@dataclass(frozen=True)
class Workload:
    title: str
    spec: dict
    peer: Callable[[], nn.Module]
    batches: Callable[[], list[dict]]  # keyword arguments; one pass over them is timed
    target: float
    memory_target: int | None = None


def _standard(width=WIDTH, positions=False):
    arguments = {"x": torch.randn(50_000, width, requires_grad=True)}
    if positions:
        arguments["pos"] = torch.randn(50_000, 3, requires_grad=True)
    return [{**arguments, "edge_index": layers.standard_graph()}]


def standard_workloads():
    n, head = WIDTH, WIDTH // 8
    rows = {
        "gcn": ("GCN", layers.gcn, lambda: gnn.GCNConv(n, n, cached=True), 2.5),
        "sage": ("GraphSAGE, max", layers.sage_max, lambda: gnn.SAGEConv(n, n, "max"), 3),
        "gat": ("GAT", layers.gat, lambda: gnn.GATConv(n, head, 8), 7, 8),
        "gatv2": ("GATv2", layers.gatv2, lambda: gnn.GATv2Conv(n, head, 8), 7, 8),
        "transformer": (
            "TransformerConv",
            layers.transformer,
            lambda: gnn.TransformerConv(n, head, 8),
            7,
            8,
        ),
        "mlp": (
            "two-layer MLP message",
            layers.mlp_message,
            lambda: layers.MLPMessage(n, n),
            15,
            20,
        ),
    }
    workloads = {
        key: Workload(title, layers.graph_spec([layer(n)], n, n), peer, _standard, *targets)
        for key, (title, layer, peer, *targets) in rows.items()
    }
    batches = partial(_standard, 64, positions=True)
    workloads["egnn"] = Workload(
        "EGNN, width 64", layers.egnn_spec(64), lambda: layers.EGNN(64), batches, 2, 4
    )
    return workloads


def cora_workloads(folder):
    def batches():
        data = Planetoid(folder, "Cora")[0]
        return [{"x": data.x, "edge_index": data.edge_index}]

    def gcn():
        return layers.Stack([gnn.GCNConv(1433, 16, cached=True), gnn.GCNConv(16, 7, cached=True)])

    def gat():
        return layers.Stack([gnn.GATConv(1433, 8, 8), gnn.GATConv(64, 7)])

    gcn_layers = [partial(layers.gcn, 16), partial(layers.gcn, 7)]
    gat_layers = [partial(layers.gat, 64), partial(layers.gat, 7, heads=1)]
    return {
        "cora-gcn": Workload(
            "Cora, GCN", layers.stack_spec(gcn_layers, 1433, 7), gcn, batches, 1.2
        ),
        "cora-gat": Workload(
            "Cora, GAT", layers.stack_spec(gat_layers, 1433, 7), gat, batches, 1.2
        ),
    }


def protein_workloads(folder):
    def batches():
        # More graphs than a model remembers, so each step meets a new one.
        loader = DataLoader(TUDataset(folder, "PROTEINS"), 128, shuffle=True, drop_last=True)
        return [
            {"x": x.x, "edge_index": x.edge_index, "batch": x.batch, "num_samples": x.num_graphs}
            for x in loader
        ]

    def workload(title, layer, convolution):
        def peer():
            return layers.Stack([convolution(inputs) for inputs in (3, 64, 64)], nn.Linear(64, 2))

        spec = layers.stack_spec([partial(layer, 64)] * 3, 3, 2, pooled=True)
        return Workload(f"PROTEINS, {title}", spec, peer, batches, 1.5)

    return {
        "proteins-gin": workload(
            "GIN", layers.gin, lambda n: gnn.GINConv(layers.two_layers(n, 64, 64))
        ),
        "proteins-gat": workload("GAT", layers.gat, lambda n: gnn.GATConv(n, 8, 8)),
        "proteins-mpnn": workload("MPNN", layers.mlp_message, lambda n: layers.MLPMessage(n, 64)),
    }
