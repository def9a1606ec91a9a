import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold
from torch_geometric.nn import ChebConv

import blueprint
from blueprint.population import AutoencoderSelector, MLPSelector, population_graph
from tests.population.cohorts import classifier, cohort
from tests.support import SPECS, built, spec

TABLE, FEATURES = cohort(80)
OLD, NEW = (TABLE[:60], FEATURES[:60]), (TABLE[60:], FEATURES[60:])


def fitted(spec=None, **options):
    return classifier(spec, **options).fit(OLD[0], "dx", OLD[1])


@pytest.fixture(scope="module")
def model():
    return fitted(epochs=30)


@pytest.mark.parametrize("order", [1, 3, 4])
def test_the_spec_is_a_chebyshev_network(order):
    graph = population_graph(*OLD, id="id", categorical=["site"], k=4)
    ours = built(SPECS / "population_gcn.yaml", params={"features": 8, "hidden": 5, "order": order})
    linears = [x for x in ours.modules() if isinstance(x, torch.nn.Linear)]
    h, edges = graph.x.double(), (graph.edge_index, graph.edge_weight.double())
    found = ours(h, *edges)
    for widths in ((8, 5), (5, 2)):
        theirs = ChebConv(*widths, K=order + 1).double()
        terms = [x for x in linears if x.in_features == widths[0]][::-1]
        for linear, term in zip(theirs.lins, terms, strict=True):
            linear.weight = term.weight
        theirs.bias = terms[0].bias
        expected = theirs(h, *edges, lambda_max=2.0)
        h = expected.relu()
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("gap", [None, "", -9999, -1])
def test_it_learns_from_partly_labelled_subjects(gap):
    hidden = TABLE.index >= 40
    labels = (TABLE["dx"] == "ill").astype(int) + 1
    model = classifier(epochs=20).fit(TABLE, labels.astype(object).mask(hidden, gap), FEATURES)
    assert model.classes_.tolist() == [1, 2]
    assert model.graph_.x.shape == (80, 8)
    assert model.score(TABLE, labels.where(hidden), FEATURES) > 0.8


def test_labels_travel_along_edges():
    table, noise = cohort(effect=0)
    table["site"] = table["dx"].map({"ill": "clinic", "well": "campus"})
    noise["f0"] += 0.7 * (table["dx"] == "ill").to_numpy()
    known = table["dx"].where(table.index < 30)
    scores = [
        classifier(categorical=[name], thresholds={}, subject=None, epochs=40)
        .fit(table, known, noise)
        .score(table, table["dx"].mask(known.notna()), noise)
        for name in ("site", "sex")
    ]
    assert scores[0] > scores[1] + 0.1


def test_new_subjects_get_probabilities(model):
    probabilities = model.predict_proba(*NEW)
    np.testing.assert_allclose(probabilities.sum(1), 1)
    assert (model.classes_[probabilities.argmax(1)] == model.predict(*NEW)).all()
    assert (model.predict(*NEW) == NEW[0]["dx"]).mean() > 0.8


@pytest.mark.parametrize("k", [None, 3])
def test_a_score_does_not_depend_on_other_subjects_in_the_call(k):
    model = fitted(k=k)
    together = model.predict_proba(TABLE, FEATURES)
    for rows in (slice(0, 2), slice(60, 62), slice(78, 80)):
        alone = model.predict_proba(TABLE[rows], FEATURES[rows])
        np.testing.assert_allclose(alone, together[rows], atol=1e-6)


@pytest.mark.parametrize("k", [None, 3])
def test_a_new_scan_receives_the_edges_it_would_have_had(k):
    model = fitted(k=k, sigma=1.0, scale=False)
    new = model._read(TABLE[60:61], FEATURES[60:61])
    attached = model._population.joined_by(new)
    rules = {name: getattr(model, name) for name in ("id", "categorical", "thresholds", "sigma")}
    whole = population_graph(TABLE[:61], FEATURES[:61], k=k, **rules)

    def incoming(graph):
        last = graph.edge_index[1] == 60
        return torch.zeros(61).index_add(0, graph.edge_index[0, last], graph.edge_weight[last])

    torch.testing.assert_close(incoming(attached), incoming(whole))


def test_the_order_of_rows_and_columns_changes_nothing(model):
    table, features = (x.sample(frac=1, random_state=n) for n, x in enumerate(OLD))
    labels = table.astype({"id": str}).set_index("id")["dx"][::-1]
    other = clone(model).fit(table, labels, features)
    found = other.predict_proba(TABLE[::-1], FEATURES.iloc[:, ::-1])
    np.testing.assert_allclose(found[::-1], model.predict_proba(TABLE, FEATURES), atol=1e-7)


def test_it_pickles_and_leaves_the_random_state_alone():
    state = torch.get_rng_state()
    model = fitted(blueprint.Spec.from_file(SPECS / "gcn.yaml"), selector="mlp", backend="auto")
    assert torch.equal(state, torch.get_rng_state())
    copy = pickle.loads(pickle.dumps(model))
    assert (copy.predict_proba(*NEW) == model.predict_proba(*NEW)).all()
    assert clone(copy).get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        clone(model).predict(*NEW)


