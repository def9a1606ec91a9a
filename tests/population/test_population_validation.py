import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import accuracy_score, balanced_accuracy_score, roc_auc_score

from blueprint.population import SELECTORS, assign_folds, cross_validate, fit_folds
from tests.population.cohorts import classifier, cohort

TABLE, FEATURES = cohort(effect=1)
FOLDS = (TABLE["person"] // 2 % 3).to_numpy()
HELD_OUT = FOLDS == 0


def first_fold(model, table=TABLE, features=FEATURES, **options):
    return next(fit_folds(model, table, "dx", features, folds=FOLDS, **options))


@pytest.mark.parametrize("transductive", [True, False])
@pytest.mark.parametrize("selector", SELECTORS)
def test_changing_held_out_labels_changes_no_prediction(selector, transductive):
    model = classifier(selector=selector, n_features=4, k=5)
    flipped = TABLE["dx"].map({"ill": "well", "well": "ill"})

    def probabilities(rows):
        table = TABLE.assign(dx=TABLE["dx"].mask(rows, flipped))
        return first_fold(model, table, transductive=transductive).predictions["p(ill)"]

    expected = probabilities(np.zeros(60, bool))
    assert probabilities(HELD_OUT).equals(expected)
    assert not probabilities(FOLDS == 1).equals(expected)


@pytest.mark.parametrize("selector", SELECTORS)
def test_scaling_and_selection_see_only_training_rows(selector):
    model, wild = classifier(selector=selector, n_features=4), FEATURES.copy()
    wild[HELD_OUT] = 50 + 100 * wild[HELD_OUT]
    one, other = (first_fold(model, features=x).model for x in (FEATURES, wild))
    assert (one.selected(TABLE, FEATURES) == other.selected(TABLE, FEATURES)).all()


def test_held_out_rows_are_nodes_only_if_transductive():
    sizes = [len(first_fold(classifier(), transductive=x).model.graph_.ids) for x in (True, False)]
    assert sizes == [60, 40]


@pytest.mark.parametrize("subject", ["person", None])
def test_folds_are_stratified_by_subject_whatever_the_row_order(subject):
    model = classifier(subject=subject)
    folds = pd.Series(assign_folds(model, TABLE, "dx", 5))
    assert (pd.crosstab(folds, TABLE["dx"]) == 6).all(axis=None)
    assert (folds.groupby(TABLE["person"]).nunique() == 1).all() == bool(subject)
    assert (assign_folds(model, TABLE[::-1], "dx", 5)[::-1] == folds).all()


def test_an_unlabelled_scan_follows_its_subject():
    labels = TABLE["dx"].mask(TABLE.index < 3)
    folds = assign_folds(classifier(), TABLE, labels, 3)
    assert folds[0] == folds[1] == -1 and folds[2] == folds[3] >= 0


def test_each_labelled_row_is_scored_once():
    labels = TABLE["dx"].mask(TABLE.index < 3)
    result = cross_validate(classifier(), TABLE, labels, FEATURES[::-1], folds=3)
    assert result.predictions.index.tolist() == [str(x) for x in TABLE["id"][3:]]
    assert result.predictions["label"].tolist() == labels[3:].tolist()
    for fold, rows in result.predictions.groupby("fold"):
        expected = [
            accuracy_score(rows["label"], rows["predicted"]),
            balanced_accuracy_score(rows["label"], rows["predicted"]),
            roc_auc_score(rows["label"] == "well", rows["p(well)"]),
        ]
        assert result.scores.loc[fold].tolist() == pytest.approx(expected)


def test_a_class_that_training_lacks_gets_no_probability():
    table = TABLE.assign(dx=TABLE["dx"].mask(TABLE["person"] == 0, "rare"))
    predictions = first_fold(classifier(), table).predictions
    assert (predictions["p(rare)"] == 0).all()
    np.testing.assert_allclose(predictions["p(ill)"] + predictions["p(well)"], 1)


@pytest.mark.parametrize("estimator", [RidgeClassifier(), LogisticRegression()])
def test_a_baseline_gets_the_same_rows(estimator):
    x, y = FEATURES.to_numpy(), TABLE["dx"]
    scores = first_fold(classifier()).baseline(estimator, x)
    estimator.fit(x[~HELD_OUT], y[~HELD_OUT])
    assert scores["accuracy"] == estimator.score(x[HELD_OUT], y[HELD_OUT])
    area = roc_auc_score(y[HELD_OUT], estimator.decision_function(x[HELD_OUT]))
    assert scores["auc"] == pytest.approx(area)


@pytest.mark.parametrize(
    ("options", "folds", "message"),
    [
        ({}, np.arange(60) % 2, "scans of subject '0'.* are in different folds"),
        ({}, 31, "2 to 30 folds"),
        ({"categorical": ["dx"]}, 3, "the label 'dx' can't also be"),
    ],
)
def test_leaks_are_refused(options, folds, message):
    with pytest.raises(ValueError, match=message):
        cross_validate(classifier(**options), TABLE, "dx", FEATURES, folds=folds)
