"""`sample(X, k)`: a neighbourhood thinned at random in training."""

from __future__ import annotations

from blueprint.ir.graph import Primitive, Value
from blueprint.library.table import Call, Count, EdgeSet, Table

SAMPLED = Primitive(
    "sampled", "sample_edges({0}, {k}, self.training)", makes="edge", stochastic=True
)
ON_SAMPLED = Primitive("on_sampled", "on_sampled({0}, {1})", linear=True, copies=True)

SAMPLING = Table()


@SAMPLING.add("neighbors")
def sample(call: Call, edges: EdgeSet, k: Count) -> Value:
    """In training, at most k of each node's neighbours, drawn anew in each layer. In eval, all."""
    return Value(SAMPLED, (edges,), edges.site, attrs={"k": k})


def on_sampled(x: Value, edges: Value) -> Value | None:
    """A field of the edge set that `edges` samples, or None if `edges` is no sample."""
    return Value(ON_SAMPLED, (x, edges), edges, x.width, x.rep) if edges.op is SAMPLED else None
