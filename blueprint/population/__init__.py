"""Population graphs (Parisot et al. 2018): subjects as nodes, joined where they are alike.

For research, not diagnosis.
"""

try:
    import pandas  # noqa: F401
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError(
        "blueprint.population needs pandas and scikit-learn: "
        "pip install 'gdl-blueprint[population]'"
    ) from error

from blueprint.population.classifier import PopulationClassifier
from blueprint.population.graph import PopulationGraph, population_graph
from blueprint.population.selection import SELECTORS, AutoencoderSelector, MLPSelector
from blueprint.population.tables import select_rows
from blueprint.population.validation import (
    CrossValidation,
    Fold,
    assign_folds,
    cross_validate,
    fit_folds,
)

__all__ = [
    "SELECTORS",
    "AutoencoderSelector",
    "CrossValidation",
    "Fold",
    "MLPSelector",
    "PopulationClassifier",
    "PopulationGraph",
    "assign_folds",
    "cross_validate",
    "fit_folds",
    "population_graph",
    "select_rows",
]
