import re
from importlib import import_module

import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.nn import LightGCN
from torch_geometric.utils import stochastic_blockmodel_graph

import blueprint
from tests.support import BACKENDS, SPECS, built


def citations():
    """Five topics, each with its own words, whose papers cite each other."""
    torch.manual_seed(7)
    is_on_topic = torch.arange(100) % 5 == torch.arange(100)[:, None] // 20
    x = (torch.rand(100, 100) < 0.01 + 0.5 * is_on_topic).float()
    return Data(x, stochastic_blockmodel_graph([20] * 5, 0.2 * torch.eye(5)))


def test_both_models_beat_popularity_on_made_up_papers(monkeypatch, capsys):
    example = import_module("papers_and_words")
    monkeypatch.setattr(example, "load_cora", lambda folder: citations())
    example.main(["--data", ".", "--seeds", "1", "--epochs", "30"])
    popularity, *models = map(float, re.findall(r"recall@20 ([\d.]+)", capsys.readouterr().out))
    assert len(models) == 2
    assert min(models) > 0.7 > 0.4 > popularity


@pytest.mark.parametrize("name", ["popularity", "lightgcn", "citations"])
def test_no_held_out_link_changes_a_score(name):
    example, data = import_module("papers_and_words"), citations()
    split = example.split_links(data.x > 0)
    assert torch.equal(split.train.float() + split.validation + split.test, data.x)
    scores = []
    for held_out in ((split.validation, split.test), (~split.train, ~split.train)):
        torch.manual_seed(0)
        changed = example.Split(split.train, *held_out)
        scores.append(example.scores_of(name, changed, data.edge_index, epochs=3))
    assert torch.equal(*scores)


def test_recall_passes_over_known_words():
    words = torch.arange(40)[None]
    known, hidden = words < 5, (words == 24) | (words == 25)
    assert import_module("papers_and_words").recall(-words.float(), known, hidden) == 0.5


def ratings(users, items):
    torch.manual_seed(0)
    likes, pairs = (torch.stack([torch.randint(n, (40,)) for n in (users, items)]) for _ in "ab")
    ids = {"user_id": torch.arange(users), "item_id": torch.arange(items)}
    return ids | {"likes": likes, "pairs": pairs}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("depth", [1, 3])
def test_lightgcn_is_pygs(backend, depth):
    params = {"users": 20, "items": 30, "width": 8, "depth": depth}
    model, graph = built(SPECS / "lightgcn.yaml", backend, params=params), ratings(20, 30)
    theirs = LightGCN(50, 8, depth, alpha=torch.full((depth + 1,), 1 / (depth + 1))).double()
    tables = [model.user_embedding.weight, model.item_embedding.weight]
    theirs.embedding.weight.data = torch.cat(tables).detach()
    likes, pairs = (graph[name] + torch.tensor([[0], [20]]) for name in ("likes", "pairs"))
    edge_index = torch.cat([likes, likes.flip(0)], 1)
    out = model(**graph)
    torch.testing.assert_close(out.score, theirs(edge_index, pairs))
    torch.testing.assert_close(torch.cat([out.u, out.v]), theirs.get_embedding(edge_index))


def test_lightgcn_scores_the_same_in_mini_batches():
    path, graph = SPECS / "lightgcn.yaml", ratings(20, 30)
    model = built(path)
    loader = blueprint.NeighborLoader(path, graph, "pairs", batch_size=4)
    scores = torch.cat([model(**batch.inputs).score[batch.rows] for batch in loader])
    torch.testing.assert_close(scores, model(**graph).score)
