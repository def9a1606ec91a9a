import re
from importlib import import_module

import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import stochastic_blockmodel_graph


def citations():
    """Two topics, each with its own words, whose papers cite each other."""
    y, place = torch.arange(80) // 40, torch.arange(80) % 4
    x = (torch.rand(80, 20) < 0.1 + 0.5 * (torch.arange(20) % 2 == y[:, None])).float()
    edge_index = stochastic_blockmodel_graph([40, 40], [[0.3, 0.0], [0.0, 0.3]])
    return Data(x, edge_index, y=y, train_mask=place == 0, val_mask=place == 1, test_mask=place > 1)


def figures(pattern, capsys):
    return [float(x) for x in re.findall(pattern + r" ([\d.]+)", capsys.readouterr().out)]


@pytest.mark.parametrize(
    ("name", "figure", "least"),
    [("cora", "test accuracy", 90), ("link_prediction", "test AUC", 0.6)],
)
def test_both_models_learn_on_made_up_citations(name, figure, least, monkeypatch, capsys):
    monkeypatch.setattr(import_module(name), "load_cora", lambda folder: citations())
    import_module(name).main(["--data", ".", "--seeds", "1", "--epochs", "30"])
    first, second = figures(figure, capsys)
    assert min(first, second) > least


def test_the_encoder_sees_no_held_out_link_in_either_direction():
    split = import_module("link_prediction").split_links(citations())
    held_out = torch.cat([split.validation[0], split.test[0]], 1).T.tolist()
    seen = torch.cat([split.edge_index, split.links], 1).T.tolist()
    assert held_out
    assert not any([a, b] in seen or [b, a] in seen for a, b in held_out)


def test_graph_classification_leaves_its_folder_alone(tmp_path, capsys):
    raw = tmp_path / "MUTAG" / "raw"
    raw.mkdir(parents=True)
    nodes = range(80)
    tables = {
        "A": [f"{n + 1}, {(n ^ 1) + 1}" for n in nodes],
        "graph_indicator": [n // 2 + 1 for n in nodes],
        "graph_labels": [n % 2 for n in range(40)],
        "node_labels": [n // 2 % 2 for n in nodes],
    }
    for name, rows in tables.items():
        (raw / f"MUTAG_{name}.txt").write_text("".join(f"{row}\n" for row in rows))
    before = sorted(tmp_path.rglob("*"))
    options = ["--data", str(tmp_path), "--sets", "MUTAG", "--folds", "2", "--epochs", "25"]
    import_module("graph_classification").main(options)
    assert figures("test accuracy", capsys) == [100]
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("name", ["cora", "link_prediction", "graph_classification"])
def test_a_missing_file_is_named(name, tmp_path):
    with pytest.raises(SystemExit, match=r"raw.(ind\.cora\.x|MUTAG_A\.txt) is missing"):
        import_module(name).main(["--data", str(tmp_path)])


def test_large_graph_scores_unseen_nodes(capsys):
    import_module("large_graph").main(["--nodes", "2000", "--edges", "20000", "--epochs", "15"])
    assert figures("unseen nodes:", capsys)[0] > 2 * 100 / 16
