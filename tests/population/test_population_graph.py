import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.distance import cdist, pdist, squareform
from torch.overrides import TorchFunctionMode

from blueprint.population import graph as graph_module
from blueprint.population import population_graph, select_rows
from tests.population.cohorts import cohort

RULES = {"id": "id", "categorical": ["site", "sex"], "thresholds": {"age": 2}}


def dense(graph):
    weights = np.zeros((len(graph.ids),) * 2)
    np.add.at(weights, tuple(graph.edge_index.numpy()), graph.edge_weight.numpy())
    return weights


def formula(table, features, sigma=None):
    distances = pdist(features, "correlation")
    similarity = np.exp(-(squareform(distances) ** 2) / (2 * (sigma or distances.mean()) ** 2))
    rows = table.to_dict("records")

    def matches(v, w):
        equal = sum(pd.notna(v[name]) and v[name] == w[name] for name in ("site", "sex"))
        return (equal + (abs(v["age"] - w["age"]) < 2)) * (v is not w)

    return similarity * [[matches(v, w) for w in rows] for v in rows]


@pytest.fixture(autouse=True)
def several_blocks(request, monkeypatch):
    if "20000" not in request.node.name:
        monkeypatch.setattr(graph_module, "BLOCK_PAIRS", 60 * 7)


@pytest.mark.parametrize("sigma", [None, 0.5])
def test_weights_follow_the_formula(sigma):
    table, features = cohort()
    graph = population_graph(table, features, sigma=sigma, **RULES)
    np.testing.assert_allclose(dense(graph), formula(table, features, sigma), rtol=1e-5)
    assert (dense(graph) == dense(graph).T).all()
    assert (graph.edge_weight > 0).all()


@pytest.mark.parametrize("written", [np.nan, None, pd.NA, "", " ", -9999, -9999.0, "-9999"])
def test_a_missing_value_matches_nothing(written):
    table, features = cohort()
    names = ["site", "sex", "age"]
    table = table.astype(dict.fromkeys(names, object))
    gaps = table.copy()
    gaps.loc[:9, names], table.loc[:9, names] = written, np.nan
    weights = dense(population_graph(gaps, features, **RULES))
    assert not weights[:10].any()
    np.testing.assert_allclose(weights, formula(table, features), rtol=1e-5)


@pytest.mark.parametrize("k", [1, 4, 100])
def test_thinning_keeps_what_is_strongest_at_either_end(k):
    table, features = cohort()
    full = formula(table, features)
    strong = (-full).argsort(1).argsort(1) < k
    thinned = dense(population_graph(table, features, k=k, **RULES))
    np.testing.assert_allclose(thinned, full * (strong | strong.T), rtol=1e-5)


@pytest.mark.parametrize("k", [None, 1])
def test_repeat_scans_have_edges_of_their_own(k):
    table, features = cohort()
    weights = dense(population_graph(table, features, subject="person", k=k, **RULES))
    repeats = np.equal.outer(*[table["person"].to_numpy()] * 2) & ~np.eye(60, dtype=bool)
    full = formula(table, features)
    assert (full[repeats] == 0).any()
    np.testing.assert_allclose(weights[repeats], full[repeats] + 10, rtol=1e-5)
    plain = dense(population_graph(table, features, k=k, **RULES))
    assert (weights == plain)[~repeats].all()
    off = population_graph(table, features, subject="person", subject_weight=0, k=k, **RULES)
    assert (dense(off) == plain).all()


@pytest.mark.parametrize("spell", [int, float, str, "{:07}".format, " {}.0 ".format])
def test_ids_are_joined_whatever_their_order_and_spelling(spell):
    table, features = cohort()
    features[:] = features.to_numpy()[np.arange(60) % 5]  # many ties at the k-th edge
    expected = population_graph(table, features, k=3, **RULES)
    shuffled = table.sample(frac=1, random_state=1)
    respelled = features.sample(frac=1, random_state=2).rename(index=spell)
    for given in (respelled, respelled.reset_index(), respelled.rename_axis(None)):
        graph = population_graph(shuffled, given, k=3, **RULES)
        assert list(graph.ids) == [str(x) for x in shuffled["id"]]
        assert torch.equal(graph.x, expected.x[shuffled.index.tolist()])
        assert (dense(graph) == dense(expected)[np.ix_(shuffled.index, shuffled.index)]).all()
    assert select_rows(table, map(spell, [107, 103]), id="id")["id"].tolist() == [107, 103]


