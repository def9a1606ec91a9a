"""Training speed with several node sets or many relations, against PyTorch Geometric and torch.nn.

Run as `python -m benchmarks.node_sets`.
"""

import itertools
from functools import partial

import torch
from torch import nn
from torch_geometric import nn as pyg
from torch_geometric.utils import to_torch_csr_tensor

import blueprint
from benchmarks.contest import SPECS, Peer, step_on, training
from benchmarks.measure import is_chosen, measure, print_table, usual_options, working

KINDS = {"a": 20_000, "b": 10_000, "c": 5_000, "d": 2_000}
RELATIONS = {f"{s}{t}": (s, f"{s}{t}", t) for s, t in itertools.product(KINDS, repeat=2)}
WIDTH, HEADS = 64, 4


class HeteroSage(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(
            pyg.HeteroConv({x: pyg.SAGEConv(WIDTH, WIDTH) for x in RELATIONS.values()})
            for _ in range(2)
        )

    def forward(self, *arguments):
        h = dict(zip(KINDS, arguments, strict=False))
        edges = dict(zip(RELATIONS.values(), arguments[len(KINDS) :], strict=True))
        for layer in self.layers:
            h = {kind: x.relu() for kind, x in layer(h, edges).items()}
        return tuple(h[kind] for kind in KINDS)


def hetero_sage_spec():
    def received(t):
        return " + ".join(f"sage(x{s}, {WIDTH}, {s}{t}, to=x{t})" for s in KINDS)

    spec = {
        "name": "Sage",
        "domain": "graph",
        "symmetry": "permutation",
        "use": "graph",
        "nodes": dict.fromkeys(KINDS, "graph"),
        "inputs": {f"x{kind}": f"scalar({WIDTH}) per {kind}" for kind in KINDS}
        | {name: f"edges({s}, {t})" for s, name, t in RELATIONS.values()},
        "layers": [
            {
                "repeat": 2,
                "let": {f"sum_{kind}": received(kind) for kind in KINDS},
                "update": {f"x{kind}": f"relu(sum_{kind})" for kind in KINDS},
            }
        ],
        "outputs": {f"x{kind}": f"scalar({WIDTH}) per {kind}" for kind in KINDS},
    }
    return spec


def hetero_sage(edges=50_000):
    arguments = [torch.randn(count, WIDTH) for count in KINDS.values()]
    matrices = []
    for s, _, t in RELATIONS.values():
        arguments.append(torch.stack([torch.randint(KINDS[x], (edges,)) for x in (s, t)]))
        matrices.append(to_torch_csr_tensor(arguments[-1].flip(0), size=(KINDS[t], KINDS[s])))
    peers = {
        "PyG": Peer(HeteroSage()),
        "PyG compiled": Peer(torch.compile(HeteroSage())),
        "PyG sparse": Peer(HeteroSage(), lambda *given: (*given[: len(KINDS)], *matrices)),
    }
    return hetero_sage_spec(), {}, peers, arguments


class Rgcn(nn.Module):
    def __init__(self, relations):
        super().__init__()
        self.first, self.second = (pyg.RGCNConv(WIDTH, WIDTH, relations) for _ in range(2))

    def forward(self, x, edge_index, edge_type):
        return self.second(self.first(x, edge_index, edge_type).relu(), edge_index, edge_type)


def rgcn(nodes=20_000, edges=200_000, relations=100):
    params = {"features": WIDTH, "hidden": WIDTH, "classes": WIDTH, "relations": relations}
    x, edge_index = torch.randn(nodes, WIDTH), torch.randint(nodes, (2, edges))
    arguments = x, edge_index, torch.randint(relations, (edges,))
    return SPECS / "typed_rgcn.yaml", params, {"PyG": Peer(Rgcn(relations))}, arguments


class AttentionBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)
        self.net = nn.Linear(WIDTH, WIDTH)
        self.first, self.second = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)

    def forward(self, queries, source):
        queries = queries.expand(len(source), -1, -1)
        h = self.first(queries + self.attention(queries, source, source, need_weights=False)[0])
        return self.second(h + self.net(h).relu())


class SetTransformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode, self.decode = nn.Linear(3, WIDTH), nn.Linear(WIDTH, 10)
        self.points = nn.Parameter(torch.randn(2, 16, WIDTH))
        self.seed = nn.Parameter(torch.randn(1, WIDTH))
        self.gather, self.scatter = (
            nn.ModuleList(AttentionBlock() for _ in range(2)) for _ in range(2)
        )
        self.readout = AttentionBlock()

    def forward(self, x):
        h = self.encode(x)
        for points, gather, scatter in zip(self.points, self.gather, self.scatter, strict=True):
            h = scatter(h, gather(points, h))
        return self.decode(self.readout(self.seed, h)[:, 0])


def induced_attention():
    params, peers = {"width": WIDTH, "heads": HEADS}, {"torch.nn": Peer(SetTransformer())}
    return SPECS / "set_transformer.yaml", params, peers, (torch.randn(32, 1_000, 3),)


WORKLOADS = {
    "GraphSAGE, 4 node sets and 16 relations": hetero_sage,
    "R-GCN, 100 relations": rgcn,
    "Set Transformer": induced_attention,
}


def main():
    options = usual_options(__doc__, 10)
    rows = []
    for title, workload in WORKLOADS.items():
        if not is_chosen(title, options):
            continue
        spec, params, peers, arguments = workload()
        trained = partial(step_on, options.device, training, calls=[arguments])
        makers = {name: partial(trained, x.model, adapted=x.adapted) for name, x in peers.items()}
        own = trained(blueprint.build(spec, params, backend=options.backend))
        steps = working(makers, title, options) | {"": own}
        results = measure(steps, options.seconds, options.device)
        ours = results.pop("")
        for name, theirs in results.items():
            cells = [f"{1e3 * x.seconds:.0f} ms, {x.megabytes:.0f} MB" for x in (theirs, ours)]
            rows.append([title, name, *cells, f"{theirs.seconds / ours.seconds:.2f}x"])
    print_table(["model", "peer", "the peer's step", "Blueprint's", "speed"], rows)


if __name__ == "__main__":
    main()
