"""The language's functions, as data. Importing a module here enters its functions."""

from blueprint.library import (
    aggregators,
    bases,
    cells,
    channels,
    geometry,
    learned,
    norms,
    parts,
    pointwise,
    products,
    sets,
)
from blueprint.library.table import FUNCTIONS

__all__ = [
    "FUNCTIONS",
    "aggregators",
    "bases",
    "cells",
    "channels",
    "geometry",
    "learned",
    "norms",
    "parts",
    "pointwise",
    "products",
    "sets",
]
