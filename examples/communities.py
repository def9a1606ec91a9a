"""Trains the GCN spec to find the communities of a generated graph. Needs no download."""

import torch
import torch.nn.functional as F
from common import SPECS
from rich.progress import track

import blueprint

NODES, COMMUNITIES, FEATURES, LABELLED = 2000, 4, 16, 100


def generated_graph():
    """Most edges stay inside a community, and the features are mostly noise."""
    labels = torch.randint(COMMUNITIES, (NODES,))
    pairs = torch.randint(NODES, (2, 24 * NODES))
    is_inside = labels[pairs[0]] == labels[pairs[1]]
    pairs = pairs[:, is_inside | (torch.rand(pairs.shape[1]) < 0.08)]
    x = torch.randn(NODES, FEATURES) + 0.7 * F.one_hot(labels, FEATURES)
    return x, torch.cat([pairs, pairs.flip(0)], 1), labels


def accuracy_after_training(name, arguments, labels):
    model = blueprint.build(SPECS / f"{name}.yaml", {"features": FEATURES, "classes": COMMUNITIES})
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    for _ in track(range(150), f"training {name}"):
        optimizer.zero_grad()
        F.cross_entropy(model(*arguments)[:LABELLED], labels[:LABELLED]).backward()
        optimizer.step()
    predictions = model.eval()(*arguments).argmax(1)
    return (predictions == labels)[LABELLED:].float().mean().item()


def main():
    torch.manual_seed(0)
    x, edge_index, labels = generated_graph()
    with_edges = accuracy_after_training("gcn", (x, edge_index), labels)
    without = accuracy_after_training("mlp", (x,), labels)
    print(
        f"accuracy on {NODES - LABELLED} unlabelled nodes: GCN {with_edges:.1%}, MLP {without:.1%}"
    )


if __name__ == "__main__":
    main()