def test_features_may_be_columns_of_the_table():
    table, features = cohort()
    wide = table.join(features, on="id").astype(str).set_index("id")
    found = population_graph(wide, columns=list(features), **RULES)
    np.testing.assert_allclose(dense(found), formula(table, features), rtol=1e-5)


def test_a_constant_row_is_uncorrelated():
    table, features = cohort()
    features.iloc[0] = 0.1
    weights = dense(
        population_graph(table.assign(sex=1), features, id="id", categorical="sex", sigma=1)
    )
    np.testing.assert_allclose(weights[0, 1:], np.exp(-0.5), rtol=1e-6)


def changed(frame, row, name, value):
    frame = frame.astype({name: object})
    frame.loc[row, name] = value
    return frame


TABLE, FEATURES = cohort(10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"categorical": ["Site"]}, "no column 'Site': did you mean `site`"),
        ({"thresholds": {"height": 1}}, "no column 'height'"),
        ({"thresholds": ["age"]}, "thresholds must map"),
        ({"thresholds": {"age": 0}}, "threshold of 'age' must be a positive"),
        ({"categorical": [], "thresholds": {}}, "no edges"),
        ({"k": 2.5}, "k must be a positive integer"),
        ({"subject_weight": -1}, "subject_weight"),
        ({"table": changed(TABLE, 3, "id", "0104")}, "repeated id in column 'id': '104'"),
        ({"table": changed(TABLE, 3, "id", None)}, "'id' has no value in data row 4"),
        ({"table": changed(TABLE, 3, "person", -9999), "subject": "person"}, "'person' has no"),
        ({"table": changed(TABLE, 3, "age", "90+")}, r"'age' holds '90\+' at id '103'"),
        ({"table": TABLE[1:]}, "features but no row of the table for id '100'"),
        ({"table": TABLE[:0]}, "no rows"),
        ({"features": FEATURES[1:]}, "no features for id '100'"),
        ({"features": FEATURES.iloc[[*range(10), 2]]}, "repeated id in the features: '102'"),
        ({"features": FEATURES.to_numpy()}, "joined by id"),
        ({"features": FEATURES.reset_index(drop=True)}, "joined by id"),
        ({"features": None}, "there are no features"),
        ({"features": FEATURES[["f0"]]}, "two features or more"),
        ({"features": changed(FEATURES, 105, "f2", -9999)}, "'f2' is missing at id '105'"),
        ({"features": changed(FEATURES, 105, "f2", np.inf)}, "'f2' holds 'inf' at id '105'"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        population_graph(**{"table": TABLE, "features": FEATURES, **RULES, **options})


def test_categories_that_differ_in_case_get_a_warning():
    with pytest.warns(UserWarning, match="'North', 'north'"):
        population_graph(changed(TABLE.assign(site="north"), 0, "site", "North"), FEATURES, **RULES)


def test_too_many_edges_ask_for_thinning(monkeypatch):
    monkeypatch.setattr(graph_module, "MOST_EDGES", 100)
    with pytest.raises(ValueError, match="k=20"):
        population_graph(*cohort(), **RULES)


class LargestTensor(TorchFunctionMode):
    size = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if isinstance(result, torch.Tensor):
            self.size = max(self.size, result.numel())
        return result


def test_20000_subjects_are_joined_in_blocks():
    table, features = cohort(20_000)
    with LargestTensor() as largest:
        graph = population_graph(table, features, id="id", categorical=["site"], k=5, sigma=1)
    assert largest.size < 20_000**2 / 100
    sender, receiver = graph.edge_index.numpy()
    assert np.bincount(receiver).min() >= 5 and len(sender) <= 2 * 5 * 20_000
    for row in (0, 12_345, 19_999):
        distances = cdist(features[row : row + 1], features, "correlation")[0]
        weights = np.exp(-(distances**2) / 2) * (table["site"] == table["site"][row]).to_numpy()
        weights[row] = 0
        found = graph.edge_weight.numpy()[receiver == row]
        np.testing.assert_allclose(found, weights[sender[receiver == row]], rtol=1e-5)
        np.testing.assert_allclose(np.sort(found)[-5:], np.sort(weights)[-5:], rtol=1e-5)
