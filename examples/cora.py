"""Node classification: GCN and GAT name the topic of each paper in Cora, from 140 labels."""

import argparse
import statistics
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from common import SPECS, positive
from graph_data import load_cora
from rich.progress import track
from torch_geometric.data import Data

import blueprint


@dataclass(frozen=True)
class Recipe:
    dropout: float
    learning_rate: float
    epochs: int


RECIPES = {"gcn": Recipe(0.5, 0.01, 200), "gat": Recipe(0.6, 0.005, 300)}


def train(model: torch.nn.Module, data: Data, recipe: Recipe, epochs: int) -> tuple[float, float]:
    """The validation and test accuracies, at the epoch with the best validation accuracy."""
    optimiser = torch.optim.Adam(model.parameters(), recipe.learning_rate, weight_decay=5e-4)
    # Only 1% of the words occur in a paper, and dropout leaves a 0 as it is.
    present = data.x.nonzero(as_tuple=True)
    words, thinned = data.x[present], torch.zeros_like(data.x)
    best = (0.0, 0.0)
    for _ in range(epochs):
        thinned[present] = F.dropout(words, recipe.dropout)
        logits = model.train()(thinned, data.edge_index)
        optimiser.zero_grad()
        F.cross_entropy(logits[data.train_mask], data.y[data.train_mask]).backward()
        optimiser.step()
        with torch.no_grad():
            is_right = (model.eval()(data).argmax(1) == data.y).float()
        validation = is_right[data.val_mask].mean().item()
        if validation > best[0]:
            best = (validation, is_right[data.test_mask].mean().item())
    return best


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds Cora/raw")
    parser.add_argument("--models", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--seeds", type=positive, default=10)
    parser.add_argument("--epochs", type=positive, help="default: 200 for GCN, 300 for GAT")
    parser.add_argument("--backend", choices=("auto", "native", "torch"), default="auto")
    options = parser.parse_args(arguments)

    data = load_cora(options.data)
    data.x = F.normalize(data.x, p=1)
    sizes = {"features": data.num_features, "classes": int(data.y.max()) + 1}
    for name in options.models:
        recipe, scores = RECIPES[name], []
        params = {**sizes, "dropout": recipe.dropout}
        for seed in track(range(options.seeds), name.upper(), transient=True):
            torch.manual_seed(seed)
            model = blueprint.build(SPECS / f"{name}.yaml", params, backend=options.backend)
            scores.append(train(model, data, recipe, options.epochs or recipe.epochs))
        validation, test = zip(*scores, strict=True)
        print(
            f"{name.upper()}: test accuracy {statistics.mean(test):.1%}"
            f" ± {statistics.pstdev(test):.1%} over {options.seeds} seeds"
            f" (validation {statistics.mean(validation):.1%})"
        )


if __name__ == "__main__":
    main()
