"""Link prediction: GAE and VGAE score citations in Cora that their encoder has never seen."""

import argparse
import statistics
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from common import SPECS, positive
from graph_data import load_cora
from rich.progress import track
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import Tensor
from torch_geometric import seed_everything
from torch_geometric.data import Data
from torch_geometric.transforms import RandomLinkSplit

import blueprint

MODELS = ("gae", "vgae")


@dataclass(frozen=True)
class Split:
    """The encoder sees `edge_index` alone. Held-out links come with as many non-links."""

    edge_index: Tensor
    links: Tensor  # the training links, in one direction
    validation: tuple[Tensor, Tensor]  # pairs and labels
    test: tuple[Tensor, Tensor]


def split_links(data: Data) -> Split:
    """85% of the links for training, 5% for validation and 10% for the test, both ways alike."""
    splitter = RandomLinkSplit(0.05, 0.1, is_undirected=True, add_negative_train_samples=False)
    train, *held_out = splitter(data)
    validation, test = ((part.edge_label_index, part.edge_label) for part in held_out)
    return Split(train.edge_index, train.edge_label_index, validation, test)


def loss_of(model: torch.nn.Module, x: Tensor, split: Split) -> Tensor:
    # Random pairs stand for non-links. Leaving out the held-out links would give them away.
    pairs = torch.cat([split.links, torch.randint_like(split.links, len(x))], 1)
    labels = (torch.arange(pairs.shape[1]) < split.links.shape[1]).float()
    out = model(x, split.edge_index, pairs)
    loss = 2 * F.binary_cross_entropy(out.p, labels)
    if "log_std" in out._fields:
        divergence = (out.mu**2 + (2 * out.log_std).exp() - 1) / 2 - out.log_std
        loss = loss + divergence.sum(1).mean() / len(x)
    return loss


def train(model: torch.nn.Module, x: Tensor, split: Split, epochs: int) -> tuple[float, ...]:
    """The validation AUC at its best epoch, then the test AUC and average precision there."""
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    pairs = torch.cat([split.validation[0], split.test[0]], 1)
    sizes = [len(split.validation[1]), len(split.test[1])]
    best, chosen = -1.0, None
    for _ in range(epochs):
        optimiser.zero_grad()
        loss_of(model.train(), x, split).backward()
        optimiser.step()
        with torch.no_grad():
            validation, test = model.eval()(x, split.edge_index, pairs).p.split(sizes)
        if (auc := roc_auc_score(split.validation[1], validation)) > best:
            best, chosen = auc, test
    labels = split.test[1]
    return best, roc_auc_score(labels, chosen), average_precision_score(labels, chosen)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds Cora/raw")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--seeds", type=positive, default=10, help="each draws its own split")
    parser.add_argument("--epochs", type=positive, default=200)
    options = parser.parse_args(arguments)

    data = load_cora(options.data)
    x = F.normalize(data.x)
    for name in options.models:
        scores = []
        for seed in track(range(options.seeds), name.upper(), transient=True):
            seed_everything(seed)
            split = split_links(data)
            model = blueprint.build(SPECS / f"{name}.yaml", {"features": data.num_features})
            scores.append(train(model, x, split, options.epochs))
        validation, auc, precision = zip(*scores, strict=True)
        print(
            f"{name.upper()}: test AUC {statistics.mean(auc):.3f} ± {statistics.pstdev(auc):.3f},"
            f" average precision {statistics.mean(precision):.3f} over {options.seeds} splits"
            f" (validation AUC {statistics.mean(validation):.3f})"
        )


if __name__ == "__main__":
    main()
