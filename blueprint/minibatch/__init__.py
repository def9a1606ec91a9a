"""Mini-batches of a graph that is too large for one pass."""

from blueprint.minibatch.loader import NeighborLoader
from blueprint.minibatch.subgraphs import MiniBatch

__all__ = ["MiniBatch", "NeighborLoader"]
