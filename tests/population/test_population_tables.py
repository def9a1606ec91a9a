"""A table as pandas or a spreadsheet saves it gives the clean table's graph, or an error."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import torch

from blueprint.population import assign_folds, cross_validate, population_graph, select_rows
from tests.population.cohorts import classifier, cohort

RULES = {"id": "id", "categorical": ["site", "sex"], "thresholds": {"age": 2}, "subject": "person"}
TABLE, FEATURES = cohort(20)


def saved(frame, **options):
    return pd.read_csv(io.StringIO(frame.to_csv(**options)))


def test_a_saved_index_is_dropped():
    expected, features = population_graph(TABLE, FEATURES, **RULES), FEATURES.reset_index()
    for _ in range(2):
        features = saved(features)
        found = population_graph(TABLE, features, **RULES)
        torch.testing.assert_close(found[1:], expected[1:])
    model = classifier().fit(TABLE, "dx", features)
    assert list(model.features_) == list(FEATURES)
    assert model.predict(TABLE[:1], features[:1]) == model.predict(TABLE[:1], FEATURES[:1])
    with pytest.raises(ValueError, match="'Unnamed: 0' only numbers the rows"):
        population_graph(saved(TABLE), columns=["Unnamed: 0", "age"], **RULES)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("index", np.arange(20) ** 2),
        ("No.", np.arange(20.0, 0, -1)),
        ("row", np.random.default_rng(0).permutation(20).astype(str)),
        ("copy", np.arange(20) * 7),
    ],
)
def test_other_row_numbers_are_refused(name, values):
    table = TABLE.assign(id=np.arange(20) * 7)
    features = FEATURES.set_axis(pd.Index(table["id"])).assign(**{name: values})
    with pytest.raises(ValueError, match=f"'{name}' only numbers the rows"):
        population_graph(table, features, **RULES)
    with pytest.raises(ValueError, match=f"'{name}' only numbers the rows"):
        cross_validate(classifier(), table, "dx", features, folds=2, transductive=False)


def test_measurements_in_whole_numbers_are_features():
    features = FEATURES.assign(volume=np.arange(20) ** 2, index=np.arange(20) / 3)
    assert population_graph(TABLE, features, **RULES).x.shape == (20, 10)
    assert population_graph(TABLE, FEATURES.rank(), **RULES).x.shape == (20, 8)


@pytest.mark.parametrize("spelling", ["p1", "P01", "P-1", "p 1"])
def test_two_spellings_of_a_subject_are_refused(spelling):
    table = TABLE.assign(person="P" + TABLE["person"].astype(str))
    model = classifier().fit(table.drop(index=3), "dx", FEATURES.drop(index=103))
    table.loc[3, "person"] = spelling
    for attempt in (
        lambda: assign_folds(classifier(), table, "dx", 2),
        lambda: population_graph(table, FEATURES, **RULES),
        lambda: model.predict(table[3:4], FEATURES[3:4]),
    ):
        with pytest.raises(ValueError, match=f"'{spelling}'.* look like one subject"):
            attempt()


def test_subjects_that_differ_stay_apart():
    names = ["P1-11", "P11-1", "01a2", "1a02", "1", "-1", "1E5", "1.5", "P1", "P10"]
    found = assign_folds(classifier(), TABLE.assign(person=np.repeat(names, 2)), "dx", 5)
    assert np.bincount(found).tolist() == [4] * 5


LONG = 201_234_000_000 + 400_001 * np.arange(20)


@pytest.mark.parametrize(
    "subjects",
    [
        [f"{x:.5E}" for x in LONG],
        [f"{x:.5E}".replace(".", ",") for x in LONG],
        [float(f"{x:.5E}") for x in LONG],
        (LONG * 10**6).astype(float),
        (2**24 + np.arange(20)).astype(np.float32),
    ],
)
def test_rounded_ids_are_refused(subjects):
    with pytest.raises(ValueError, match=r"column 'person' holds .* rounded"):
        population_graph(TABLE.assign(person=subjects), FEATURES, **RULES)
    with pytest.raises(ValueError, match=r"column 'id' holds .* rounded"):
        select_rows(TABLE.assign(id=subjects), [1], id="id")


@pytest.mark.parametrize("dtype", [int, float, str])
def test_long_ids_with_all_their_digits_are_kept(dtype):
    rows = select_rows(TABLE.assign(id=LONG.astype(dtype)), LONG[[3, 0]], id="id")
    assert rows.index.tolist() == [3, 0]


@pytest.mark.parametrize("name", ["site", "age"])
@pytest.mark.parametrize("nothing", [np.nan, " ", -9999])
def test_an_empty_phenotype_is_refused_but_a_new_subject_may_lack_it(name, nothing):
    table, message = TABLE.assign(**{name: nothing}), f"'{name}' is missing in every row"
    with pytest.raises(ValueError, match=message):
        population_graph(table, FEATURES, **RULES)
    with pytest.raises(ValueError, match=message):
        classifier().fit(table, "dx", FEATURES)
    model = classifier().fit(TABLE[2:], "dx", FEATURES[2:])
    assert model.predict_proba(table[:2], FEATURES[:2]).shape == (2, 2)


@pytest.mark.parametrize("dtype", ["float64", "float32", "Float32", "str"])
@pytest.mark.parametrize(("start", "limit"), [("13.05", "2"), ("0", "0.3"), ("-2019.7", "0.7")])
def test_a_threshold_compares_the_decimals_as_typed(start, limit, dtype):
    table, features = cohort(60)
    ages = [Decimal(start) + Decimal(n) / 10 for n in range(60)]
    table["age"] = pd.Series(map(float, ages)).astype(dtype)
    graph = population_graph(table, features, id="id", thresholds={"age": float(limit)})
    expected = [[0 < abs(a - b) < Decimal(limit) for b in ages] for a in ages]
    assert sorted(graph.edge_index.T.tolist()) == np.argwhere(expected).tolist()


def test_a_gap_just_below_the_threshold_matches():
    table = TABLE[:3].assign(age=[14.4, 16.4, 18.399999999])
    graph = population_graph(table, FEATURES[:3], id="id", thresholds={"age": 2})
    assert sorted(graph.edge_index.T.tolist()) == [[1, 2], [2, 1]]
