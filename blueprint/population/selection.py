"""Four ways to fewer features, as scikit-learn transformers."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.feature_selection import RFE
from sklearn.linear_model import RidgeClassifier
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor
from torch.nn import functional as F

from blueprint.frontend.spec import SpecLike
from blueprint.population.graph import require_positive
from blueprint.population.networks import Network, descend, seeded, shipped

SELECTORS = ("rfe", "pca", "autoencoder", "mlp")


class _SpecSelector(TransformerMixin, BaseEstimator):
    """Trains a spec on single rows, and keeps its output `code`."""

    def __init__(
        self,
        n_features: int = 128,
        *,
        spec: SpecLike | None = None,
        params: Mapping[str, Any] | None = None,
        epochs: int = 20,
        batch_size: int = 128,
        learning_rate: float = 1e-3,
        weight_decay: float = 5e-4,
        random_state: Any = 0,
    ) -> None:
        self.n_features = n_features
        self.spec = spec
        self.params = params
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.random_state = random_state

    @abstractmethod
    def _loss(self, output: Tensor, target: Tensor) -> Tensor: ...

    def _train(self, default: str, x: Tensor, target: Tensor, output: str, width: int) -> Self:
        for name in ("n_features", "epochs", "batch_size"):
            require_positive(name, getattr(self, name), Integral)
        spec = shipped(default) if self.spec is None else self.spec
        with seeded(self.random_state):
            network = Network(
                spec, self.params, x.shape[1], {"code": self.n_features, output: width}
            )
            if network.has_edges:
                raise ValueError("a selector's spec sees rows one by one, and can't read `edges`")
            optimiser = torch.optim.AdamW(
                network.parameters(), self.learning_rate, weight_decay=self.weight_decay
            )
            for _ in range(self.epochs):
                for rows in torch.randperm(len(x)).tensor_split(-(-len(x) // self.batch_size)):
                    descend(optimiser, self._loss(network(x[rows])[1], target[rows]))
        self.network_ = network.eval()
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        with torch.no_grad():
            x = torch.tensor(validate_data(self, X, dtype=np.float32, reset=False))
            return self.network_(x)[0].numpy()


class AutoencoderSelector(_SpecSelector):
    """The `code` of a spec whose `reconstruction` learns to equal its input."""

    def fit(self, X: Any, y: Any = None) -> Self:
        x = torch.tensor(validate_data(self, X, dtype=np.float32))
        return self._train("autoencoder", x, x, "reconstruction", x.shape[1])

    def _loss(self, output: Tensor, target: Tensor) -> Tensor:
        return F.mse_loss(output, target)


class MLPSelector(_SpecSelector):
    """The `code` of a spec whose `logits` learn to predict the labels."""

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float32)
        classes, target = np.unique(y, return_inverse=True)
        return self._train(
            "population_mlp", torch.tensor(X), torch.tensor(target), "logits", len(classes)
        )

    def _loss(self, output: Tensor, target: Tensor) -> Tensor:
        return F.cross_entropy(output, target)


class UnitLength(TransformerMixin, BaseEstimator):
    """One factor for all features, which gives rows a mean squared length of 1.

    One learning rate then suits 3 features as well as 2,000, and any selector's units.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        self.length_ = float(np.linalg.norm(X) / np.sqrt(len(X))) or 1.0
        return self

    def transform(self, X: Any) -> np.ndarray:
        return np.asarray(X) / self.length_


def named_selector(name: str, most: int | None, shape: tuple[int, ...], random_state: Any) -> Any:
    """A selector of at most `most` features, for training data of this shape."""
    if name not in SELECTORS:
        raise ValueError(f"selector must be one of {', '.join(SELECTORS)}, not {name!r}")
    if most is None:
        most = 2000 if name == "rfe" else 128
    require_positive("n_features", most, Integral)
    rows, columns = shape
    count = min(most, columns)
    if name == "rfe":
        return RFE(RidgeClassifier(), n_features_to_select=count, step=max(1, columns // 20))
    if name == "pca":
        return PCA(min(count, rows - 1), random_state=random_state)
    selector = AutoencoderSelector if name == "autoencoder" else MLPSelector
    return selector(count, random_state=random_state)
