"""A node-classification spec on a population graph, in scikit-learn's style."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted
from torch import Tensor
from torch.nn import functional as F

from blueprint.compiler import Backend
from blueprint.frontend.spec import SpecLike
from blueprint.population.cells import MISSING, Missing, keys, listed
from blueprint.population.graph import (
    Population,
    PopulationGraph,
    Wiring,
    mean_distance,
    require_phenotypes,
    require_positive,
)
from blueprint.population.identifiers import refuse_two_spellings
from blueprint.population.networks import Network, descend, seeded, shipped
from blueprint.population.selection import UnitLength, named_selector
from blueprint.population.tables import Labels, Scans, Schema


class PopulationClassifier(ClassifierMixin, BaseEstimator):
    """Learns from the labelled rows of a table, on a graph of all its rows.

    The arguments from `id` to `missing` are those of `population_graph`.

    Args:
        spec: A graph spec from node features, and edge weights if it likes, to a score for each
            class. By default, the Chebyshev GCN `population_gcn`.
        params: The spec's params. Those that size its input and output are set from the data.
        scale: Whether to standardise features before selection, and bring rows to length 1 after.
        selector: "rfe", "pca", "autoencoder", "mlp", or any scikit-learn transformer.
        n_features: The most that a named selector keeps: by default 2000 for "rfe", else 128.
    """

    def __init__(
        self,
        spec: SpecLike | None = None,
        *,
        id: str = "id",
        columns: Sequence[str] = (),
        categorical: Sequence[str] = (),
        thresholds: Mapping[str, float] | None = None,
        subject: str | None = None,
        subject_weight: float = 10.0,
        k: int | None = None,
        sigma: float | None = None,
        missing: Missing = MISSING,
        params: Mapping[str, Any] | None = None,
        scale: bool = True,
        selector: Any = None,
        n_features: int | None = None,
        epochs: int = 150,
        learning_rate: float = 5e-3,
        weight_decay: float = 5e-4,
        backend: Backend = "auto",
        random_state: Any = 0,
    ) -> None:
        self.spec = spec
        self.id = id
        self.columns = columns
        self.categorical = categorical
        self.thresholds = thresholds
        self.subject = subject
        self.subject_weight = subject_weight
        self.k = k
        self.sigma = sigma
        self.missing = missing
        self.params = params
        self.scale = scale
        self.selector = selector
        self.n_features = n_features
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.backend = backend
        self.random_state = random_state

    @property
    def schema(self) -> Schema:
        return Schema.of(
            self.id, self.subject, self.columns, self.categorical, self.thresholds, self.missing
        )

    def fit(self, X: pd.DataFrame, y: Labels, features: pd.DataFrame | None = None) -> Self:
        """`y` is a column's name, a series or an array. A missing label, or -1, marks a row that
        is a node of the graph but has no part in scaling, selection or the loss.
        """
        require_positive("epochs", self.epochs, Integral)
        schema = self.schema
        frame = schema.features(X, features)
        label = schema.aligned(X, y, "labels").name
        if isinstance(label, str) and label in {*frame, *schema.categorical, *schema.thresholds}:
            raise ValueError(f"the label {label!r} can't also be a feature or a phenotype")
        classes, target = schema.labels(X, y)
        scans = schema.scans(X, frame)
        order = scans.ids.argsort()  # row order must not reach even the random numbers
        scans, target = scans[order], target[order]
        labelled = target >= 0

        preprocessing = self._preprocessing(scans.x[labelled], target[labelled], frame.columns)
        cohort = replace(scans, x=self._prepared(preprocessing, scans))
        spec = shipped("population_gcn") if self.spec is None else self.spec
        with seeded(self.random_state):
            widths = {"logits": len(classes)}
            network = Network(spec, self.params, cohort.x.shape[1], widths, self.backend)
            population, inputs = None, [torch.tensor(cohort.x)]
            if network.has_edges:
                require_phenotypes(schema, cohort)
                sigma = mean_distance(cohort.x[labelled]) if self.sigma is None else self.sigma
                wiring = Wiring(schema.thresholds, sigma, self.k, self.subject_weight)
                population = Population(cohort, wiring)
                inputs += [population.graph.edge_index, population.graph.edge_weight]
            self.loss_curve_ = self._train(network, inputs, torch.tensor(target))

        self.graph_: PopulationGraph | None = population.graph if population else None
        self.classes_, self.features_ = classes, frame.columns
        self.preprocessing_, self.network_ = preprocessing, network.eval()
        self._schema, self._cohort, self._population = schema, cohort, population
        self._probabilities = self._run(*inputs)
        return self

    def _preprocessing(self, x: np.ndarray, target: np.ndarray, names: pd.Index) -> Pipeline:
        if len(empty := names[np.isnan(x).all(0)]):
            raise ValueError(f"feature {listed(empty)} is missing in every labelled row")
        steps = [SimpleImputer(), StandardScaler()] if self.scale else [SimpleImputer()]
        if isinstance(self.selector, str):
            steps.append(named_selector(self.selector, self.n_features, x.shape, self.random_state))
        elif self.n_features is not None:
            raise ValueError("n_features needs a named selector, such as selector='rfe'")
        elif self.selector is not None:
            steps.append(clone(self.selector))
        if self.scale:
            steps.append(UnitLength())
        return make_pipeline(*steps).fit(x, target)

    @staticmethod
    def _prepared(preprocessing: Pipeline, scans: Scans) -> np.ndarray:
        return np.ascontiguousarray(preprocessing.transform(scans.x), np.float32)

    def _train(self, network: Network, inputs: list[Tensor], target: Tensor) -> list[float]:
        optimiser = torch.optim.Adam(
            network.parameters(), self.learning_rate, weight_decay=self.weight_decay
        )
        return [
            descend(optimiser, F.cross_entropy(network.logits(*inputs), target, ignore_index=-1))
            for _ in range(self.epochs)
        ]

    def _run(self, *inputs: Tensor) -> np.ndarray:
        with torch.no_grad():
            return self.network_.logits(*inputs).double().softmax(1).numpy()

    def _read(self, X: pd.DataFrame, features: pd.DataFrame | None) -> Scans:
        check_is_fitted(self, "network_")
        frame = self._schema.features(X, features)
        if len(odd := frame.columns.symmetric_difference(self.features_, sort=False)):
            raise ValueError(f"the features differ from those in `fit`, by {listed(odd)}")
        scans = self._schema.scans(X, frame[self.features_])
        return replace(scans, x=self._prepared(self.preprocessing_, scans))

    def selected(self, X: pd.DataFrame, features: pd.DataFrame | None = None) -> np.ndarray:
        """Each row's features as the spec gets them: imputed, scaled and selected."""
        return self._read(X, features).x

    def predict_proba(self, X: pd.DataFrame, features: pd.DataFrame | None = None) -> np.ndarray:
        """A row for each of the table's, and a column for each of `classes_`.

        An id that `fit` saw is that node. Any other joins the graph, and only receives from it.
        """
        scans = self._read(X, features)
        nodes = pd.Index(self._cohort.ids).get_indexer(pd.Index(scans.ids))
        known = nodes >= 0
        if len(changed := scans.ids[known][scans[known].differ(self._cohort[nodes[known]])]):
            raise ValueError(
                f"id {listed(changed)} had other values in `fit`: a new scan needs a new id"
            )
        probabilities = self._probabilities[nodes]
        if len(rows := np.flatnonzero(~known)):
            rows = rows[scans.ids[rows].argsort()]
            probabilities[rows] = self._score_new(scans[rows])
        return probabilities

    def _score_new(self, new: Scans) -> np.ndarray:
        subjects = np.concatenate([self._cohort.subjects, new.subjects])
        refuse_two_spellings(subjects, "this table, with the one in `fit`,")
        if self._population is None:
            return self._run(torch.tensor((self._cohort + new).x))[-len(new) :]
        graph = self._population.joined_by(new)
        return self._run(graph.x, graph.edge_index, graph.edge_weight)[-len(new) :]

    def predict(self, X: pd.DataFrame, features: pd.DataFrame | None = None) -> np.ndarray:
        likeliest = self.predict_proba(X, features).argmax(1)
        return self.classes_[likeliest]

    def score(self, X: pd.DataFrame, y: Labels, features: pd.DataFrame | None = None) -> float:
        """The accuracy on the rows that have a label."""
        predicted = keys(self.predict(X, features))
        truth = self._schema.label_keys(X, y)
        if not (labelled := truth != "").any():
            raise ValueError("no row has a label to score against")
        return float((predicted == truth)[labelled].mean())
