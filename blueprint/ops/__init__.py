"""The language's functions, as data. Importing a module here enters its functions."""

from blueprint.ops import aggregators, bases, channels, geometry, learned, norms, pointwise
from blueprint.ops.table import FUNCTIONS

__all__ = [
    "FUNCTIONS",
    "aggregators",
    "bases",
    "channels",
    "geometry",
    "learned",
    "norms",
    "pointwise",
]
