"""Which claims hold of a model as it is built, whatever its spec claims."""

from blueprint.inference.results import Inference, NearMiss
from blueprint.inference.verdicts import inferred

__all__ = ["Inference", "NearMiss", "inferred"]
