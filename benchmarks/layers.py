"""The layers that are timed, each as a spec and in PyTorch Geometric."""

import torch
from torch import nn
from torch_geometric import nn as gnn


def standard_graph(nodes=50_000, edges=1_000_000):
    """Uniform senders, and receivers that crowd toward node 0."""
    generator = torch.Generator().manual_seed(0)
    senders = torch.randint(nodes, (edges,), generator=generator)
    receivers = (torch.rand(edges, generator=generator, dtype=torch.float64) ** 2 * nodes).long()
    return torch.stack([senders, receivers])


def graph_spec(layers, features, out, per="node"):
    return {
        "domain": "graph",
        "symmetry": "permutation",
        "inputs": {"x": f"scalar({features})"},
        "layers": layers,
        "outputs": {"h": f"scalar({out}) per {per}"},
    }


def gcn(n, x="x"):
    return {
        "neighbors": "edges + self",
        "message": f"inv_sqrt(degree_i * degree_j) * linear({x}_j, {n}, bias=false)",
        "aggregate": "sum",
        "update": "bias(m)",
    }


def sage_max(n, x="x"):
    update = f"linear(m, {n}) + linear({x}, {n}, bias=false)"
    return {"message": f"{x}_j", "aggregate": "max", "update": update}


def gat(n, x="x", heads=8):
    score = f"linear(z_{{}}, {heads}, groups={heads}, bias=false)"
    return {
        "neighbors": "edges + self",
        "let": {"z": f"linear({x}, {n}, bias=false)"},
        "attention": f"leaky_relu({score.format('i')} + {score.format('j')}, 0.2)",
        "message": "z_j",
        "aggregate": "sum",
        "update": "bias(m)",
    }


def gatv2(n, x="x"):
    return {
        "neighbors": "edges + self",
        "let": {"z": f"linear({x}, {n})"},
        "attention": f"linear(leaky_relu(linear({x}_i, {n}) + z_j, 0.2), 8, groups=8, bias=false)",
        "message": "z_j",
        "aggregate": "sum",
        "update": "bias(m)",
    }


def transformer(n, x="x"):
    return {
        "attention": f"dot(linear({x}_i, {n}), linear({x}_j, {n}), heads=8) / sqrt({n // 8})",
        "message": f"linear({x}_j, {n})",
        "aggregate": "sum",
        "update": f"m + linear({x}, {n})",
    }


def mlp_message(n, x="x"):
    return {"message": f"mlp(concat({x}_i, {x}_j), {n}, {n})", "aggregate": "sum"}


def gin(n, x="x"):
    return {"message": f"{x}_j", "aggregate": "sum", "update": f"mlp({x} + m, {n}, {n})"}


def egnn_spec(n):
    layer = {
        "let": {
            "r": "pos_i - pos_j",
            "k": f"silu(mlp(concat(x_i, x_j, dot(r, r)), {n}, {n}, act=silu))",
        },
        "message": "k",
        "aggregate": "sum",
        "update": {
            "pos": f"pos + mean(r * mlp(k, {n}, 1, act=silu))",
            "h": f"x + mlp(concat(x, m), {n}, {n}, act=silu)",
        },
    }
    return {
        "domain": "graph",
        "symmetry": ["permutation", "E(3)"],
        "inputs": {"x": f"scalar({n})", "pos": "position"},
        "layers": [layer],
        "outputs": {"h": f"scalar({n})", "pos": "position"},
    }


def two_layers(inputs, hidden, outputs, act=nn.ReLU):
    return nn.Sequential(nn.Linear(inputs, hidden), act(), nn.Linear(hidden, outputs))


class MLPMessage(gnn.MessagePassing):
    def __init__(self, inputs, n):
        super().__init__(aggr="sum")
        self.net = two_layers(2 * inputs, n, n)

    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def message(self, x_i, x_j):
        return self.net(torch.cat([x_i, x_j], -1))


class EGNN(gnn.MessagePassing):
    def __init__(self, n):
        super().__init__(aggr="sum")
        self.edge = nn.Sequential(two_layers(2 * n + 1, n, n, nn.SiLU), nn.SiLU())
        self.pull = two_layers(n, n, 1, nn.SiLU)
        self.node = two_layers(2 * n, n, n, nn.SiLU)

    def forward(self, x, pos, edge_index):
        total = self.propagate(edge_index, x=x, pos=pos)
        m, shift, count = total[:, :-4], total[:, -4:-1], total[:, -1:]
        return x + self.node(torch.cat([x, m], -1)), pos + shift / count.clamp(min=1)

    def message(self, x_i, x_j, pos_i, pos_j):
        r = pos_i - pos_j
        squared = (r * r).sum(-1, keepdim=True)
        k = self.edge(torch.cat([x_i, x_j, squared], -1))
        return torch.cat([k, r * self.pull(k), torch.ones_like(squared)], -1)


class Stack(nn.Module):
    """Convolutions with ReLU between them, then, for whole graphs, a sum and a linear layer."""

    def __init__(self, convolutions, readout=None):
        super().__init__()
        self.convolutions, self.readout = nn.ModuleList(convolutions), readout

    def forward(self, x, edge_index, batch=None, num_samples=None):
        for number, convolution in enumerate(self.convolutions):
            x = convolution(x.relu() if number else x, edge_index)
        if self.readout is None:
            return x
        return self.readout(gnn.global_add_pool(x, batch, num_samples))


def stack_spec(layers, features, classes, pooled=False):
    """The spec of a `Stack`. Each of `layers` takes the name of its input."""
    listed = [layers[0]("x")]
    for layer in layers[1:]:
        listed += [{"update": "relu(h)"}, layer("h")]
    listed += [{"pool": "sum"}, {"update": f"linear(h, {classes})"}] * pooled
    return graph_spec(listed, features, classes, "sample" if pooled else "node")