def test_scikit_learn_can_search_its_parameters():
    wide = TABLE.join(FEATURES, on="id")
    model = classifier(columns=list(FEATURES), epochs=15)
    grid = {"learning_rate": [0.0, 0.03]}
    search = GridSearchCV(
        model,
        grid,
        cv=GroupKFold(2, shuffle=True, random_state=0),
        scoring="roc_auc",
        error_score="raise",
    )
    search.fit(wide, wide["dx"], groups=wide["person"])
    assert search.best_params_ == {"learning_rate": 0.03} and search.best_score_ > 0.85


WEIGHTED = {
    "layers": [
        {"message": "w * v_j", "aggregate": "mean", "update": "softmax(linear(concat(v, m), n))"}
    ],
    "inputs": {"v": "scalar(width)", "w": "scalar(1) per edge"},
    "outputs": {"h": "scalar(n)"},
    "params": {"width": 1, "n": 1},
}


@pytest.mark.parametrize("given", [SPECS / "graphsage.yaml", SPECS / "mlp.yaml", spec(**WEIGHTED)])
def test_any_node_classification_spec_will_do(given):
    model = fitted(given, epochs=60)
    assert model.score(NEW[0], "dx", NEW[1]) > 0.8
    assert model.predict_proba(*NEW).max() > 0.9  # a second softmax would stop at 0.73


@pytest.mark.parametrize("selector", ["rfe", "pca", "autoencoder", "mlp"])
def test_selectors_keep_the_signal(selector):
    model = fitted(selector=selector, n_features=6, epochs=30)
    assert model.selected(*NEW).shape == (20, 6)
    assert model.score(NEW[0], "dx", NEW[1]) >= 0.7


def test_the_autoencoder_learns_to_rebuild_its_input():
    random = np.random.default_rng(0)
    x = random.normal(size=(100, 2)) @ random.normal(size=(2, 12)) / 2
    selector = AutoencoderSelector(4, params={"p": 0}, epochs=80, learning_rate=0.03).fit(x)
    code, rebuilt = selector.network_(torch.tensor(x).float())
    assert np.square(rebuilt.detach().numpy() - x).mean() < 0.1 * x.var()
    np.testing.assert_array_equal(selector.transform(x), code.detach())


def test_the_mlp_learns_the_labels():
    x, ill = FEATURES.to_numpy(), (TABLE["dx"] == "ill").to_numpy()
    selector = MLPSelector(8, epochs=60, learning_rate=0.03).fit(x, ill)
    assert (selector.network_(torch.tensor(x).float())[1].argmax(1).numpy() == ill).mean() > 0.9


def test_a_missing_feature_is_the_mean_of_the_labelled_rows():
    features = FEATURES.copy()
    features.iloc[[0, 70], 0] = [-9999, np.nan]
    model = classifier(scale=False).fit(TABLE, TABLE["dx"].where(TABLE.index < 40), features)
    filled = model.selected(TABLE, features)[[0, 70], 0]
    np.testing.assert_allclose(filled, FEATURES["f0"][1:40].mean(), rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"categorical": ["dx"]}, "the label 'dx' can't also be"),
        ({"columns": ["dx"]}, "the label 'dx' can't also be"),
        ({"selector": "lasso"}, "rfe, pca, autoencoder, mlp"),
        ({"n_features": 3}, "needs a named selector"),
        ({"epochs": 0}, "epochs"),
        ({"params": {"classes": 3}}, "`h` has width 3, but the data needs 2"),
        ({"spec": spec([{"update": "x"}])}, "`x` has width 4, but the data needs 8"),
        ({"spec": spec([{"update": "x"}], domain="set")}, "domain must be graph"),
        ({"spec": spec([{"update": "x + z"}], {"x": "scalar(4)", "z": "scalar"})}, "`z: scalar`"),
        ({"spec": SPECS / "gin.yaml"}, "per sample"),
        ({"learning_rate": 1e30}, "not finite"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fitted(**options)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([1, -1] * 30, "two classes or more"),
        ([0, 1], "for 60 rows"),
        (OLD[0]["dx"][::-1], "not indexed as the table"),
        (pd.Series([0, 1], pd.Index([100, 101], name="id")), "no labels for id '102'"),
    ],
)
def test_bad_labels_are_named(labels, message):
    with pytest.raises(ValueError, match=message):
        classifier().fit(OLD[0], labels, OLD[1])


def test_new_data_must_fit_the_old(model):
    with pytest.raises(ValueError, match="differ from those in `fit`, by 'f3'"):
        model.predict(NEW[0], NEW[1].drop(columns="f3"))
    with pytest.raises(ValueError, match="'100' had other values"):
        model.predict(TABLE[:1], FEATURES[:1] + 1)
    with pytest.raises(ValueError, match="'100' had other values"):
        model.predict(TABLE[:1].assign(age=99), FEATURES[:1])


def test_without_the_extra_the_import_says_what_to_install():
    code = "import sys; sys.modules['pandas'] = None; import blueprint; blueprint.population"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'gdl-blueprint[population]'" in result.stderr
