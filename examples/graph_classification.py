"""Graph classification: GIN on MUTAG's molecules and PROTEINS, by 10-fold cross-validation."""

import argparse
import copy
import statistics
from pathlib import Path

import torch
import torch.nn.functional as F
from common import SPECS, positive
from graph_data import load_tu
from rich.progress import track
from sklearn.model_selection import StratifiedKFold, train_test_split
from torch_geometric.data import Batch, Data

import blueprint

SETS = ("MUTAG", "PROTEINS")
BATCHES = 6  # in an epoch


@torch.no_grad()
def evaluate(model: torch.nn.Module, graphs: Batch) -> tuple[float, float]:
    """The loss and the accuracy."""
    logits = model.eval()(graphs)
    accuracy = (logits.argmax(1) == graphs.y).float().mean()
    return F.cross_entropy(logits, graphs.y).item(), accuracy.item()


def train(model: torch.nn.Module, graphs: list[Data], validation: Batch, epochs: int) -> None:
    """Leaves the model as it was at the epoch with the least validation loss."""
    optimiser = torch.optim.Adam(model.parameters(), 0.005)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs)
    least, weights = evaluate(model, validation)[0], copy.deepcopy(model.state_dict())
    for _ in range(epochs):
        for chosen in torch.randperm(len(graphs)).chunk(BATCHES):
            batch = Batch.from_data_list([graphs[n] for n in chosen.tolist()])
            optimiser.zero_grad()
            F.cross_entropy(model.train()(batch), batch.y).backward()
            optimiser.step()
        schedule.step()
        if (loss := evaluate(model, validation)[0]) < least:
            least, weights = loss, copy.deepcopy(model.state_dict())
    model.load_state_dict(weights)


def cross_validate(
    graphs: list[Data], title: str, folds: int, epochs: int, seed: int
) -> list[tuple[float, float]]:
    """Each fold's validation and test accuracy. A tenth of its training graphs validate."""
    labels = torch.cat([graph.y for graph in graphs]).numpy()
    params = {"features": graphs[0].num_features, "classes": int(labels.max()) + 1}
    splits = StratifiedKFold(folds, shuffle=True, random_state=seed).split(labels, labels)
    scores = []
    torch.manual_seed(seed)
    for rest, test in track(splits, title, total=folds, transient=True):
        fit, held = train_test_split(rest, test_size=0.1, stratify=labels[rest], random_state=seed)
        held_out = [Batch.from_data_list([graphs[n] for n in part]) for part in (held, test)]
        model = blueprint.build(SPECS / "gin.yaml", params)
        train(model, [graphs[n] for n in fit], held_out[0], epochs)
        scores.append((evaluate(model, held_out[0])[1], evaluate(model, held_out[1])[1]))
    return scores


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, required=True, help="the folder that holds MUTAG/raw and PROTEINS/raw"
    )
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--folds", type=int, choices=range(2, 11), default=10, metavar="2..10")
    parser.add_argument("--epochs", type=positive, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)

    for name, graphs in {name: load_tu(options.data, name) for name in options.sets}.items():
        scores = cross_validate(graphs, name, options.folds, options.epochs, options.seed)
        validation, test = zip(*scores, strict=True)
        print(
            f"{name}: test accuracy {statistics.mean(test):.1%} ± {statistics.pstdev(test):.1%}"
            f" over {options.folds} folds (validation {statistics.mean(validation):.1%})"
        )


if __name__ == "__main__":
    main()
