"""Made-up subjects."""

import numpy as np
import pandas as pd

from blueprint.population import PopulationClassifier


def cohort(size=60, width=8, seed=0, effect=2.0):
    """A table with two scans of each person, and features that tell `ill` from `well`."""
    random = np.random.default_rng(seed)
    person = np.arange(size) // 2
    ill = person % 2 == 0
    table = pd.DataFrame(
        {
            "id": 100 + np.arange(size),
            "person": person,
            "site": random.choice(["north", "south", "east"], size),
            "sex": random.choice([1, 2], size),
            "age": random.integers(20, 30, size).astype(float),
            "dx": np.where(ill, "ill", "well"),
        }
    )
    x = random.normal(size=(size, width))
    x[:, :3] += effect * ill[:, None]
    return table, pd.DataFrame(x, pd.Index(table["id"])).add_prefix("f")


def classifier(spec=None, **options):
    defaults = {"categorical": ["site", "sex"], "thresholds": {"age": 2}, "subject": "person"}
    training = {"epochs": 5, "learning_rate": 0.03, "backend": "torch"}
    return PopulationClassifier(spec, **{**defaults, **training, **options})
