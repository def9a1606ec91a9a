"""How time and memory grow with edges and with layers, and what a first call costs.

python -m benchmarks.scaling
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial

import torch

import blueprint
from benchmarks import layers
from benchmarks.contest import training
from benchmarks.measure import measure, print_table, race

NODES, EDGES, WIDTH = 50_000, 1_000_000, 128
LAYERS = {"GCN": layers.gcn, "GAT": layers.gat, "MLP message": layers.mlp_message}

# In a process of its own, so that nothing is loaded yet.
FIRST_CALLS = """
import json, sys, time, torch, blueprint
x, edge_index = torch.randn(2000, 64), torch.randint(2000, (2, 10_000))
start = time.perf_counter()
model = blueprint.build(json.loads(sys.argv[1]))
for _ in range(3):
    print(time.perf_counter() - start)
    start = time.perf_counter()
    model(x, edge_index).sum().backward()
"""


def star():
    senders = torch.randint(NODES, (EDGES,))
    return torch.stack([senders, torch.zeros_like(senders)])


def more_edges():
    graphs = {
        "standard graph": layers.standard_graph(),
        "10 times its edges": layers.standard_graph(edges=10 * EDGES),
        "a hub of a million edges": star(),
    }
    x, rows = torch.randn(NODES, WIDTH, requires_grad=True), []
    for name, layer in LAYERS.items():
        model = blueprint.build(layers.graph_spec([layer(WIDTH)], WIDTH, WIDTH), backend="native")
        steps = {key: training(model, [(x, g)]) for key, g in graphs.items()}
        found = measure(steps).values()
        rows.append([name, *(f"{1000 * x.seconds:,.0f} ms, {x.megabytes:.0f} MB" for x in found)])
    print_table(["a training step", *graphs], rows)


def first_calls():
    rows = []
    for name, layer in LAYERS.items():
        spec = layers.stack_spec([partial(layer, 64), partial(layer, 16)], 64, 16)
        command = [sys.executable, "-c", FIRST_CALLS, json.dumps(spec)]
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"BLUEPRINT_CACHE": cache}
            cold, warm = (subprocess.check_output(command, env=environment).split() for _ in "12")
        rows.append([name, *(f"{float(x):.3f}" for x in (*cold[:2], *warm[1:]))])
    header = ["seconds, two layers", "`build`", "first step", "first, warm cache", "later step"]
    print_table(header, rows)


def more_layers():
    specs = {
        n: layers.graph_spec([{**layers.gat(16, "h"), "repeat": n}], 16, 16) for n in (100, 1000)
    }
    specs = {n: {**spec, "inputs": {"h": "scalar(16)"}} for n, spec in specs.items()}
    stages = {
        "`check`": blueprint.check,
        "`emit`, `torch`": blueprint.emit,
        "`emit`, `native`": partial(blueprint.emit, backend="native"),
    }
    rows = []
    for name, stage in stages.items():
        seconds = race({n: partial(stage, spec) for n, spec in specs.items()}, 0, rounds=1)
        rows.append([name, *(f"{x:.2f}" for x in seconds.values())])
    print_table(["seconds, GAT layers", *(f"{n:,}" for n in specs)], rows)


if __name__ == "__main__":
    for table in (more_edges, first_calls, more_layers):
        table()
        print()
