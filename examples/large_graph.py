"""GraphSAGE on a generated graph too large for one pass, scored on nodes that it never saw.

Nodes belong to communities. A node's own features say little about which, and its neighbours'
say more. A tenth of the nodes, and their edges, arrive only after training.
"""

import argparse
import resource
import sys
import time

import torch
import torch.nn.functional as F
from common import SPECS
from rich.progress import track
from torch import Tensor

import blueprint

SPEC = SPECS / "graphsage.yaml"
PARAMS = {"features": 64, "hidden": 64, "classes": 16, "dropout": 0.1}
SIGNAL = 0.15  # of a community's mean features, beside noise of 1
WITHIN = 0.6  # the share of edges that are drawn within a community


def generate(nodes: int, edges: int) -> tuple[Tensor, Tensor, Tensor]:
    """Features, edges and labels. Node n is in community n % classes, and low numbers are hubs."""
    classes = PARAMS["classes"]
    labels = torch.arange(nodes) % classes
    means = SIGNAL * torch.randn(classes, PARAMS["features"])
    x = torch.randn(nodes, PARAMS["features"]).add_(means[labels])
    edge_index = torch.empty(2, edges, dtype=torch.long)
    for sender, receiver in edge_index.split(2**22, 1):
        receiver.copy_((torch.rand(len(receiver), dtype=torch.float64) ** 2 * nodes).long())
        is_within = torch.rand(len(sender)) < WITHIN
        community = torch.where(is_within, receiver % classes, torch.randint_like(sender, classes))
        sender.copy_(torch.randint_like(sender, nodes // classes) * classes + community)
    return x, edge_index, labels


def train(
    model: torch.nn.Module, loader: blueprint.NeighborLoader, labels: Tensor, epochs: int
) -> None:
    optimiser = torch.optim.Adam(model.train().parameters(), 0.01)
    for epoch in range(epochs):
        for batch in track(loader, f"Epoch {epoch + 1}", transient=True):
            optimiser.zero_grad()
            F.cross_entropy(model(**batch.inputs)[batch.rows], labels[batch.seeds]).backward()
            optimiser.step()


@torch.no_grad()
def accuracy(model: torch.nn.Module, loader: blueprint.NeighborLoader, labels: Tensor) -> float:
    right = 0
    for batch in track(loader, "Scoring", transient=True):
        logits = model.eval()(**batch.inputs)[batch.rows]
        right += int((logits.argmax(1) == labels[batch.seeds]).sum())
    return right / len(loader.seeds)


def nearest_mean_accuracy(x: Tensor, labels: Tensor, fit: Tensor, scored: Tensor) -> float:
    """What features give without the graph. For these Gaussians, no rule does better."""
    means = torch.stack([x[fit[labels[fit] == c]].mean(0) for c in labels[fit].unique()])
    guesses = labels[fit].unique()[torch.cdist(x[scored], means).argmin(1)]
    return (guesses == labels[scored]).float().mean().item()


def peak_gigabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=2_000_000)
    parser.add_argument("--edges", type=int, default=40_000_000)
    parser.add_argument("--fanout", type=int, nargs="+", default=[10, 10])
    parser.add_argument("--epochs", type=int, default=1)
    options = parser.parse_args(arguments)
    if options.nodes < 1000 or options.edges < 0:
        parser.error("the graph needs 1,000 nodes or more, and 0 edges or more")

    torch.manual_seed(0)
    x, edge_index, labels = generate(options.nodes, options.edges)
    order = torch.randperm(options.nodes)
    late, labelled = order[: len(order) // 10], order[-(len(order) // 10) :]
    is_early = torch.ones(options.nodes, dtype=torch.bool).index_fill(0, late, False)
    early = {"x": x, "edge_index": edge_index[:, is_early[edge_index].all(0)]}
    print(f"{options.nodes:,} nodes and {options.edges:,} edges", end="; ")
    print(f"training sees {early['edge_index'].shape[1]:,} edges and {len(labelled):,} labels")

    model = blueprint.build(SPEC, PARAMS)
    loader = blueprint.NeighborLoader(
        SPEC, early, labelled, params=PARAMS, fanout=options.fanout, batch_size=512, shuffle=True
    )
    start = time.process_time()
    train(model, loader, labels, options.epochs)
    seconds = time.process_time() - start
    print(f"Trained on {options.epochs * len(loader):,} batches in {seconds:.0f} s of CPU time")

    # With no fan-out, each score is the one that a pass over the whole graph would give.
    scored, whole = late[:20_000], {"x": x, "edge_index": edge_index}
    loader = blueprint.NeighborLoader(SPEC, whole, scored, params=PARAMS, batch_size=256)
    print(f"Accuracy on {len(scored):,} unseen nodes: {accuracy(model, loader, labels):.1%}")
    print(f"From their own features: {nearest_mean_accuracy(x, labels, labelled, scored):.1%}")
    print(f"Peak memory: {peak_gigabytes():.1f} GB")


if __name__ == "__main__":
    main()
