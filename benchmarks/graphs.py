"""A training step on graphs, against each mode of PyTorch Geometric.

python -m benchmarks.graphs [--cora DIR] [--tu DIR] [--only ROW ...] [--modes MODE ...]
"""

import argparse
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import torch
from torch_geometric.utils import to_torch_csr_tensor

import blueprint
from benchmarks.measure import measure, print_table
from benchmarks.workloads import cora_workloads, protein_workloads, standard_workloads
from blueprint.compiler import compile_program
from blueprint.ir import ops

PEER_MODES = ("eager", "compiled", "sparse")
MODES = ("native", "torch", "floor", *PEER_MODES)


def training(model, batches, prepare=dict):
    """One forward and backward pass for each batch."""
    leaves = [*model.parameters(), *(x for batch in batches for x in batch.values())]
    seeds = {}

    def step():
        for batch in batches:
            for leaf in leaves:
                if isinstance(leaf, torch.Tensor):
                    leaf.grad = None
            outputs = model(**prepare(batch))
            outputs = outputs if isinstance(outputs, tuple) else (outputs,)
            for x in outputs:
                if x.shape not in seeds:
                    seeds[x.shape] = torch.randn(x.shape)
            torch.autograd.backward(outputs, [seeds[x.shape] for x in outputs])

    return step


def with_sparse_input(batch):
    adjacency = to_torch_csr_tensor(batch["edge_index"].flip(0), size=len(batch["x"]))
    return {**batch, "edge_index": adjacency}


def dense_products(workload, batches):
    """Only the matrix products that the rewritten model needs, forward and backward."""
    program = compile_program(blueprint.check(workload.spec), "torch").program
    products = []
    for batch in batches:
        rows = {"node": len(batch["x"]), "edge": batch["edge_index"].shape[1]}
        for value in program.values:
            if value.op == ops.Linear(value.width) and value.place in rows:
                x, count = value.args[0], rows[value.place]
                is_data = x.op.name == "input" and not batch["x"].requires_grad
                # In blocks, so that a product on the edges isn't charged for its memory.
                block = count if value.place == "node" else 4096
                matrices = torch.randn(block, x.width), torch.randn(value.width, x.width)
                products += [(*matrices, torch.randn(block, value.width), is_data)] * (
                    count // block
                )

    def step():
        for x, weight, grad, is_data in products:
            torch.mm(x, weight.T)
            torch.mm(grad.T, x)
            if not is_data:
                torch.mm(grad, weight)

    return step


def contender(mode, workload, batches):
    if mode in ("native", "torch"):
        return training(blueprint.build(workload.spec, backend=mode), batches)
    if mode == "floor":
        return dense_products(workload, batches)
    if mode == "compiled":
        torch.compiler.reset()
        return training(torch.compile(workload.peer(), dynamic=len(batches) > 1), batches)
    if mode == "sparse" and len(batches) > 1:
        return training(workload.peer(), batches, with_sparse_input)
    if mode == "sparse":
        batches = [with_sparse_input(batches[0])]
    return training(workload.peer(), batches)


def run(workload, modes):
    torch.manual_seed(0)
    batches = workload.batches()
    print(f"Timing {workload.title}", file=sys.stderr)
    results = measure({mode: contender(mode, workload, batches) for mode in modes})
    return {mode: replace(x, seconds=x.seconds / len(batches)) for mode, x in results.items()}


def fastest_peer(results):
    peers = [results[mode] for mode in PEER_MODES if mode in results]
    return min(peers, key=lambda found: found.seconds, default=None)


def table_row(workload, results):
    def milliseconds(mode):
        if mode not in results:
            return ""
        value = results[mode].seconds * 1000
        return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"

    peer, ours, plain = fastest_peer(results), results.get("native"), results.get("torch")
    speed = memory = plain_speed = ""
    if peer and ours:
        speed = f"**{peer.seconds / ours.seconds:.1f}x** ({workload.target}x)"
        if workload.memory_target:
            share = f"1/{peer.megabytes / max(ours.megabytes, 1):.0f} (1/{workload.memory_target})"
            memory = f"{ours.megabytes:,.0f} MB, {share}"
            if "eager" in results:
                memory += f"; 1/{results['eager'].megabytes / max(ours.megabytes, 1):.0f} of eager"
    if plain and "eager" in results:
        plain_speed = f"{results['eager'].seconds / plain.seconds:.1f}x"
    times = map(milliseconds, (*PEER_MODES, "native", "floor"))
    return [workload.title, *times, speed, memory, plain_speed]


def draw(measured, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.2 + 0.5 * len(measured)), layout="constrained")
    axes = figure.subplots()
    for shift, mode, label in ((-0.2, "native", "native"), (0.2, "torch", "torch")):
        shown = [
            (row + shift, fastest_peer(results).seconds / results[mode].seconds)
            for row, (_, results) in enumerate(measured)
            if mode in results and fastest_peer(results)
        ]
        if shown:
            bars = axes.barh(*zip(*shown, strict=True), height=0.4, label=f"{label} back end")
            axes.bar_label(bars, fmt="%.1fx", padding=3)
    axes.set_yticks(range(len(measured)), [workload.title for workload, _ in measured])
    axes.axvline(1, color="black", linewidth=0.8)
    axes.margins(x=0.1)
    axes.invert_yaxis()
    axes.set_xlabel("speed of a training step, relative to PyTorch Geometric's fastest mode")
    axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cora", help="the root folder for PyG's Planetoid loader")
    parser.add_argument("--tu", help="the root folder for PyG's TUDataset loader")
    parser.add_argument("--only", nargs="+", metavar="ROW")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--out", type=Path, default=Path("results/graphs.png"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    workloads = standard_workloads()
    workloads |= cora_workloads(options.cora) if options.cora else {}
    workloads |= protein_workloads(options.tu) if options.tu else {}
    if unknown := set(options.only or ()) - workloads.keys():
        parser.error(f"no row {', '.join(unknown)}: the rows are {', '.join(workloads)}")
    chosen = [workloads[key] for key in options.only or workloads]
    measured = [(workload, run(workload, options.modes)) for workload in chosen]
    header = ["ms a step", "PyG eager", "PyG compiled", "PyG sparse", "`native`", "dense floor"]
    header += ["speed (target)", "peak memory (target)", "`torch` against eager"]
    print_table(header, [table_row(*row) for row in measured])
    draw(measured, options.out)


if __name__ == "__main__":
    main()
