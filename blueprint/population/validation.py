"""Cross-validation in which nothing that is fitted sees a held-out label."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from blueprint.population.cells import keys, listed
from blueprint.population.classifier import PopulationClassifier
from blueprint.population.tables import Labels

Folds = int | Labels


def _metrics(truth: np.ndarray, scores: np.ndarray, classes: np.ndarray) -> dict[str, float]:
    """From a score for each class. Balanced accuracy and AUC average the classes in `truth`."""
    predicted, present = classes[scores.argmax(1)], np.flatnonzero(np.isin(classes, truth))
    areas = [
        roc_auc_score(truth == classes[n], scores[:, n])
        for n in present
        if len(np.unique(truth)) > 1
    ]
    return {
        "accuracy": float(np.mean(truth == predicted)),
        "balanced_accuracy": recall_score(
            truth, predicted, labels=np.unique(truth), average="macro"
        ),
        "auc": float(np.mean(areas)) if areas else np.nan,
    }


@dataclass(frozen=True)
class Fold:
    """`train` and `test` are positions of labelled rows in the table."""

    name: Any
    model: PopulationClassifier
    train: np.ndarray
    test: np.ndarray
    train_labels: np.ndarray
    predictions: pd.DataFrame
    scores: dict[str, float]

    def baseline(self, estimator: Any, x: np.ndarray) -> dict[str, float]:
        """The scores of a scikit-learn classifier on this fold. `x` is in the table's row order."""
        fitted = clone(estimator).fit(x[self.train], self.train_labels)
        if hasattr(fitted, "predict_proba"):
            scores = fitted.predict_proba(x[self.test])
        elif (scores := fitted.decision_function(x[self.test])).ndim == 1:
            scores = np.outer(scores, [-1, 1])
        return _metrics(np.array(self.predictions["label"].tolist()), scores, fitted.classes_)


@dataclass(frozen=True)
class CrossValidation:
    predictions: pd.DataFrame  # by id: fold, label, predicted, and p(CLASS) for each class
    scores: pd.DataFrame  # by fold: accuracy, balanced_accuracy, auc

    @classmethod
    def of(cls, folds: Iterable[Fold]) -> CrossValidation:
        predictions, scores = [], {}
        for fold in folds:
            predictions.append(fold.predictions)
            scores[fold.name] = fold.scores
        return cls(pd.concat(predictions).sort_index(), pd.DataFrame(scores).T.rename_axis("fold"))


def assign_folds(
    model: PopulationClassifier, table: pd.DataFrame, y: Labels, folds: int = 10, seed: int = 0
) -> np.ndarray:
    """Each row's fold: stratified, a subject's scans together, -1 for a subject with no label."""
    schema = model.schema
    target, subjects = schema.labels(table, y)[1], schema.subjects(table)
    rows = schema.ids(table).argsort()
    rows = rows[target[rows] >= 0]
    people = len(np.unique(subjects[rows]))
    if not 2 <= folds <= (most := min(people, np.bincount(target[rows]).max())):
        raise ValueError(f"these labels allow 2 to {most} folds, not {folds}")
    if people == len(rows):
        splits = StratifiedKFold(folds, shuffle=True, random_state=seed).split(rows, target[rows])
    else:
        splitter = StratifiedGroupKFold(folds, shuffle=True, random_state=seed)
        splits = splitter.split(rows, target[rows], subjects[rows])
    assigned = np.full(len(table), -1)
    for number, (_, test) in enumerate(splits):
        assigned[np.isin(subjects, subjects[rows[test]])] = number
    return assigned


def _given_folds(model: PopulationClassifier, table: pd.DataFrame, folds: Labels) -> np.ndarray:
    schema = model.schema
    assigned = keys(schema.aligned(table, folds, "folds"), (*schema.missing, -1))
    counts = pd.Series(assigned).groupby(schema.subjects(table)).nunique()
    if len(split := counts.index[counts > 1]):
        raise ValueError(f"the scans of subject {listed(split)} are in different folds")
    return assigned


def fit_folds(
    model: PopulationClassifier,
    table: pd.DataFrame,
    y: Labels,
    features: pd.DataFrame | None = None,
    *,
    folds: Folds = 10,
    seed: int = 0,
    transductive: bool = True,
) -> Iterator[Fold]:
    """`cross_validate` a fold at a time, with each fitted model."""
    schema = model.schema
    ids, (classes, target) = schema.ids(table), schema.labels(table, y)
    label_name = schema.aligned(table, y, "labels").name
    if isinstance(folds, int | Integral):
        folds = assign_folds(model, table, y, int(folds), seed)
    assigned = _given_folds(model, table, folds)
    names = sorted({*assigned[target >= 0].tolist()} - {""}, key=lambda x: (len(x), x))
    if not names:
        raise ValueError("no fold holds a labelled row")
    if features is not None:
        features = schema.joined(table, features)

    def part(rows: np.ndarray) -> pd.DataFrame | None:
        return None if features is None else features.iloc[rows]

    for name in names:
        held_out = assigned == name
        train, test = (np.flatnonzero(x & (target >= 0)) for x in (~held_out, held_out))
        shown = pd.Series(classes[target], table.index, object, label_name)
        shown = shown.mask(held_out | (target < 0))
        rows = np.flatnonzero(~held_out | transductive)
        fitted = clone(model).fit(table.iloc[rows], shown.iloc[rows], part(rows))

        rows = np.flatnonzero(held_out)
        probabilities = np.zeros((len(table), len(classes)))
        learned = classes.searchsorted(fitted.classes_)
        probabilities[np.ix_(rows, learned)] = fitted.predict_proba(table.iloc[rows], part(rows))
        probabilities, truth = probabilities[test], classes[target[test]]
        fold = int(name) if name.isdecimal() else name
        columns = {"fold": fold, "label": truth, "predicted": classes[probabilities.argmax(1)]}
        columns |= {f"p({x})": p for x, p in zip(classes, probabilities.T, strict=True)}
        predictions = pd.DataFrame(columns, pd.Index(ids[test], name=schema.id))
        scores = _metrics(truth, probabilities, classes)
        yield Fold(fold, fitted, train, test, classes[target[train]], predictions, scores)


def cross_validate(
    model: PopulationClassifier,
    table: pd.DataFrame,
    y: Labels,
    features: pd.DataFrame | None = None,
    *,
    folds: Folds = 10,
    seed: int = 0,
    transductive: bool = True,
) -> CrossValidation:
    """Predicts each labelled row with a clone of `model` that never saw its subject's labels.

    Args:
        folds: How many, drawn with `seed`; or each row's fold, given as labels are.
        transductive: Whether held-out rows are unlabelled nodes in training, as in the paper.
            Otherwise they are scored as new subjects.
    """
    return CrossValidation.of(
        fit_folds(model, table, y, features, folds=folds, seed=seed, transductive=transductive)
    )
