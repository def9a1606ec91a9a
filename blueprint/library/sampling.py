"""`sample(X, k)`: a neighbourhood thinned at random in training."""

from __future__ import annotations

from dataclasses import dataclass

from blueprint.ir import ops
from blueprint.ir.graph import Value
from blueprint.ir.traits import Reads
from blueprint.library.table import Call, Count, EdgeSet, Table


@dataclass(frozen=True)
class Sampled(ops.SomeEdges):
    """(edges)"""

    k: int
    reads = Reads.NEIGHBORS
    stochastic = True


class OnSampled(ops.OnEdges):
    """To those that were drawn from them."""


SAMPLING = Table()


@SAMPLING.add("neighbors")
def sample(call: Call, edges: EdgeSet, k: Count) -> Value:
    """In training, at most k of each node's neighbours, drawn anew in each layer. In eval, all."""
    return Sampled(k)(edges)
