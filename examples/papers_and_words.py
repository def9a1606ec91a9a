"""Link prediction between two node sets: which words of Cora's papers have been hidden?"""

import argparse
import statistics
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from common import SPECS, positive
from graph_data import load_cora
from rich.progress import track
from torch import Tensor

import blueprint

MODELS = ("popularity", "lightgcn", "citations")
TOP = 20
EPOCHS_PER_CHECK = 10

# Papers have no embedding of their own here: they hear from their words, and from their citations.
WITH_CITATIONS = """
domain: graph
symmetry: permutation
params: {words: 1433, width: 64}
nodes: {paper: graph, word: graph}
inputs:
  word_id: category(words) per word
  has: edges(paper, word)
  cites: edges(paper, paper)
layers:
  - update:
      e: embed(word_id, width, init=glorot)
      v: embed(word_id, width, init=glorot)
  - neighbors: reverse(has)
    update:
      own: inv_sqrt(degree) * sum(e_j)
  - neighbors: cites
    update:
      near: mean(own_j)
  - neighbors: cites
    update:
      u: linear(dropout(concat(own, near, mean(near_j)), 0.5), width)
outputs:
  u: scalar(width) per paper
  v: scalar(width) per word
"""


@dataclass(frozen=True)
class Split:
    """Each is a table of papers by words. A model is given `train` alone."""

    train: Tensor
    validation: Tensor
    test: Tensor


def split_links(has_word: Tensor) -> Split:
    """80% of the links for training, 10% for validation and 10% for the test."""
    draw = torch.rand(has_word.shape)
    parts = draw < 0.8, (draw >= 0.8) & (draw < 0.9), draw >= 0.9
    return Split(*(has_word & part for part in parts))


def recall(scores: Tensor, known: Tensor, hidden: Tensor) -> float:
    """The share of hidden links that are among their paper's best words, the known ones aside."""
    best = scores.masked_fill(known, -torch.inf).topk(TOP).indices
    return float(hidden.gather(1, best).sum() / hidden.sum())


class LightGCN(torch.nn.Module):
    def __init__(self, papers: int, words: int) -> None:
        super().__init__()
        params = {"users": papers, "items": words, "depth": 2}
        self.model = blueprint.build(SPECS / "lightgcn.yaml", params)

    def forward(self, known: Tensor) -> Tensor:
        links, (papers, words) = known.nonzero().T, map(torch.arange, known.shape)
        # One product of the embeddings scores all pairs, so none is listed.
        out = self.model(papers, words, likes=links, pairs=links[:, :0])
        return out.u @ out.v.T


class WithCitations(torch.nn.Module):
    def __init__(self, citations: Tensor, words: int) -> None:
        super().__init__()
        self.citations = citations
        self.model = blueprint.build(blueprint.Spec.from_yaml(WITH_CITATIONS), {"words": words})

    def forward(self, known: Tensor) -> Tensor:
        papers, words = known.shape
        links = known.nonzero().T
        out = self.model(torch.arange(words), links, self.citations, paper_num_nodes=papers)
        return out.u @ out.v.T


def loss_of(model: torch.nn.Module, train: Tensor) -> Tensor:
    """Hides some training links from the model, which would otherwise learn to read them off."""
    hidden = train & (torch.rand(train.shape) < 0.3)
    shown = train & ~hidden
    scores = model(shown).masked_fill(shown, -torch.inf)
    return -F.log_softmax(scores, 1)[hidden].mean()


def train(model: torch.nn.Module, split: Split, epochs: int) -> Tensor:
    """The scores at the epoch that is best on the validation links."""
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    best, chosen = -1.0, None
    for epoch in range(1, epochs + 1):
        optimiser.zero_grad()
        loss_of(model.train(), split.train).backward()
        optimiser.step()
        if epoch % EPOCHS_PER_CHECK == 0 or epoch == epochs:
            with torch.no_grad():
                scores = model.eval()(split.train)
            if (found := recall(scores, split.train, split.validation)) > best:
                best, chosen = found, scores
    return chosen


def scores_of(name: str, split: Split, citations: Tensor, epochs: int) -> Tensor:
    papers, words = split.train.shape
    if name == "popularity":
        return split.train.float().sum(0).expand(papers, words)
    model = LightGCN(papers, words) if name == "lightgcn" else WithCitations(citations, words)
    return train(model, split, epochs)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds Cora/raw")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--seeds", type=positive, default=3, help="each draws its own split")
    parser.add_argument("--epochs", type=positive, default=200)
    options = parser.parse_args(arguments)

    data = load_cora(options.data)
    for name in options.models:
        validation, test = [], []
        for seed in track(range(options.seeds), name, transient=True):
            torch.manual_seed(seed)
            split = split_links(data.x > 0)
            scores = scores_of(name, split, data.edge_index, options.epochs)
            validation.append(recall(scores, split.train, split.validation))
            test.append(recall(scores, split.train | split.validation, split.test))
        print(
            f"{name}: test recall@{TOP} {statistics.mean(test):.3f} ± {statistics.pstdev(test):.3f}"
            f" over {options.seeds} splits (validation {statistics.mean(validation):.3f})"
        )


if __name__ == "__main__":
    main()
